// The engine as the worker runs it. Its public methods are what the main thread can call.
import type { AdamSettings, Query, Scores } from "../learner.ts";
import type { SampleEnd } from "../sampler.ts";
import type { LoadedModel } from "./load-model.ts";
import { freshLora, type Lora } from "./lora.ts";
import type { Model } from "./model.ts";
import { readLora, readOptimizerState, writePeftFolder } from "./peft-folder.ts";
import type { CallContext, Operations, Setup } from "./protocol.ts";
import { cacheBytesPerToken, PrefixCache } from "./sampling/prefix-cache.ts";
import { type Job, Scheduler } from "./sampling/scheduler.ts";
import { AdamW } from "./training/adamw.ts";
import { Pass } from "./training/pass.ts";
import { buildPrefixTree, distinctReadouts, type PrefixTree } from "./training/prefix-tree.ts";
import type { KnownPrefix } from "./training/trunk.ts";
import { type Workspace, Workspaces } from "./training/workspace.ts";
import { Turns } from "./turns.ts";
import { type LoadedVersion, Versions } from "./versions.ts";

interface OpenDraft {
  lora: Lora;
  optimizer: AdamW;
  /** Between `forward` and `backward`. */
  pending?: { pass: Pass; workspace: Workspace };
}

export class Engine implements Operations {
  readonly #setup: Setup;
  readonly #model: Model;
  readonly #scheduler: Scheduler;
  readonly #workspaces: Workspaces;
  readonly #versions: Versions;
  /** Scoring passes gain nothing from overlapping, and each would need a workspace. */
  readonly #scoring = new Turns();
  readonly #drafts = new Map<number, OpenDraft>();
  #draftsOpened = 0;

  constructor(setup: Setup, { model, layers }: LoadedModel) {
    const { architecture, cacheTokens, idleCacheTokens } = setup;
    this.#setup = setup;
    this.#model = model;
    this.#scheduler = new Scheduler(model, layers, new PrefixCache(cacheTokens, idleCacheTokens));
    this.#workspaces = new Workspaces(setup.activationBytes);
    this.#versions = new Versions(architecture);
  }

  ready(): void {}

  sample(request: Job["request"], { onTokens, signal }: CallContext): Promise<SampleEnd> {
    return this.#scheduler.sample({
      request,
      version: request.version && this.#versions.load(request.version),
      onTokens,
      signal,
    });
  }

  score({ queries, topK, version, fromCache, draft }: Parameters<Operations["score"]>[0]): Promise<Scores[]> {
    const loaded = version && this.#versions.load(version);
    const lora = draft === undefined ? loaded?.lora : this.#draft(draft).lora;
    return this.#scoring.take(async () => {
      const workspace = this.#workspaces.take();
      const tree = buildPrefixTree(queries);
      const known = fromCache ? await this.#knownPrefix(loaded, tree, workspace) : undefined;
      const scores = await new Pass(this.#model, lora, { queries, tree, known }, workspace).forward({ topK });
      this.#workspaces.giveBack(workspace);
      return scores;
    });
  }

  openDraft({ from, freshOptimiser }: Parameters<Operations["openDraft"]>[0]): number {
    const { architecture } = this.#model;
    const lora = "folder" in from ? readLora(from.folder, architecture) : freshLora(architecture, from);
    const saved = "folder" in from && !freshOptimiser ? readOptimizerState(from.folder) : undefined;
    const optimizer = new AdamW(lora.tensors, saved);
    this.#drafts.set(++this.#draftsOpened, { lora, optimizer });
    return this.#draftsOpened;
  }

  async forward({ draft, queries }: { draft: number; queries: readonly Query[] }): Promise<Float32Array[]> {
    const open = this.#draft(draft);
    const workspace = this.#workspaces.take();
    const pass = new Pass(this.#model, open.lora, { queries, tree: buildPrefixTree(queries) }, workspace);
    const scores = await pass.forward({ training: true });
    open.pending = { pass, workspace };
    return scores.map(({ logprobs }) => logprobs);
  }

  async backward({ draft, gradients }: { draft: number; gradients?: Float32Array[] }): Promise<void> {
    const open = this.#draft(draft);
    const { pass, workspace } = open.pending!;
    open.pending = undefined;
    if (gradients) await pass.backward(gradients, open.optimizer);
    this.#workspaces.giveBack(workspace);
  }

  step({ draft, settings }: { draft: number; settings: AdamSettings }): number {
    const { lora, optimizer } = this.#draft(draft);
    this.#model.runtime.forget(lora);
    return optimizer.step(settings);
  }

  save({ draft, folder }: { draft: number; folder: string }): Promise<void> {
    const { lora, optimizer } = this.#draft(draft);
    return writePeftFolder(folder, { lora, optimizerState: optimizer.state, baseModel: this.#setup.baseModel });
  }

  closeDraft(draft: number): void {
    this.#model.runtime.forget(this.#draft(draft).lora);
    this.#drafts.delete(draft);
  }

  close(): Promise<void> {
    return this.#model.close();
  }

  /** What the sampler has cached of the tokens before the first readout, as far as half the workspace holds it. */
  async #knownPrefix(
    version: LoadedVersion | undefined,
    tree: PrefixTree,
    workspace: Workspace,
  ): Promise<KnownPrefix | undefined> {
    const fitting = Math.floor(this.#setup.activationBytes / 2 / cacheBytesPerToken(this.#model.architecture));
    const tokens = tree.tokens.slice(0, Math.min(distinctReadouts(tree)[0] ?? 0, fitting));
    return this.#scheduler.copyCached(version, tokens, workspace.allocate);
  }

  #draft(id: number): OpenDraft {
    const draft = this.#drafts.get(id);
    if (!draft) throw new Error("This draft has been closed.");
    return draft;
  }
}

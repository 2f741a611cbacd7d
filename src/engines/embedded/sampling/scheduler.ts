// Continuous batching. A step takes the sequences of one version, and runs the next token of each along with as much
// of any new prompts as fits. Versions take turns.
import type { SampledTokens, SampleEnd, SampleRequest } from "../../sampler.ts";
import type { Model } from "../model.ts";
import { streamKey } from "../random.ts";
import type { LoadedVersion } from "../versions.ts";
import { chooseToken, coldnessOf, type Distribution } from "./choose-token.ts";
import type { CachedToken, PrefixCache } from "./prefix-cache.ts";
import { type CachedLayers, planStep, predict, type Row } from "./step.ts";

const MOST_RUNNING = 64;
const MOST_ROWS = 512;

export interface Job {
  request: Omit<SampleRequest, "signal"> & { seed: number };
  /** Absent for the base model. */
  version: LoadedVersion | undefined;
  onTokens(tokens: SampledTokens): void;
  signal: AbortSignal;
}

interface Sequence extends Job {
  reply: number[];
  /** The part of the prompt and reply that is in the cache. */
  path: CachedToken[];
  cachedTokens: number;
  lastStep: number;
  resolve(end: SampleEnd): void;
  reject(error: unknown): void;
}

export class Scheduler {
  readonly #model: Model;
  readonly #layers: CachedLayers;
  readonly #cache: PrefixCache;
  /** Both oldest first. A sequence that waits holds nothing in the cache. */
  readonly #running = new Set<Sequence>();
  #waiting: Sequence[] = [];
  #steps = 0;
  #active = false;

  constructor(model: Model, layers: CachedLayers, cache: PrefixCache) {
    this.#layers = layers;
    this.#model = model;
    this.#cache = cache;
  }

  sample(job: Job): Promise<SampleEnd> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ ...job, reply: [], path: [], cachedTokens: 0, lastStep: this.#steps, resolve, reject });
      if (!this.#active) void this.#work();
    });
  }

  async #work(): Promise<void> {
    this.#active = true;
    // Requests that were sent together start together.
    await new Promise(setImmediate);
    while (this.#running.size + this.#waiting.length > 0) {
      await this.#model.turns.take(() => this.#step()).catch((error) => this.#abandon(error));
    }
    this.#active = false;
  }

  async #step(): Promise<void> {
    this.#dropCancelled();
    this.#fitToCache();
    const batch = this.#nextBatch();
    if (batch.length === 0) return;
    const { rows, ready } = this.#plan(batch);
    const hidden = await this.#layers.run(batch[0]!.version?.lora, planStep(this.#model, this.#cache.parents, rows));
    if (ready.size === 0) return;
    const sequences = [...ready.keys()];
    const wanted = [...ready].map(([{ request }, row]) => ({ row, coldness: coldnessOf(request.temperature) }));
    const distributions = await predict(this.#model, hidden, wanted);
    for (const [index, sequence] of sequences.entries()) {
      try {
        this.#advance(sequence, distributions[index]!);
      } catch (error) {
        this.#leave(sequence);
        sequence.reject(error);
      }
    }
  }

  #dropCancelled(): void {
    for (const sequence of [...this.#running, ...this.#waiting]) {
      if (!sequence.signal.aborted) continue;
      this.#leave(sequence);
      sequence.reject(sequence.signal.reason);
    }
    this.#waiting = this.#waiting.filter(({ signal }) => !signal.aborted);
  }

  /** Makes sure that every running sequence has room for its next token. The newest give way, and start over later. */
  #fitToCache(): void {
    let needed = [...this.#running].reduce((total, sequence) => total + uncached(sequence), 0);
    while (needed > this.#cache.room) {
      const newest = [...this.#running].at(-1)!;
      needed -= uncached(newest);
      this.#leave(newest);
      this.#waiting.unshift(newest);
    }
    while (this.#waiting.length > 0 && this.#running.size < MOST_RUNNING) {
      needed += uncached(this.#waiting[0]!);
      if (needed > this.#cache.room) return;
      this.#running.add(this.#waiting.shift()!);
    }
  }

  /** The sequences of the version that has waited longest, those with the least to run first. */
  #nextBatch(): Sequence[] {
    const running = [...this.#running];
    const [due] = running.toSorted((a, b) => a.lastStep - b.lastStep);
    const batch = running.filter(({ version }) => version?.key === due!.version?.key);
    this.#steps++;
    for (const sequence of batch) sequence.lastStep = this.#steps;
    return batch.sort((a, b) => uncached(a) - uncached(b));
  }

  /** The rows to run, and for each sequence that reaches its end, the row that predicts its next token. */
  #plan(batch: Sequence[]): { rows: Row[]; ready: Map<Sequence, number> } {
    const rows: Row[] = [];
    const rowOfSlot = new Map<number, number>();
    const ready = new Map<Sequence, number>();
    for (const sequence of batch) {
      const { request, version, reply, path } = sequence;
      const scope = JSON.stringify([version?.key, request.cacheSalt]);
      while (uncached(sequence) > 0 && rows.length < MOST_ROWS) {
        const position = path.length;
        const token = request.prompt[position] ?? reply[position - request.prompt.length]!;
        const found = this.#cache.extend(path, scope, token);
        const { slot } = path[position]!;
        // The cache has no logits, so the last token runs even if it is there.
        const isLast = uncached(sequence) === 0;
        if (found && !isLast) {
          if (reply.length === 0) sequence.cachedTokens++;
          continue;
        }
        if (!rowOfSlot.has(slot)) rowOfSlot.set(slot, rows.push({ token, position, slot }) - 1);
        if (isLast) ready.set(sequence, rowOfSlot.get(slot)!);
      }
    }
    return { rows, ready };
  }

  #advance(sequence: Sequence, distribution: Distribution): void {
    const { request, reply, cachedTokens } = sequence;
    const randomKey = streamKey(request.seed, reply.length);
    const { token, logprob, alternatives } = chooseToken(distribution, request, reply, randomKey);
    reply.push(token);
    sequence.onTokens({
      type: "tokens",
      tokens: Uint32Array.of(token),
      logprobs: Float32Array.of(logprob),
      ...(alternatives && { alternatives: [alternatives] }),
    });
    const stopped = request.stopTokens.includes(token);
    if (!stopped && reply.length < request.maxTokens) return;
    this.#leave(sequence);
    sequence.resolve({ type: "end", finishReason: stopped ? "stop" : "length", cachedTokens });
  }

  #leave(sequence: Sequence): void {
    this.#running.delete(sequence);
    this.#cache.release(sequence.path);
    sequence.cachedTokens = 0;
  }

  /** A step that failed halfway has left slots unwritten, so nothing in the cache can be trusted. */
  #abandon(error: unknown): void {
    for (const sequence of this.#running) {
      this.#leave(sequence);
      sequence.reject(error);
    }
    this.#cache.evict(Number.POSITIVE_INFINITY);
  }
}

function uncached({ request, reply, path }: Sequence): number {
  return request.prompt.length + reply.length - path.length;
}

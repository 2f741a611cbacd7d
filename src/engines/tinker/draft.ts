// Weights in training on a server. What they are is known here too: a checkpoint, and the steps taken since. So when
// the server loses them, or a step's fate is unknown, they are built again in a new model and no step counts twice.
import { messageOf, UsageError } from "../../trace/errors.ts";
import { Turns } from "../embedded/turns.ts";
import type { AdamSettings, Draft, Query, Scores } from "../learner.ts";
import { checkedGradients } from "../query-checks.ts";
import { Lost } from "./connection.ts";
import { backwardPass, layOut, type Reduction, type SheetGradient, scatter } from "./datums.ts";
import type { Engine } from "./engine.ts";
import type { Origin } from "./origin.ts";
import { writePointer } from "./pointer.ts";
import { RemoteModel } from "./remote-model.ts";
import { checkScorable, forwardLogprobs, promptScores } from "./scoring.ts";

/** About 256 MB of steps since the last save. */
const MOST_CELLS_KEPT = 20_000_000;

interface Step {
  gradients: SheetGradient[];
  adam: AdamSettings;
}

export class TinkerDraft implements Draft {
  readonly #engine: Engine;
  readonly #turns = new Turns();
  #origin: Origin;
  /** Undefined once there are too many to keep. */
  #stepsSince: Step[] | undefined = [];
  #cellsSince = 0;
  #model: RemoteModel | undefined;
  #closed = false;
  #reduction!: Reduction;
  /** Held back until the step, since a server that takes means must be told how many sequences it has. */
  #gradients: SheetGradient[] = [];

  static async open(
    engine: Engine,
    origin: Origin,
    reductionOn: (model: RemoteModel) => Promise<Reduction>,
  ): Promise<TinkerDraft> {
    const draft = new TinkerDraft(engine, origin);
    draft.#reduction = await draft.#withModel(reductionOn);
    return draft;
  }

  private constructor(engine: Engine, origin: Origin) {
    this.#engine = engine;
    this.#origin = origin;
  }

  accumulate(queries: readonly Query[], lossGradient: (logprobs: Float32Array[]) => Float32Array[]): Promise<void> {
    return this.#turns.take(async () => {
      checkScorable(this.#engine, queries);
      const layout = layOut(queries);
      const logprobs = await this.#withModel((model) => forwardLogprobs(model, layout));
      this.#gradients.push(...scatter(layout, checkedGradients(lossGradient(logprobs), logprobs)));
    });
  }

  score(queries: readonly Query[], { topK }: { topK?: number } = {}): Promise<Scores[]> {
    return this.#turns.take(async () => {
      checkScorable(this.#engine, queries, topK);
      return this.#withModel(async (model) => {
        if (!topK) return (await forwardLogprobs(model, layOut(queries))).map((logprobs) => ({ logprobs }));
        // Only samplers have top ids.
        const sampler = await model.snapshot();
        return Promise.all(queries.map((query) => promptScores(this.#engine, sampler, query, topK)));
      });
    });
  }

  step(settings: AdamSettings): Promise<{ gradNorm: number }> {
    return this.#turns.take(async () => {
      const step = { adam: adamFor(this.#engine, settings), gradients: this.#gradients.splice(0) };
      if (step.gradients.length === 0) return { gradNorm: 0 };
      if (!step.gradients.every(({ slopes }) => slopes.every(Number.isFinite))) throw notFinite();
      const gradNorm = await this.#withModel((model) => this.#apply(model, step));
      this.#cellsSince += step.gradients.reduce((total, { slopes }) => total + slopes.length, 0);
      if (this.#cellsSince > MOST_CELLS_KEPT) this.#stepsSince = undefined;
      this.#stepsSince?.push(step);
      return { gradNorm: gradNorm ?? Number.NaN };
    });
  }

  save(folder: string): Promise<void> {
    return this.#turns.take(async () => {
      const { server } = this.#engine;
      const state = await this.#withModel((model) => model.save("save_weights"));
      const { rank, targets } = this.#origin;
      let sampler: string | undefined;
      try {
        if (!server.connection.isSkyrl)
          sampler = await this.#withModel((model) => model.save("save_weights_for_sampler"));
        await writePointer(folder, { server: server.url, baseModel: server.baseModel, rank, targets, state, sampler });
      } catch (error) {
        await Promise.all([state, sampler].map((path) => path && server.deleteCheckpoint(path)));
        throw error;
      }
      this.#origin = { ...this.#origin, checkpoint: { path: state, optimizer: true } };
      this.#stepsSince = [];
      this.#cellsSince = 0;
    });
  }

  close(): Promise<void> {
    return this.#turns.take(async () => {
      this.#closed = true;
      await this.#model?.unload();
    });
  }

  async #apply(model: RemoteModel, { gradients, adam }: Step): Promise<number | undefined> {
    const gradNorm = await model.step([backwardPass(gradients, this.#reduction)], adam);
    if (gradNorm !== undefined && !Number.isFinite(gradNorm)) throw notFinite();
    return gradNorm;
  }

  #withModel<Result>(job: (model: RemoteModel) => Promise<Result>): Promise<Result> {
    if (this.#closed) throw new Error("These weights have been closed.");
    const { server } = this.#engine;
    return server.recovering(async () => {
      const steps = this.#stepsSince;
      try {
        if (!this.#model) {
          if (!steps)
            throw new Error(`${server.url} lost the weights too long after their last save. Resume from that.`);
          this.#model = await RemoteModel.open(server, this.#origin);
          for (const step of steps) await this.#apply(this.#model, step);
        }
        return await job(this.#model);
      } catch (error) {
        if (error instanceof Lost && this.#model) {
          server.connection.notice(`${messageOf(error)} The weights are being rebuilt from their last save.`);
        }
        await this.#model?.unload();
        this.#model = undefined;
        throw error;
      }
    });
  }
}

function notFinite(): Error {
  return new Error("The gradient is not finite, so the weights were left as they were. Try a lower learning rate.");
}

function adamFor({ server, traits }: Engine, adam: AdamSettings): AdamSettings {
  if (!traits.isJax) return adam;
  if (adam.weightDecay > 0) {
    throw new UsageError("SkyRL's JAX back end would apply weight decay to every adapter that it holds. Set it to 0.");
  }
  if (adam.maxGradNorm > 0) server.connection.notice("SkyRL's JAX back end does not clip gradients.");
  return adam;
}

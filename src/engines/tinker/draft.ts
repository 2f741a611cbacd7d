// The protocol has a few fixed losses. Any other is had in two passes: a forward pass for the logprobs, and a backward
// pass of a loss that is linear in them, with the slopes that the objective gave.
import pLimit from "p-limit";
import type { AdamSettings, Draft, Query, Scores } from "../learner.ts";
import { checkedGradients } from "../query-checks.ts";
import { adamFor } from "./adam.ts";
import { backwardPass, layOut, type Reduction, type SheetGradient, scatter } from "./datums.ts";
import type { Engine } from "./engine.ts";
import { LastingModel } from "./lasting-model.ts";
import type { Origin } from "./origin.ts";
import { writePointer } from "./pointer.ts";
import type { RemoteModel } from "./remote-model.ts";
import { checkScorable, forwardLogprobs, promptScores } from "./scoring.ts";

export async function openDraft(
  engine: Engine,
  origin: Origin,
  reductionOn: (model: RemoteModel) => Promise<Reduction>,
): Promise<Draft> {
  const { server } = engine;
  const weights = new LastingModel(server, origin);
  const reduction = await weights.read(reductionOn);
  /** Held back until the step, since on a server that takes means each is scaled by their number. */
  const pending: SheetGradient[] = [];

  async function accumulate(...[queries, lossGradient]: Parameters<Draft["accumulate"]>): Promise<void> {
    checkScorable(engine, queries);
    const layout = layOut(queries);
    const logprobs = await weights.read((model) => forwardLogprobs(model, layout));
    for (const gradient of scatter(layout, checkedGradients(lossGradient(logprobs), logprobs))) pending.push(gradient);
  }

  function score(queries: readonly Query[], topK: number | undefined): Promise<Scores[]> {
    checkScorable(engine, queries, topK);
    return weights.read(async (model) => {
      if (!topK) return (await forwardLogprobs(model, layOut(queries))).map((logprobs) => ({ logprobs }));
      // Only samplers have top ids.
      const sampler = await model.snapshot();
      return Promise.all(queries.map((query) => promptScores(engine, sampler, query, topK)));
    });
  }

  async function step(settings: AdamSettings): Promise<{ gradNorm: number }> {
    const adam = adamFor(engine, settings);
    const gradients = pending.splice(0);
    if (gradients.length === 0) return { gradNorm: 0 };
    if (!gradients.every(({ slopes }) => slopes.every(Number.isFinite))) throw notFinite();
    const bytes = gradients.reduce((total, { input, slopes }) => total + input.byteLength + 2 * slopes.byteLength, 0);
    return weights.change(async (model) => {
      const gradNorm = await model.step([backwardPass(gradients, reduction)], adam);
      if (gradNorm !== undefined && !Number.isFinite(gradNorm)) throw notFinite();
      return { gradNorm: gradNorm ?? Number.NaN };
    }, bytes);
  }

  async function save(folder: string): Promise<void> {
    const state = await weights.read((model) => model.save("save_weights"));
    let sampler: string | undefined;
    try {
      if (!server.connection.isSkyrl) sampler = await weights.read((model) => model.save("save_weights_for_sampler"));
      const { rank, targets } = origin;
      await writePointer(folder, { server: server.url, baseModel: server.baseModel, rank, targets, state, sampler });
    } catch (error) {
      await Promise.all([state, sampler].map((path) => path && server.deleteCheckpoint(path)));
      throw error;
    }
    weights.savedAs(state);
  }

  const inTurn = pLimit(1);
  return {
    accumulate: (queries, lossGradient) => inTurn(() => accumulate(queries, lossGradient)),
    score: (queries, options) => inTurn(() => score(queries, options?.topK)),
    step: (settings) => inTurn(() => step(settings)),
    save: (folder) => inTurn(() => save(folder)),
    close: () => inTurn(() => weights.close()),
  };
}

function notFinite(): Error {
  return new Error("The gradient is not finite, so the weights were left as they were. Try a lower learning rate.");
}

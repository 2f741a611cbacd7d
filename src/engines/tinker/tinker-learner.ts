import { messageOf } from "../../trace/errors.ts";
import type { Version } from "../../trace/trace.ts";
import type { Draft, Learner, LoraShape, Query, Scores } from "../learner.ts";
import { refuseUntrainable } from "./adam.ts";
import { layOut, type Reduction } from "./datums.ts";
import { openDraft } from "./draft.ts";
import type { Engine } from "./engine.ts";
import type { Origin } from "./origin.ts";
import { isRemoteVersion, readPointer } from "./pointer.ts";
import { measureReduction } from "./reduction.ts";
import { checkScorable, forwardLogprobs, promptScores } from "./scoring.ts";

function originOf(from: Version | LoraShape, optimizer: boolean): Origin {
  if (!("folder" in from)) return from;
  const { rank, targets, state } = readPointer(from.folder);
  return { rank, targets, checkpoint: { path: state, optimizer } };
}

export function tinkerLearner(engine: Engine): Learner {
  const { server, weights, traits, probeTokens } = engine;
  let reduction: Reduction | undefined;

  async function score(
    queries: readonly Query[],
    options: { version?: Version; topK?: number } = {},
  ): Promise<Scores[]> {
    const { version, topK } = options;
    checkScorable(engine, queries, topK);
    // SkyRL's samplers score with all the logits in memory, and its trainer does not.
    if (server.connection.isSkyrl) {
      const logprobs = await weights.withModel(version, (model) => forwardLogprobs(model, layOut(queries)));
      return logprobs.map((row) => ({ logprobs: row }));
    }
    return Promise.all(
      queries.map((query) => weights.withSampler(version, (sampler) => promptScores(engine, sampler, query, topK))),
    );
  }

  async function open(from: Version | LoraShape, options: { freshOptimiser?: boolean } = {}): Promise<Draft> {
    refuseUntrainable(engine);
    const origin = originOf(from, !options.freshOptimiser);
    return openDraft(engine, origin, async (model) => {
      reduction ??= await measureReduction(server, model, origin, probeTokens);
      return reduction;
    });
  }

  async function discard({ folder }: Pick<Version, "folder">): Promise<void> {
    if (!isRemoteVersion(folder)) return;
    try {
      const { state, sampler, server: savedOn } = readPointer(folder);
      await weights.forget(state);
      await Promise.all([state, sampler].map((path) => path && server.deleteCheckpoint(path, savedOn)));
    } catch (error) {
      server.connection.notice(`The checkpoints of ${folder} are left on ${server.url}: ${messageOf(error)}`);
    }
  }

  return { maxTopK: traits.maxTopK, fixedTemperature: true, fixedAlpha: true, score, open, discard };
}

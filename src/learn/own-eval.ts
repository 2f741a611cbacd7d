// The user's own eval, as a check in the gate.
import { LRUCache } from "lru-cache";
import { buildEnv, type EnvSource } from "../envs/build-env.ts";
import type { Env } from "../envs/env.ts";
import { finishRun } from "../envs/evaluate.ts";
import { withScratchStore } from "../envs/scratch-store.ts";
import { openSession, withVersion } from "../envs/session.ts";
import { summarize } from "../envs/summary.ts";
import { planTasks } from "../envs/tasks.ts";
import type { GateCheck } from "../store/adapters.ts";
import { saveRun } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import type { Version } from "../trace/trace.ts";
import type { OwnCheck } from "./gate.ts";
import type { TrainableModel } from "./sequences.ts";

export interface GateEval {
  /** Its eval split is run, greedily, on each new version. */
  env: EnvSource;
  /** The environment's own options. */
  set?: Record<string, unknown>;
  /** How far the mean reward may fall below the previous version's or the base model's. 0.05 by default. */
  tolerance?: number;
  /** Takes the first tasks only. */
  limit?: number;
}

/** The base model's score counts too, so that a loss cannot creep in by steps that are each within the tolerance. */
export async function evalCheck(model: TrainableModel, gate: GateEval): Promise<OwnCheck> {
  const { tolerance = 0.05, limit } = gate;
  // A faulty environment fails the start, and not each update.
  const name = await withEnv(gate, (env) => env.name);
  const known = new LRUCache<string, number>({ max: 1000 });
  // A month of these runs would fill the user's store.
  const scoreOf = (version: Version | undefined): Promise<number> =>
    withEnv(gate, (env) => withScratchStore((store) => meanReward(store, model, version, { env, limit })));

  async function knownScoreOf(version: Version | undefined): Promise<number> {
    const key = version?.folder ?? "";
    if (!known.has(key)) known.set(key, await scoreOf(version));
    return known.get(key)!;
  }

  return async (candidate, previous): Promise<GateCheck> => {
    const bar = Math.max(await knownScoreOf(undefined), await knownScoreOf(previous));
    const value = await scoreOf(candidate);
    const least = bar - tolerance;
    const detail = `The mean reward on ${name} is ${value.toFixed(3)}; the least allowed is ${least.toFixed(3)}.`;
    // A fall of exactly the tolerance passes, however the means were rounded.
    return { name: "eval", passed: value >= least - 1e-9, value, limit: least, detail };
  };
}

async function meanReward(
  store: Store,
  model: TrainableModel,
  version: Version | undefined,
  { env, limit }: { env: Env; limit?: number },
): Promise<number> {
  // One greedy rollout has no siblings to be ranked against.
  const session = await openSession(
    { ...env, groupRewards: undefined },
    store,
    { model, settings: { temperature: 0 } },
    true,
  );
  try {
    const skipped = await planTasks(store, "gate", env, { split: env.evalSplit, limit, shard: undefined }, undefined);
    const run = { id: "gate", env: env.name, startedAt: Date.now(), rollouts: 1, config: {}, skipped };
    await store.commit(() => saveRun(store, run));
    await finishRun(withVersion(session, version), run, {});
    const { reward, errors, episodes } = summarize(store, run.id);
    if (reward !== null && errors === 0) return reward;
    throw new Error(`The gate's eval, ${env.name}, gave no score: ${errors} of its ${episodes} episodes failed.`);
  } finally {
    await session.close();
  }
}

async function withEnv<T>({ env: source, set }: GateEval, use: (env: Env) => T | Promise<T>): Promise<T> {
  const env = await buildEnv(source, set);
  try {
    return await use(env);
  } finally {
    await env.close?.();
  }
}

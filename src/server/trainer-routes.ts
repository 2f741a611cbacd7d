// Rewards, and what people with their own trainer need: a closed trace's samples, and a way to name new weights.
import { type Context, Hono } from "hono";
import { z } from "zod";
import { sampleRow, samplesOf } from "../datasets/samples.ts";
import { permitOf } from "../gateway/http.ts";
import type { Model } from "../gateway/model.ts";
import { announcePolicyVersion } from "../store/policy-versions.ts";
import { findOwnCall, findOwnTrace, mayReadText } from "../store/reach.ts";
import type { Store } from "../store/store.ts";
import { requireTrace, updateInfo } from "../store/traces.ts";
import { CallError } from "../trace/errors.ts";
import { lastReply, rewardOf } from "../trace/graph.ts";
import { timeSplit, totalUsage } from "../trace/timing.ts";
import type { Trace, TraceInfo } from "../trace/trace.ts";
import { jsonBody } from "./json-body.ts";
import type { Learning } from "./learning.ts";

const RewardBody = z.strictObject({ id: z.string().min(1), reward: z.number() });
const CloseBody = z.strictObject({
  reward: z.number().optional(),
  task: z.string().optional(),
  group: z.string().optional(),
});
const PolicyBody = z.strictObject({ version: z.union([z.string().min(1).max(200), z.int()]) });

const HOOKED = "A hook has rewritten or withheld part of this trace, so reading it needs a key with the scope admin.";

/** `onReward` hears of each reward that is new for its reply. */
export function trainerRoutes(store: Store, model: Model, onReward?: Learning["onReward"]): Hono {
  const routes = new Hono();
  const named = (c: Context): Trace => findOwnTrace(store, permitOf(c), c.req.param("id")!);

  function readable(c: Context): Trace {
    const trace = named(c);
    if (mayReadText(store, permitOf(c), trace.info.id)) return trace;
    throw new CallError("unauthorized", HOOKED, { status: 403 });
  }

  function change(c: Context, trace: Trace, to: (info: TraceInfo) => TraceInfo): Trace {
    const info = store.commitDurably(() => updateInfo(store, trace.info, to));
    for (const [name, { call, score }] of Object.entries(info.rewards ?? {})) {
      if (call && score !== null && score !== trace.info.rewards?.[name]?.score) onReward?.(call, score, permitOf(c));
    }
    return { ...trace, info };
  }

  routes.post("/v1/rewards", async (c) => {
    const { id, reward } = await jsonBody(c, RewardBody);
    const { trace, call } = findOwnCall(store, permitOf(c), id);
    const { info } = change(c, trace, (info) => withReward(info, call.id, reward));
    return c.json({ id: call.id, trace: info.id, reward, trace_reward: rewardOf(info) });
  });

  routes.post("/v1/traces/:id/close", async (c) => {
    const { reward, ...labels } = await jsonBody(c, CloseBody);
    const { info: open } = reward === undefined ? named(c) : findOwnCall(store, permitOf(c), c.req.param("id")).trace;
    // Closed first and read second, so that the answer has every turn that got in before the close.
    await store.commit(() => updateInfo(store, open, (info) => ({ endedAt: Date.now(), ...info })));
    const trace = requireTrace(store, open.id);
    const closed = change(c, trace, (info) => ({
      ...(reward === undefined ? info : withReward(info, lastReply(trace)!.id, reward)),
      ...labels,
    }));
    if (mayReadText(store, permitOf(c), open.id)) return c.json(samplesBody(closed));
    return c.json({ trace: open.id, reward: rewardOf(closed.info), samples: [], withheld: HOOKED });
  });

  routes.get("/v1/traces/:id/samples", (c) => c.json(samplesBody(readable(c))));

  routes.get("/v1/traces/:id", (c) => {
    const trace = readable(c);
    const nodes = trace.nodes.map(({ parent, message, sampled, fork, tokens }) => {
      return { parent, message, sampled, fork, tokens: tokens.length };
    });
    const { info, calls } = trace;
    return c.json({ ...info, reward: rewardOf(info), time: timeSplit(trace), usage: totalUsage(calls), nodes, calls });
  });

  routes.post("/v1/policy", async (c) => {
    const version = String((await jsonBody(c, PolicyBody)).version);
    announcePolicyVersion(store, model.name ?? "", version);
    return c.json({ version });
  });

  return routes;
}

/** A reply has one reward, so a repeated request replaces it instead of adding to it. */
function withReward(info: TraceInfo, call: string, score: number): TraceInfo {
  return { ...info, rewards: { ...info.rewards, [`reply:${call}`]: { score, weight: 1, call } } };
}

function samplesBody(trace: Trace): object {
  const { samples, skipped } = samplesOf(trace);
  const rows = samples.map((sample) => sampleRow(trace, sample));
  return { trace: trace.info.id, reward: rewardOf(trace.info), samples: rows, skipped };
}

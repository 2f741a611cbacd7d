// What one reply of a trace earned.
import { indicesTo, rewardOf } from "../../trace/graph.ts";
import type { Call, Trace } from "../../trace/trace.ts";

/**
 * `final` is what came of a reply in the end. `local` is what it scored by itself. `{name}` is one reward or metric,
 * whatever its weight.
 */
export type PairReward = "final" | "local" | { name: string };

export type Reply = Call & { node: number };

export function repliesOf({ calls }: Trace): Reply[] {
  return calls.filter((call): call is Reply => call.node !== undefined);
}

/** Those of a trace's replies that have one of this kind. */
export function replyRewards(trace: Trace, by: PairReward): number[] {
  return repliesOf(trace).flatMap((reply) => rewardOfReply(trace, reply, by) ?? []);
}

/** Null where the reply has no reward of that kind. */
export function rewardOfReply(trace: Trace, reply: Reply, by: PairReward): number | null {
  if (rewardOf(trace.info) === null) return null;
  if (by === "final") return finalReward(trace, reply);
  if (by === "local") return localReward(trace, reply);
  return namedScore(trace, reply, by.name) ?? trace.info.metrics?.[by.name] ?? null;
}

/** Where an episode branches, a scorer's score for the reply stands in for the episode's. */
function namedScore({ info }: Trace, reply: Reply, name: string): number | null | undefined {
  return (info.rewards?.[`${name}:${reply.id}`] ?? info.rewards?.[name])?.score;
}

function finalReward(trace: Trace, reply: Reply): number {
  let sum = 0;
  for (const [name, { weight, call }] of Object.entries(trace.info.rewards ?? {})) {
    if (weight !== 0 && (call === undefined || ledTo(trace, reply, call)))
      sum += weight * namedScore(trace, reply, name)!;
  }
  return sum;
}

function ledTo(trace: Trace, reply: Reply, callId: string): boolean {
  const node = trace.calls.find(({ id }) => id === callId)?.node;
  return node !== undefined && indicesTo(trace, node).includes(reply.node);
}

/** The scores given to this very reply, apart from those that stand in for a part of the final reward. */
function localReward({ info: { rewards = {} } }: Trace, reply: Reply): number | null {
  const own = Object.entries(rewards).filter(([key, { call }]) => {
    const whole = key.endsWith(`:${reply.id}`) ? rewards[key.slice(0, -reply.id.length - 1)] : undefined;
    return call === reply.id && !whole?.weight;
  });
  return own.length === 0 ? null : own.reduce((sum, [, { score, weight }]) => sum + score! * (weight || 1), 0);
}

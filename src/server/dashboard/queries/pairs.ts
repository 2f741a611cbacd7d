// The preference pairs that a run would give.
import type { PairReward } from "../../../datasets/pairs/reply-rewards.ts";
import { pairsOfRun } from "../../../datasets/pairs/run-pairs.ts";
import type { PairSide } from "../../../datasets/pairs/trace-pairs.ts";
import { findTask } from "../../../store/runs.ts";
import type { Store } from "../../../store/store.ts";
import { countInto } from "../../../trace/counts.ts";
import type { Message } from "../../../trace/message.ts";
import { wordsOf } from "../text-index.ts";
import { labelOf } from "./runs.ts";

const PAGE = 20;

export interface PairSideView {
  text: string;
  reward: number;
  trace: string;
  node: number;
}

export interface PairList {
  total: number;
  next: number | null;
  /** Traces, replies and prompts that gave no pair, by reason. */
  skipped: Record<string, number>;
  /** `prompt` is the last message that both sides answered. An imported run has no `label` for its tasks. */
  rows: {
    task: string;
    label?: string;
    agent: string;
    prompt?: Message;
    chosen: PairSideView;
    rejected: PairSideView;
  }[];
}

export function pairs(store: Store, run: string, { by, offset }: { by: PairReward; offset: number }): PairList {
  const list: PairList = { total: 0, next: null, skipped: {}, rows: [] };
  const skip = (reason: string): void => countInto(list.skipped, reason);
  for (const { task, agent, prompt, chosen, rejected } of pairsOfRun(store, run, { by, skip })) {
    if (list.total++ < offset) continue;
    if (list.rows.length === PAGE) list.next = offset + PAGE;
    else {
      const played = findTask(store, run, task);
      const sides = { chosen: viewOf(chosen), rejected: viewOf(rejected) };
      list.rows.push({ task, label: played && labelOf(played), agent, prompt: prompt.at(-1), ...sides });
    }
  }
  return list;
}

function viewOf({ message, reward, trace, call }: PairSide): PairSideView {
  return { text: wordsOf(message), reward, trace, node: call.node };
}

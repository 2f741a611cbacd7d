// Whose weights read the feedback. A learner need not hand out its weights, so the moving average is one of
// probabilities, over a few versions that stand for ever longer stretches of the adapter's past.
import type { Query, Scores } from "../../engines/learner.ts";
import { versionAt } from "../../store/adapters.ts";
import { lineageOf, type VersionRecord } from "../../store/history.ts";
import type { Store } from "../../store/store.ts";
import { sum } from "../../trace/arithmetic.ts";
import type { Version } from "../../trace/trace.ts";
import type { TrainableModel } from "../sequences.ts";
import type { FeedbackSettings } from "./settings.ts";

/** How many updates back each stretch begins. By default, pruning spares all of these. */
const LAGS = [0, 1, 3, 7];

/** Weights whose probabilities are mixed, the largest share first. The shares add up to 1. */
export type Teacher = { version: Version | undefined; share: number }[];

export function chooseTeacher(
  store: Store,
  head: Version | undefined,
  { teacher, ema_rate }: Pick<FeedbackSettings, "teacher" | "ema_rate">,
): Teacher {
  if (!head || teacher === "base") return [{ version: undefined, share: 1 }];
  if (teacher === "current") return [{ version: head, share: 1 }];
  const line: VersionRecord[] = [];
  for (const record of lineageOf(store, head.adapter, head.number)) if (line.push(record) > LAGS.at(-1)!) break;
  const shares = new Map<number, number>();
  for (const [index, lag] of LAGS.entries()) {
    const share = (1 - ema_rate) ** lag - (index + 1 < LAGS.length ? (1 - ema_rate) ** LAGS[index + 1]! : 0);
    // Before the first version there was the base model. A pruned version's share goes to the next newer one.
    const number = lag < line.length ? line.slice(0, lag + 1).findLast(({ pruned }) => !pruned)!.number : 0;
    if (share > 0) shares.set(number, (shares.get(number) ?? 0) + share);
  }
  return [...shares]
    .map(([number, share]) => ({ version: number === 0 ? undefined : versionAt(store, head.adapter, number), share }))
    .sort((a, b) => b.share - a.share);
}

/** A mixture's top ids are those of its largest part. */
export async function scoreAsTeacher(
  { learner }: TrainableModel,
  teacher: Teacher,
  queries: readonly Query[],
  topK: number | undefined,
): Promise<Scores[]> {
  const first = await learner.score(queries, { version: teacher[0]!.version, topK, fromCache: true });
  if (teacher.length === 1) return first;

  const onTopIds = topK ? queries.map((query, index) => ({ ...query, targets: first[index]!.top!.ids })) : [];
  const parts = [[...first.map(({ logprobs }) => logprobs), ...first.flatMap(({ top }) => top?.logprobs ?? [])]];
  for (const { version } of teacher.slice(1)) {
    parts.push((await learner.score([...queries, ...onTopIds], { version })).map(({ logprobs }) => logprobs));
  }
  const mixed = (row: number): Float32Array =>
    parts[0]![row]!.map((_, at) =>
      Math.log(sum(teacher.map(({ share }, part) => share * Math.exp(parts[part]![row]![at]!)))),
    );
  return first.map(({ top }, index) => ({
    logprobs: mixed(index),
    top: top && { ids: top.ids, logprobs: mixed(queries.length + index) },
  }));
}

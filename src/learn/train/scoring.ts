// Scoring many things with no gradient, a bounded number at a time.
import type { Query, Scores } from "../../engines/learner.ts";
import { draw } from "../../envs/tasks.ts";
import type { Version } from "../../trace/trace.ts";
import type { ItemScore, PlanContext } from "./method.ts";
import { microBatches } from "./micro-batches.ts";

/** Enough to fill an engine's batches. */
const AT_ONCE = 16;

export async function scoreInBatches(
  { model, settings }: PlanContext,
  queries: readonly Query[],
  options: { version: Version | undefined; topK?: number },
): Promise<Scores[]> {
  const all: Scores[] = [];
  const alone = queries.map((query) => ({ queries: [query] }));
  for (const { parts } of microBatches(alone, settings.microBatchTokens)) {
    const batch = parts.flatMap((part) => part.queries);
    all.push(...(await model.learner.score(batch, options)));
  }
  return all;
}

/** Scores up to `limit` items. They are drawn by cluster, so that a sorted file is not judged by its start alone. */
export async function scoreEach<Item extends { cluster: string }>(
  items: readonly Item[],
  limit: number,
  score: (item: Item) => Promise<ItemScore[]>,
): Promise<ItemScore[]> {
  const drawn = items.map((item) => ({ item, rank: draw(`scored ${item.cluster}`) })).sort((a, b) => a.rank - b.rank);
  const scores: ItemScore[] = [];
  for (let start = 0; start < Math.min(limit, drawn.length); start += AT_ONCE) {
    const chunk = drawn.slice(start, Math.min(start + AT_ONCE, limit));
    scores.push(...(await Promise.all(chunk.map(({ item }) => score(item)))).flat());
  }
  return scores;
}

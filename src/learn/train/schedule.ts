// Which items each step takes, and at what learning rate. Both follow from the step's number, so a resumed training
// needs no state but that.
import { draw } from "../../envs/tasks.ts";
import type { Plan } from "./method.ts";
import type { TrainSettings } from "./settings.ts";

/**
 * A seeded order that begins with one item of every cluster. After that, any stretch of it holds each cluster in
 * proportion to its size.
 */
export function spread<Item>(items: readonly Item[], clusterOf: (item: Item) => string, seed: string): Item[] {
  const clusters = new Map<string, { item: Item; luck: number }[]>();
  for (const [index, item] of items.entries()) {
    const name = clusterOf(item);
    if (!clusters.has(name)) clusters.set(name, []);
    clusters.get(name)!.push({ item, luck: draw(`${seed} item ${index}`) });
  }
  const placed = [...clusters].flatMap(([name, members]) =>
    members
      .sort((a, b) => a.luck - b.luck)
      .map(({ item }, rank) => {
        const jitter = draw(`${seed} ${rank} of ${name}`);
        return { item, place: rank === 0 ? jitter - 1 : (rank + jitter) / members.length };
      }),
  );
  return placed.sort((a, b) => a.place - b.place).map(({ item }) => item);
}

/** Undefined where only the clock ends the training. */
export function plannedSteps(items: number, { steps, epochs, minutes, batchSize }: TrainSettings): number | undefined {
  if (epochs === undefined && (steps !== undefined || minutes !== undefined)) return steps;
  return Math.min(steps ?? Infinity, Math.ceil((epochs ?? 1) * Math.ceil(items / batchSize)));
}

/** Steps and epochs count from 1. No batch spans two epochs, so none holds an item twice. */
export function batchesOf(
  { items, clusterOf = () => "" }: Pick<Plan, "items" | "clusterOf">,
  { seed, batchSize }: TrainSettings,
): (step: number) => { epoch: number; items: unknown[] } {
  const stepsPerEpoch = Math.ceil(items.length / batchSize);
  let current = { epoch: 0, order: [] as unknown[] };
  return (step) => {
    const epoch = Math.ceil(step / stepsPerEpoch);
    if (current.epoch !== epoch) current = { epoch, order: spread(items, clusterOf, `${seed} ${epoch}`) };
    const first = ((step - 1) % stepsPerEpoch) * batchSize;
    return { epoch, items: current.order.slice(first, first + batchSize) };
  };
}

/**
 * For a step that covers the training's progress `from` one share `to` another. The warm-up goes by the step's end and
 * the decay by its start, so that neither the first step nor the last is wasted on a rate of 0.
 */
export function learningRateAt({ learningRate, schedule, warmup }: TrainSettings, from: number, to: number): number {
  if (to < warmup) return (learningRate * to) / warmup;
  if (schedule === "constant" || from <= warmup) return learningRate;
  const decayed = Math.min(1, (from - warmup) / (1 - warmup));
  return learningRate * (schedule === "linear" ? 1 - decayed : (1 + Math.cos(Math.PI * decayed)) / 2);
}

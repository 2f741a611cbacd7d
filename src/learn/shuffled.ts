import { createHash } from "node:crypto";

/** An order that depends only on the seed and on each item's place. */
export function shuffled<T>(items: readonly T[], seed: number): T[] {
  const keys = items.map((_, index) => createHash("sha256").update(`${seed} ${index}`).digest().readUInt32BE());
  return [...items.keys()].sort((a, b) => keys[a]! - keys[b]!).map((index) => items[index]!);
}

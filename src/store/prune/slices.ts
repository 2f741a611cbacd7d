import { setTimeout as sleep } from "node:timers/promises";

/** The lock is held for about this long, and then left for as long, since a waiting process only looks now and then. */
export const SLICE_MS = 25;

/** Repeats `step` while it returns true, with pauses in which other processes can write. */
export async function inSlices(step: () => boolean): Promise<void> {
  for (let began = performance.now(); step(); ) {
    if (performance.now() - began < SLICE_MS) continue;
    await sleep(SLICE_MS);
    began = performance.now();
  }
}

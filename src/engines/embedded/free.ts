import { MessageChannel } from "node:worker_threads";

const { port1: nowhere } = new MessageChannel();
nowhere.close();

/**
 * Frees these arrays' buffers now, by transferring them to a closed port. Left to the collector, every 64 MB of them
 * costs a full collection, and their successors land on cold pages.
 */
export function free(arrays: readonly Float32Array[]): void {
  nowhere.postMessage(
    null,
    arrays.map(({ buffer }) => buffer as ArrayBuffer),
  );
}

import { freemem, totalmem } from "node:os";

/**
 * The bytes that this process can still take, within a container's limit if there is one.
 *
 * Files that the system has cached give way on demand, so they count as free. Only Linux's `freemem` counts them so,
 * and `process.availableMemory` does not in a container, where it nears zero once enough has been read.
 */
export function freeMemory(): number {
  const left = Math.min(totalmem(), process.constrainedMemory() || totalmem()) - process.memoryUsage.rss();
  return Math.max(0, process.platform === "linux" ? Math.min(left, freemem()) : left);
}

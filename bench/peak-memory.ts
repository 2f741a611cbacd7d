// From Linux's own record. `maxRSS` will not do, since a child's starts at the size of its parent.
import { readFileSync } from "node:fs";

export function peakBytesOf(pid: number): number {
  return peakBytesIn(readFileSync(`/proc/${pid}/status`, "utf8"));
}

export function peakBytesIn(status: string): number {
  return Number(/^VmHWM:\s+(\d+) kB$/m.exec(status)![1]) * 1024;
}

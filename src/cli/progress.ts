import { createRequire } from "node:module";
import type { SingleBar } from "cli-progress";
import type { DownloadProgress } from "../engines/hub.ts";

/** A bar on standard error. Where that is no terminal, it writes a line now and then. */
export function progressBar(format: string): SingleBar {
  // Not imported, since `--help` loads this file.
  const library: typeof import("cli-progress") = createRequire(import.meta.url)("cli-progress");
  return new library.SingleBar({
    format,
    stream: process.stderr,
    noTTYOutput: true,
    notTTYSchedule: 10_000,
    barsize: 30,
    linewrap: true,
  });
}

export function downloadBar(): (progress: DownloadProgress) => void {
  // An environment may open models of its own, such as a judge.
  const bars = new Map<string, SingleBar>();
  const megabytes = (bytes: number): number => Math.ceil(bytes / 1e6);
  return ({ model, cache, bytes, totalBytes }) => {
    if (bytes === 0) {
      console.error(`Downloading ${model} (${megabytes(totalBytes)} MB) into ${cache}`);
      bars.set(model, progressBar("  {bar} {value} of {total} MB"));
      bars.get(model)?.start(megabytes(totalBytes), 0);
    }
    bars.get(model)?.update(megabytes(bytes));
    if (bytes >= totalBytes) bars.get(model)?.stop();
  };
}

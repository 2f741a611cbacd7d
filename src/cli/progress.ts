import { SingleBar } from "cli-progress";
import type { DownloadProgress } from "../engines/hub.ts";

/** A bar on standard error. Where that is no terminal, it writes a line now and then. */
export function progressBar(format: string): SingleBar {
  return new SingleBar({
    format,
    stream: process.stderr,
    noTTYOutput: true,
    notTTYSchedule: 10_000,
    barsize: 30,
    linewrap: true,
  });
}

export function downloadBar(): (progress: DownloadProgress) => void {
  let bar: SingleBar | undefined;
  const megabytes = (bytes: number): number => Math.ceil(bytes / 1e6);
  return ({ model, bytes, totalBytes }) => {
    if (!bar) {
      bar = progressBar("Downloading {model} {bar} {value} of {total} MB");
      bar.start(megabytes(totalBytes), 0, { model });
    }
    bar.update(megabytes(bytes));
    if (bytes >= totalBytes) bar.stop();
  };
}

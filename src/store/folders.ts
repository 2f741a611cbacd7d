// Whole folders on disk.
import { closeSync, existsSync, fsyncSync, openSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";

/** Every file and folder below this one. */
export function pathsIn(folder: string): string[] {
  if (!existsSync(folder)) return [];
  return readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => join(folder, name));
}

export function bytesIn(folder: string): number {
  const files = pathsIn(folder).map((path) => statSync(path));
  return files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0);
}

/** Returns once a file, or a folder's list of names, would survive a power cut. */
export function flush(path: string): void {
  const isFile = statSync(path).isFile();
  // Windows cannot open a folder to flush it, and flushes a file only if that is open for writing.
  const isWindows = process.platform === "win32";
  if (isWindows && !isFile) return;
  const descriptor = openSync(path, isWindows ? "r+" : "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

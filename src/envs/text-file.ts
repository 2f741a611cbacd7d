// Text files of any size, a piece at a time.
import { createReadStream, createWriteStream, statSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { UsageError } from "../trace/errors.ts";

/** Drops a byte order mark, and refuses what is not UTF-8. */
export async function* textOfFile(path: string): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  for await (const bytes of createReadStream(path)) yield decoder.decode(bytes, { stream: true });
  yield decoder.decode();
}

/** A folder, a pipe or a device cannot be replaced by a file. */
export function assertReplaceable(file: string): void {
  if (statSync(file, { throwIfNoEntry: false })?.isFile() === false) {
    throw new UsageError(`Cannot write to ${file}: it exists, and is not a file.`);
  }
}

/** A failure leaves an earlier file as it was. */
export async function writeWhole(file: string, text: Iterable<string> | AsyncIterable<string>): Promise<void> {
  assertReplaceable(file);
  const partial = `${file}.${process.pid}.partial`;
  await mkdir(dirname(file), { recursive: true });
  try {
    await pipeline(text, createWriteStream(partial, { flush: true }));
    await rename(partial, file);
  } finally {
    await rm(partial, { force: true });
  }
}

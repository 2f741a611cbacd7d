// Users' text files. One of any size is read and written a piece at a time.
import { createReadStream, createWriteStream, readFileSync, statSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { messageOf, UsageError } from "../trace/errors.ts";

export const NOT_UTF8 = "it is not UTF-8 text. Save it as UTF-8, not as UTF-16, ANSI or a compressed file.";

/** Drops a byte order mark, and refuses what is not UTF-8. */
function utf8Decoder(): (bytes: Buffer, isLast: boolean) => string {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  return (bytes, isLast) => {
    // UTF-16 without a mark is often valid UTF-8, with a NUL beside each letter.
    if (bytes.includes(0)) throw new Error("it has NUL bytes, as UTF-16 does. Save it as UTF-8 text, without them.");
    try {
      return decoder.decode(bytes, { stream: !isLast });
    } catch {
      throw new Error(NOT_UTF8);
    }
  };
}

export async function* textOfFile(path: string): AsyncGenerator<string> {
  const decode = utf8Decoder();
  for await (const bytes of createReadStream(path)) yield decode(bytes, false);
  yield decode(Buffer.alloc(0), true);
}

/** For a small file. */
export function readTextFile(path: string): string {
  try {
    return utf8Decoder()(readFileSync(path), true);
  } catch (error) {
    throw new UsageError(`Cannot read ${path}: ${messageOf(error)}`);
  }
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

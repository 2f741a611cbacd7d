import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { messageOf } from "../trace/errors.ts";

/** An adapter's files, each in pieces, are written beside `folder` and flushed, and only then take its name. */
export async function writeWholeFolder(folder: string, files: Record<string, Uint8Array[]>): Promise<void> {
  const parent = dirname(resolve(folder));
  const staging = join(parent, `.${basename(folder)}.${randomUUID()}.partial`);
  try {
    const firstCreated = await mkdir(staging, { recursive: true });
    for (const [name, pieces] of Object.entries(files)) await writeFlushed(join(staging, name), pieces);
    await flushFolder(staging);
    await rename(staging, folder);
    // A new name is durable once the folder that lists it is, and that goes for each folder made on the way.
    for (let path = staging; path.length >= firstCreated!.length; path = dirname(path))
      await flushFolder(dirname(path));
  } catch (error) {
    if (existsSync(staging)) await rm(staging, { recursive: true });
    throw new Error(`Cannot save the adapter as ${folder}: ${messageOf(error)}`, { cause: error });
  }
}

async function writeFlushed(path: string, pieces: Uint8Array[]): Promise<void> {
  const file = await open(path, "wx");
  try {
    await file.writeFile(Buffer.concat(pieces));
    await file.sync();
  } finally {
    await file.close();
  }
}

async function flushFolder(path: string): Promise<void> {
  // Windows cannot open a folder to flush it.
  if (process.platform === "win32") return;
  const folder = await open(path, "r");
  await folder.sync().finally(() => folder.close());
}

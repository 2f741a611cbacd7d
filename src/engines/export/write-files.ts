import { randomUUID } from "node:crypto";
import { mkdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Files } from "./formats.ts";

/** No file takes its name until all are whole, and a failure leaves none behind. */
export async function writeFiles(folder: string, files: Files): Promise<void> {
  const staging = join(folder, `.${randomUUID()}.partial`);
  await mkdir(staging, { recursive: true });
  try {
    for (const [name, pieces] of files) await writeFile(join(staging, name), pieces);
    for (const name of files.keys()) await rename(join(staging, name), join(folder, name));
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

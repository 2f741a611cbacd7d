// A version that was trained on a Tinker server is a folder with one small file, which names its checkpoints there.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { UsageError } from "../../trace/errors.ts";
import { parseAs, readJsonFile } from "../embedded/json-file.ts";
import { writeWholeFolder } from "../whole-folder.ts";

const POINTER_FILE = "tinker.json";

const checkpointPath = z.string().regex(/^tinker:\/\/[^/]+\/.+/);

const pointerSchema = z.object({
  /** Without credentials. */
  server: z.string(),
  baseModel: z.string(),
  rank: z.int().positive(),
  /** Absent for all seven projections. */
  targets: z.array(z.string()).readonly().optional(),
  /** The weights with their optimiser state. */
  state: checkpointPath,
  /** The weights as samplers take them. Absent where a server cannot sample from them once their model has gone. */
  sampler: checkpointPath.optional(),
});

export type Pointer = z.infer<typeof pointerSchema>;

/** True where a version's weights are on a Tinker server, and not in its folder. */
export function isRemoteVersion(folder: string): boolean {
  return existsSync(join(folder, POINTER_FILE));
}

export function readPointer(folder: string): Pointer {
  if (!isRemoteVersion(folder)) {
    throw new UsageError(
      `The adapter in ${folder} was not trained on a Tinker server, and cannot be sent to one. ` +
        "Use the engine that trained it, or name another adapter with --adapter.",
    );
  }
  const path = join(folder, POINTER_FILE);
  return parseAs(pointerSchema, readJsonFile(path), path);
}

export function writePointer(folder: string, pointer: Pointer): Promise<void> {
  return writeWholeFolder(folder, { [POINTER_FILE]: [Buffer.from(`${JSON.stringify(pointer, null, 2)}\n`)] });
}

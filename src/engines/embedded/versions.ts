import { statSync } from "node:fs";
import { LRUCache } from "lru-cache";
import type { Version } from "../../trace/trace.ts";
import type { Architecture } from "./architecture.ts";
import type { Lora } from "./lora.ts";
import { readLora } from "./peft-folder.ts";

const MOST_IN_MEMORY = 8;

export interface LoadedVersion {
  /** The same only for the same weights. */
  key: string;
  lora: Lora;
}

/** A version never changes, but the path of one that was discarded may be given to the next. */
export function versionKey({ folder }: Version): string {
  return `${statSync(folder, { throwIfNoEntry: false })?.mtimeMs} ${folder}`;
}

/** The versions that were used last. */
export class Versions {
  readonly #loaded: LRUCache<string, Lora, string>;

  constructor(architecture: Architecture) {
    this.#loaded = new LRUCache({
      max: MOST_IN_MEMORY,
      memoMethod: (_key, _stale, { context: folder }) => readLora(folder, architecture),
    });
  }

  load(version: Version): LoadedVersion {
    const key = versionKey(version);
    return { key, lora: this.#loaded.memo(key, { context: version.folder }) };
  }
}

// Apart from the writers, so that the command line can name these without loading them.
export const ADAPTER_FORMATS = ["peft", "merged", "gguf"] as const;
export const MERGED_TYPES = ["float32", "bfloat16"] as const;

export type AdapterFormat = (typeof ADAPTER_FORMATS)[number];
export type MergedType = (typeof MERGED_TYPES)[number];

/** Each file's bytes, in pieces, by its name. A piece may be overwritten or freed once the next is asked for. */
export type Files = Map<string, Iterable<Uint8Array>>;

// Apart from `methods.ts` so that the command line can name these without loading them.
export const METHOD_NAMES = ["sft", "grpo", "dpo", "orpo", "sdpo"] as const;

export type MethodName = (typeof METHOD_NAMES)[number];

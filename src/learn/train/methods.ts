import { grpo } from "./grpo.ts";
import type { Method } from "./method.ts";
import type { MethodName } from "./method-names.ts";
import { sft } from "./sft.ts";

export const METHODS: Partial<Record<MethodName, Method>> = {
  sft,
  grpo,
};

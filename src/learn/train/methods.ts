import { dpo } from "./dpo.ts";
import { grpo } from "./grpo.ts";
import type { Method } from "./method.ts";
import type { MethodName } from "./method-names.ts";
import { orpo } from "./orpo.ts";
import { sdpo } from "./sdpo.ts";
import { sft } from "./sft.ts";

export const METHODS: Record<MethodName, Method> = {
  sft,
  grpo,
  dpo,
  orpo,
  sdpo,
};

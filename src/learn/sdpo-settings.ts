import { z } from "zod";

/** The `training` of a feedback request, under its wire names. */
export const SdpoSettings = z.strictObject({
  loss: z.enum(["jsd", "reverse_kl"]).default("jsd"),
  /** For JSD: 0 is KL(teacher‖student) and 1 is KL(student‖teacher). */
  alpha: z.number().min(0).max(1).default(0.5),
  teacher_top_k: z.int().min(1).max(100).default(20),
  /** The most that an importance ratio can be. */
  is_clip: z.number().min(1).default(2),
  kl_reg_weight: z.number().min(0).default(0),
  /** The weight of cross-entropy on the reply that the teacher itself would give. */
  teacher_reply_weight: z.number().min(0).default(1),
  /** The weight of keeping to the weights from before the lesson on everyday prompts. */
  anchor_weight: z.number().min(0).default(4),
  /** By default it depends on whether the teacher wrote a reply. */
  steps: z.int().min(1).max(16).optional(),
  /** By default it depends on the width of the model. */
  learning_rate: z.number().positive().optional(),
  /** 0 turns clipping off. */
  max_grad_norm: z.number().min(0).default(1),
});

export type SdpoSettings = z.output<typeof SdpoSettings>;

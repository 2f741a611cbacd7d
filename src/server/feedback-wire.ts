// The bodies of /v1/feedback: our own form, for one reply, and CLaaS's, for a batch.
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { Submission } from "../learn/feedback/accept.ts";
import type { ReplyReference } from "../learn/feedback/find-reply.ts";
import { ChosenSettings, FeedbackSettings, MOST_FEEDBACK_CHARACTERS, onlyChosen } from "../learn/feedback/settings.ts";
import type { Signal } from "../store/feedback.ts";
import { CallError } from "../trace/errors.ts";

const MOST_ITEMS = 64;

const Text = z.string().trim().min(1).max(MOST_FEEDBACK_CHARACTERS);

/** Each item's record has a copy. */
const Name = z.string().min(1).max(1000);

/** CLaaS ignores slashes at either end. */
export const LoraId = Name.transform((id) => id.replace(/^\/+|\/+$/g, ""));

const ITEM = {
  id: Name.optional(),
  prompt: z.string().trim().min(1).optional(),
  response: z.string().trim().min(1).optional(),
  feedback: Text.optional(),
  correction: Text.optional(),
  thumb: z.enum(["up", "down"]).optional(),
};
const REQUEST = { user: Name.optional(), wait: z.boolean().default(true) };

type Item = z.output<z.ZodObject<typeof ITEM>>;

function checkItem({ id, prompt, response, feedback, correction, thumb }: Item, context: z.RefinementCtx): void {
  const missing = (field: string, message: string): void =>
    context.addIssue({ code: "custom", path: [field], message });
  if (!id && !(prompt && response)) missing("id", "Give a reply's id, or its prompt and response");
  if (!(feedback || correction || thumb)) missing("feedback", "Give feedback, a correction or a thumb");
}

export const SingleBody = z
  .strictObject({ ...ITEM, ...REQUEST, adapter: LoraId.optional(), training: ChosenSettings.optional() })
  .superRefine(checkItem);

/** CLaaS ignores fields that it does not know, and has narrower ranges. */
const BatchSettings = onlyChosen(
  z.object({
    ...FeedbackSettings.shape,
    is_clip: z.number().min(1).max(20).optional(),
    kl_reg_weight: z.number().min(0).max(1).optional(),
    teacher_top_k: z.int().min(10).max(100).optional(),
  }),
);

export const BatchBody = z.object({
  ...REQUEST,
  // Counted first, so that no time goes on the items of a list that is too long.
  requests: z
    .array(z.unknown())
    .min(1)
    .max(MOST_ITEMS)
    .pipe(z.array(z.object({ ...ITEM, lora_id: LoraId, training: BatchSettings.default({}) }).superRefine(checkItem))),
  /** It pauses CLaaS's sampler. Ours goes on serving. */
  orchestration: z.object({ sleep_level: z.int().min(1).max(2).optional() }).optional(),
});

/** An item with several signals, such as a thumb and a remark, is that many pieces of feedback. */
export function itemsOf({ id, prompt, response, feedback, correction, thumb }: Item): Submission["items"] {
  const reply: ReplyReference = id === undefined ? { prompt: prompt!, response: response! } : { id };
  const signals: Signal[] = [];
  if (feedback) signals.push({ kind: "remark", text: feedback });
  if (correction) signals.push({ kind: "correction", text: correction });
  if (thumb) signals.push({ kind: "thumb", score: thumb === "up" ? 1 : -1 });
  return signals.map((signal) => ({ reply, signal }));
}

export function refuseMixedBatch({ requests }: z.output<typeof BatchBody>): void {
  for (const field of ["lora_id", "training"] as const) {
    if (requests.every((item) => isDeepStrictEqual(item[field], requests[0]![field]))) continue;
    throw new CallError("invalid_request", `All requests of a batch must have the same ${field}.`, { param: field });
  }
}

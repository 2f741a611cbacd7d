import { z } from "zod";
import { SdpoSettings } from "../sdpo-settings.ts";

export const MOST_FEEDBACK_CHARACTERS = 20_000;

/** The `training` of a feedback request, under its wire names. */
export const FeedbackSettings = SdpoSettings.extend({
  /** Whose weights read the feedback: the adapter's head, the base model, or an average of recent versions. */
  teacher: z.enum(["current", "base", "moving_average"]).default("current"),
  /** The share of the moving average that each new version takes. */
  ema_rate: z.number().positive().max(1).default(0.2),
  /** The weight of keeping to the previous version on the prompts of earlier lessons. */
  replay_weight: z.number().min(0).default(4),
});

export type FeedbackSettings = z.output<typeof FeedbackSettings>;

/** Checks settings by `schema` and keeps only those that were given, so that a server's own can fill in the rest. */
export function onlyChosen(schema: z.ZodType<Partial<FeedbackSettings>>): z.ZodType<Partial<FeedbackSettings>> {
  return z.record(z.string(), z.unknown()).transform((given, context) => {
    const { data = {}, error } = schema.safeParse(given);
    for (const { path, message } of error?.issues ?? []) context.addIssue({ code: "custom", path, message });
    return Object.fromEntries(Object.entries(data).filter(([name]) => given[name] !== undefined));
  });
}

export const ChosenSettings = onlyChosen(FeedbackSettings);

/** The signals that are always stored, and trained on only when asked for. */
export const OPTIONAL_SIGNALS = ["thumb", "reward", "next_message"] as const;

export type OptionalSignal = (typeof OPTIONAL_SIGNALS)[number];

// Examples as rows of tokens that have passed the audit.
import type { Example, TrainingRow } from "../../datasets/training-data/example.ts";
import { trainingRows } from "../../datasets/training-data/rows.ts";
import type { PlanContext } from "./method.ts";

type Context = Pick<PlanContext, "model" | "settings" | "skip">;

/** Those that fit. Nothing is cut short, since a reply without its stop token teaches a model never to stop. */
export async function checkedRows(context: Context, example: Example): Promise<TrainingRow[]> {
  const { model, settings, skip } = context;
  const rows = await trainingRows(model, example);
  if (rows.length === 0) skip("no_reply");
  const fitting = rows.filter(({ tokens }) => tokens.length <= (settings.maxLength ?? model.sampler.contextLength));
  skip("too_long", rows.length - fitting.length);
  return fitting;
}

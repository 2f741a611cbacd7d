// Odds ratio preference optimisation. It imitates the chosen side as it goes, and needs no reference.
import { orpoLoss } from "../../objectives/preference.ts";
import type { Method } from "./method.ts";
import { planPreferences } from "./preference.ts";

export const orpo: Method = {
  defaults: { beta: 0.1 },
  plan: (context) =>
    planPreferences(context, {
      lossOn: async () => (student, batch) => orpoLoss(student, context.settings.beta, batch),
    }),
};

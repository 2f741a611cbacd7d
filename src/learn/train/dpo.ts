// Direct preference optimisation, with the starting weights as the reference.
import { dpoLoss } from "../../objectives/preference.ts";
import type { Method } from "./method.ts";
import { planPreferences } from "./preference.ts";
import { scorePair } from "./preference-pairs.ts";

export const dpo: Method = {
  defaults: { beta: 0.1, learningRate: 5e-5 },
  plan: (context) =>
    planPreferences(context, {
      ownAccuracy: "reward accuracy",
      async lossOn(pair) {
        const reference = await scorePair(context, context.start, pair);
        return (student, batch) => dpoLoss(student, reference, context.settings.beta, batch);
      },
    }),
};

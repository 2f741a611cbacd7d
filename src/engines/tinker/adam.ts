// SkyRL's JAX back end has each step touch every adapter that it holds, in the number type of the model's weights.
import { UsageError } from "../../trace/errors.ts";
import type { AdamSettings } from "../learner.ts";
import type { Engine } from "./engine.ts";

/** The next bfloat16 is 1, by which Adam divides 0 by 0 and all the server's adapters become NaN. */
const HIGHEST_BFLOAT16_BETA = 1 - 2 ** -8;

/** The settings that are safe to send. Any change is reported. */
export function adamFor({ server, traits, dtype }: Engine, adam: AdamSettings): AdamSettings {
  if (!traits.isJax) return adam;
  if (adam.weightDecay > 0) {
    throw new UsageError("SkyRL's JAX back end would apply weight decay to every adapter that it holds. Set it to 0.");
  }
  const { connection } = server;
  if (adam.maxGradNorm > 0) connection.notice("SkyRL's JAX back end does not clip gradients.");
  if (dtype === "float32" || Math.max(adam.beta1, adam.beta2) <= HIGHEST_BFLOAT16_BETA) return adam;
  connection.notice("SkyRL's JAX back end runs Adam in bfloat16 for this model, so its betas are capped at 0.996.");
  const capped = (beta: number): number => Math.min(beta, HIGHEST_BFLOAT16_BETA);
  return { ...adam, beta1: capped(adam.beta1), beta2: capped(adam.beta2) };
}

/** In float16 Adam's epsilon is 0, so even a step that goes nowhere divides 0 by 0. */
export function refuseUntrainable({ traits, dtype }: Engine): void {
  if (traits.isJax && dtype === "float16") {
    throw new UsageError("SkyRL's JAX back end cannot train a float16 model. Give it a copy in bfloat16 or float32.");
  }
}

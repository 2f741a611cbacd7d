import type { ModelLimits } from "../query-checks.ts";
import type { Server } from "./server.ts";
import type { Traits } from "./traits.ts";
import type { Weights } from "./weights.ts";

/** What the sampler and the learner share. */
export interface Engine {
  server: Server;
  weights: Weights;
  traits: Traits;
  limits: ModelLimits;
  /** The type of the model's weights, as its config.json has it. */
  dtype: string | undefined;
  /** Four or more ids of plain text, to try the server on. */
  probeTokens: Uint32Array;
}

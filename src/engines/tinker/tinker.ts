// The engine `tinker`: a Sampler and a Learner over the Tinker protocol.
import { UsageError } from "../../trace/errors.ts";
import type { Learner } from "../learner.ts";
import type { Sampler } from "../sampler.ts";
import { Server, type ServerOptions } from "./server.ts";
import { tinkerLearner } from "./tinker-learner.ts";
import { tinkerSampler } from "./tinker-sampler.ts";
import { findTraits } from "./traits.ts";
import { Weights } from "./weights.ts";

/** Many words could follow, so no one token has nearly all the probability. */
const PROBE_TEXT = "On my way home yesterday I saw a";

interface ModelConfig {
  vocab_size?: number;
  max_position_embeddings?: number;
  dtype?: string;
  torch_dtype?: string;
  /** Where a model that also sees keeps those of its language model. */
  text_config?: ModelConfig;
}

export interface TinkerOptions extends ServerOptions {
  /** The model's config.json. */
  config: ModelConfig;
  tokenizer: { encode(text: string): Promise<Uint32Array> | Uint32Array };
}

/** Closing the sampler closes the learner too. */
export async function openTinker(options: TinkerOptions): Promise<{ sampler: Sampler; learner: Learner }> {
  const config = { ...options.config, ...options.config.text_config };
  const probeTokens = await options.tokenizer.encode(PROBE_TEXT);
  const server = await Server.connect(options);
  try {
    const contextLength = server.contextLength ?? config.max_position_embeddings;
    if (!contextLength) {
      throw new UsageError(`Neither ${server.url} nor the config.json of ${options.model} gives its context length.`);
    }
    const limits = { contextLength, vocabSize: config.vocab_size ?? Infinity };
    const weights = new Weights(server);
    const traits = await findTraits(server, weights, probeTokens);
    // The one rank that fits whatever limit the server was started with.
    if (traits.isJax) weights.blankRank = 1;
    const engine = { server, weights, limits, probeTokens, traits, dtype: config.dtype ?? config.torch_dtype };
    return { sampler: tinkerSampler(engine), learner: tinkerLearner(engine) };
  } catch (error) {
    await server.close();
    throw error;
  }
}

// What a server's samplers can do, found by asking for a few single tokens.
import { CallError } from "../../trace/errors.ts";
import type { LogprobKind } from "../../trace/trace.ts";
import { kindOfLogprobs } from "../logprob-kind.ts";
import type { SampleResult } from "./messages.ts";
import type { Asked } from "./sampling-session.ts";
import type { Server } from "./server.ts";
import type { Weights } from "./weights.ts";

/** Tinker's own recipes ask for this many. */
const MOST_TOP_IDS = 20;

export interface Traits {
  /** SkyRL's JAX back end, which departs furthest from the protocol. */
  isJax: boolean;
  logprobKind: LogprobKind;
  maxTopK: number;
}

type Ask = (asked: Partial<Asked>) => Promise<SampleResult>;

export async function findTraits(server: Server, weights: Weights, prompt: Uint32Array): Promise<Traits> {
  const ask: Ask = (asked) =>
    weights.withSampler(undefined, (sampler) =>
      sampler.sample(prompt, { sampling_params: { max_tokens: 1 }, ...asked }),
    );
  const { promptLogprobs } = await ask({ prompt_logprobs: true }).catch(async (error) => {
    if (!server.connection.isSkyrl) throw error;
    // Its PyTorch back ends start their samplers only once a model has been saved for them, and stop with the last.
    await weights.withModel(undefined, (model) => model.snapshot());
    return ask({ prompt_logprobs: true });
  });
  const { isSkyrl } = server.connection;
  if (isSkyrl && promptLogprobs.length === prompt.length - 1) return { isJax: true, logprobKind: "raw", maxTopK: 0 };
  const [logprobKind, wide] = await Promise.all([logprobKindOf(ask), !isSkyrl && scoresManyTargets(ask, prompt)]);
  return { isJax: false, logprobKind, maxTopK: wide ? MOST_TOP_IDS : 0 };
}

/** Samples the likeliest token as the only survivor of truncation. A top-k of 1 would be taken for greedy. */
async function logprobKindOf(ask: Ask): Promise<LogprobKind> {
  const [plain, warm] = await Promise.all(
    [1, 2].map(async (temperature) => {
      const { logprobs } = await ask({ sampling_params: { max_tokens: 1, temperature, top_k: 2, top_p: 1e-6 } });
      return logprobs[0]!;
    }),
  );
  return kindOfLogprobs(plain!, warm!);
}

/** Top ids are of use only with scores for several targets at a position, which some servers with top ids lack. */
async function scoresManyTargets(ask: Ask, prompt: Uint32Array): Promise<boolean> {
  const rows = prompt.length - 1;
  try {
    const { top, targetLogprobs } = await ask({
      prompt_logprobs: true,
      topk_prompt_logprobs: MOST_TOP_IDS,
      target_prompt_logprobs: { data: new Array(2 * rows).fill(prompt[0]), dtype: "int64", shape: [rows, 2] },
    });
    return top?.k === MOST_TOP_IDS && targetLogprobs?.length === 2 * rows;
  } catch (error) {
    if (error instanceof CallError && [400, 422].includes(error.status)) return false;
    throw error;
  }
}

// Logprobs of given tokens: from a model's forward pass, or from a sampler as those of a prompt.
import { UsageError } from "../../trace/errors.ts";
import type { Query, Scores } from "../learner.ts";
import { checkQueries } from "../query-checks.ts";
import { forwardPass, gather, type Layout, widthOf } from "./datums.ts";
import type { Engine } from "./engine.ts";
import { EMPTY_TOP_LOGPROB } from "./messages.ts";
import type { RemoteModel } from "./remote-model.ts";
import type { Asked, SamplingSession } from "./sampling-session.ts";

/** In `target_prompt_logprobs`, a cell that asks for nothing. */
const NO_TARGET = -1;

export function checkScorable({ server, traits, limits }: Engine, queries: readonly Query[], topK = 0): void {
  checkQueries(queries, limits);
  const tempered = queries.find(({ temperature = 1 }) => temperature !== 1);
  if (tempered) {
    throw new UsageError(`A Tinker server scores only at temperature 1, and not at ${tempered.temperature}.`);
  }
  const widest = queries.reduce((most, query) => Math.max(most, query.targets?.length ? widthOf(query) : 0), topK);
  if (widest > traits.maxTopK) {
    const has = traits.maxTopK === 0 ? "no top-k scores" : `top-k scores for at most ${traits.maxTopK} ids`;
    throw new UsageError(`The Tinker server at ${server.url} has ${has}, and ${widest} were asked for.`);
  }
}

/** For each query of the layout. */
export async function forwardLogprobs(model: RemoteModel, layout: Layout): Promise<Float32Array[]> {
  const { sheets } = layout;
  return gather(layout, sheets.length === 0 ? [] : (await model.forward(forwardPass(sheets))).logprobs);
}

/** Servers differ in whether the first token has a row, but the last row is always the last token's. */
function rowsAt(cells: ArrayLike<number>, width: number, promptLength: number, positions: Uint32Array): number[] {
  const firstPosition = promptLength - cells.length / width;
  if (firstPosition !== 0 && firstPosition !== 1) return [Number.NaN];
  return [...positions].flatMap((position) =>
    Array.from({ length: width }, (_, column) => cells[(position - firstPosition) * width + column]!),
  );
}

function targetsAsked(query: Query, rows: number): Asked["target_prompt_logprobs"] {
  const { positions, targets } = query;
  if (!targets) return undefined;
  const width = widthOf(query);
  const data = new Array<number>(rows * width).fill(NO_TARGET);
  for (const [i, id] of targets.entries()) data[(positions[Math.floor(i / width)]! - 1) * width + (i % width)] = id;
  return { data, dtype: "int64", shape: [rows, width] };
}

export async function promptScores(
  { server }: Engine,
  sampler: SamplingSession,
  query: Query,
  topK = 0,
): Promise<Scores> {
  const { tokens, positions, targets } = query;
  if (positions.length === 0) {
    const logprobs = new Float32Array();
    return topK > 0 ? { logprobs, top: { ids: new Uint32Array(), logprobs } } : { logprobs };
  }
  // With targets, the last position may be just past the tokens, and any id can stand there.
  const prompt = new Uint32Array(positions.at(-1)! + 1);
  prompt.set(tokens.subarray(0, prompt.length));
  const { promptLogprobs, targetLogprobs, top } = await sampler.sample(prompt, {
    sampling_params: { max_tokens: 1 },
    prompt_logprobs: true,
    topk_prompt_logprobs: topK,
    target_prompt_logprobs: targetsAsked(query, prompt.length - 1),
  });

  function read(cells: ArrayLike<number> | undefined, width: number, what: string): number[] {
    const values = rowsAt(cells ?? [], width, prompt.length, positions);
    if (values.every((value) => value > EMPTY_TOP_LOGPROB)) return values;
    throw server.connection.upstream.badReply(`lacks ${what} that were asked for`);
  }
  const logprobs = Float32Array.from(
    read(targets ? targetLogprobs : promptLogprobs, widthOf(query), "prompt logprobs"),
  );
  if (topK === 0) return { logprobs };
  return {
    logprobs,
    top: {
      ids: Uint32Array.from(read(top?.ids, topK, "top ids")),
      logprobs: Float32Array.from(read(top?.logprobs, topK, "top ids")),
    },
  };
}

// Reads an engine's ids as they arrive, through the parser and on to the caller.
import type { SampledTokens, SampleEnd, SampleRequest } from "../engines/sampler.ts";
import type { CompletionParser, TextCodec } from "../render/renderer.ts";
import { CallError } from "../trace/errors.ts";
import type { TokenLogprob } from "../trace/exchange.ts";
import type { Call } from "../trace/trace.ts";
import type { TokenModel } from "./model.ts";
import type { ReplySink } from "./source.ts";

export interface Sampled {
  tokens: number[];
  logprobs: number[];
  /** The logprobs as the caller asked to see them. */
  shown: TokenLogprob[] | undefined;
  /** True if we ended the reply, at a stop string or after its one tool call. */
  cut: boolean;
  end: SampleEnd | undefined;
}

export async function sampleThrough(
  parser: CompletionParser,
  { sampler, renderer }: TokenModel,
  request: SampleRequest,
  sink: ReplySink | undefined,
  call: Call,
): Promise<Sampled> {
  const oneCall = call.settings.parallelToolCalls === false;
  const shown: Sampled["shown"] = call.settings.topLogprobs === undefined ? undefined : [];
  const sampled: Sampled = { tokens: [], logprobs: [], shown, cut: false, end: undefined };

  function take(event: SampledTokens, index: number): void {
    const token = event.tokens[index]!;
    sampled.tokens.push(token);
    sampled.logprobs.push(event.logprobs[index]!);
    for (const delta of parser.push(token)) sink?.delta(delta);
    if (shown && !renderer.stopTokens.includes(token)) {
      shown.push(spelled(renderer.tokenizer, event, index));
      sink?.delta({ type: "logprobs", logprobs: shown.slice(-1) });
    }
    sampled.cut = parser.stopString !== undefined || (oneCall && parser.toolCalls > 0);
  }

  for await (const event of sampler.sample(request)) {
    call.firstTokenAt ??= Date.now();
    sink?.open(false);
    if (event.type === "end") return Object.assign(sampled, { end: event });
    for (let index = 0; index < event.tokens.length && !sampled.cut; index++) take(event, index);
    // Routing and masks come only with the end.
    if (sampled.cut && !sampler.supports.has("routing") && !sampler.supports.has("samplingMasks")) return sampled;
  }
  throw new CallError("provider", "The engine's reply broke off before its end.");
}

function spelled(tokenizer: TextCodec, { tokens, logprobs, alternatives }: SampledTokens, index: number): TokenLogprob {
  const top = alternatives?.[index]?.map(({ token, logprob }) => ({ token: tokenizer.decode([token]), logprob }));
  return { token: tokenizer.decode([tokens[index]!]), logprob: logprobs[index]!, top: top ?? [] };
}

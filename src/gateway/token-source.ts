// A reply from a token engine: render, sample, and parse the ids as they arrive.
import { refuseUntranslated } from "../dialects/errors.ts";
import type { SampledTokens, SampleEnd, SampleRequest } from "../engines/sampler.ts";
import type { CompletionParser, Conversation, TextCodec } from "../render/renderer.ts";
import { CallError } from "../trace/errors.ts";
import type { FinishReason, Reply, ReplyDelta, Settings, TokenLogprob } from "../trace/exchange.ts";
import type { Prompt } from "../trace/match.ts";
import type { Turn } from "../trace/place.ts";
import { rowsAt } from "../trace/routing.ts";
import type { Call, SamplingMask, Trace, Version } from "../trace/trace.ts";
import type { TokenModel } from "./model.ts";
import type { Exchange, ReplySink } from "./source.ts";
import { renderPrompt } from "./token-prompt.ts";
import { jsonSchemaOf, refuseUnsupported, templateVariables, tokenCap } from "./token-settings.ts";

export interface TokenTarget {
  model: TokenModel;
  version: Version | undefined;
}

/** Fills in `call` as it learns things, so that a failed call has them too. */
export async function sampleReply(
  { model, version }: TokenTarget,
  trace: Trace,
  { id, request, caller, sink, signal }: Exchange,
  call: Call,
): Promise<{ reply: Reply; turn: Turn }> {
  const { messages, tools } = request;
  if (caller) refuseUntranslated(caller.wire);
  refuseUnsupported(model, request.settings);
  const variables = templateVariables(model, request);
  const settings = { ...request.settings, temperature: request.settings.temperature ?? 1 };
  Object.assign(call, { settings, logprobKind: model.sampler.logprobKind });
  if (Object.keys(variables).length > 0) call.variables = variables;

  const prompt: Prompt = { messages, tools, variables, model: model.name };
  const conversation: Conversation = {
    messages,
    tools,
    variables,
    now: trace.info.startedAt,
    toolChoice: settings.toolChoice,
  };
  const promptTokens = await renderPrompt(model, trace, prompt, conversation);
  const parser = model.renderer.parser(conversation, promptTokens.generationPrompt, settings.stop ?? []);
  const sampled = await sampleInto(parser, model, settings, sink, call, {
    prompt: promptTokens.tokens,
    ...settings,
    version,
    maxTokens: tokenCap(model, promptTokens.tokens.length, settings.maxTokens),
    topK: settings.topK ?? 0,
    topP: settings.topP ?? 1,
    minP: settings.minP ?? 0,
    stopTokens: model.renderer.stopTokens,
    stopStrings: settings.stop,
    jsonSchema: jsonSchemaOf(settings),
    affinity: trace.info.id,
    cacheSalt: call.policyVersion,
    stream: sink !== undefined || settings.parallelToolCalls === false,
    // One row before the new tokens: the real one for the last reply's placeholder.
    routingFrom: Math.max(0, promptTokens.kept.tokens - 1),
    signal,
  });

  const { deltas, message, reasoningTokens, flags } = parser.finish();
  for (const delta of deltas) sink?.delta(delta);
  const { tokens, logprobs, end } = sampled;
  const length = promptTokens.tokens.length + tokens.length;
  const routed = end?.routing && rowsAt(end.routing, promptTokens.kept.tokens, length - 1) && end.routing;
  const allFlags = model.sampler.supports.has("routing") && !routed ? [...flags, "routing_missing"] : flags;
  if (allFlags.length > 0) call.flags = allFlags;

  let finishReason: FinishReason = message.toolCalls?.length ? "tool_calls" : "stop";
  if (!sampled.cut && end?.finishReason === "length") finishReason = "length";
  const usage = {
    promptTokens: promptTokens.tokens.length,
    completionTokens: tokens.length,
    cachedTokens: end?.cachedTokens,
    reasoningTokens,
  };
  const samplingMask = end?.samplingMask && maskOfFirst(tokens.length, end.samplingMask);
  return {
    reply: {
      id,
      model: call.model,
      message,
      finishReason,
      stopString: parser.stopString,
      usage,
      logprobs: sampled.shown,
    },
    turn: {
      prompt,
      promptTokens,
      completion: {
        message,
        tokens: Uint32Array.from(tokens),
        logprobs: Float32Array.from(logprobs),
        routing: routed,
        samplingMask,
      },
    },
  };
}

interface Sampled {
  tokens: number[];
  logprobs: number[];
  /** The logprobs as the caller asked to see them. */
  shown: TokenLogprob[] | undefined;
  /** True if we ended the reply, at a stop string or after its one tool call. */
  cut: boolean;
  end?: SampleEnd;
}

async function sampleInto(
  parser: CompletionParser,
  { sampler, renderer }: TokenModel,
  settings: Settings,
  sink: ReplySink | undefined,
  call: Call,
  request: SampleRequest,
): Promise<Sampled> {
  const sampled: Sampled = {
    tokens: [],
    logprobs: [],
    shown: settings.topLogprobs === undefined ? undefined : [],
    cut: false,
  };
  for await (const event of sampler.sample(request)) {
    call.firstTokenAt ??= Date.now();
    sink?.open(false);
    if (event.type === "end") return Object.assign(sampled, { end: event });
    for (let index = 0; index < event.tokens.length && !sampled.cut; index++) {
      const token = event.tokens[index]!;
      sampled.tokens.push(token);
      sampled.logprobs.push(event.logprobs[index]!);
      const deltas: ReplyDelta[] = parser.push(token);
      for (const delta of deltas) sink?.delta(delta);
      if (sampled.shown && !renderer.stopTokens.includes(token)) {
        const shown = spelled(renderer.tokenizer, event, index);
        sampled.shown.push(shown);
        sink?.delta({ type: "logprobs", logprobs: [shown] });
      }
      sampled.cut = parser.stopString !== undefined || (settings.parallelToolCalls === false && parser.toolCalls > 0);
    }
    // Routing and masks come only with the end.
    if (sampled.cut && !sampler.supports.has("routing") && !sampler.supports.has("samplingMasks")) return sampled;
  }
  throw new CallError("provider", "The engine's reply broke off before its end.");
}

function spelled(tokenizer: TextCodec, { tokens, logprobs, alternatives }: SampledTokens, index: number): TokenLogprob {
  const top = alternatives?.[index]?.map(({ token, logprob }) => ({ token: tokenizer.decode([token]), logprob }));
  return { token: tokenizer.decode([tokens[index]!]), logprob: logprobs[index]!, top: top ?? [] };
}

function maskOfFirst(tokens: number, { ids, counts }: SamplingMask): SamplingMask {
  const kept = counts.slice(0, tokens);
  return {
    ids: ids.slice(
      0,
      kept.reduce((sum, count) => sum + count, 0),
    ),
    counts: kept,
  };
}

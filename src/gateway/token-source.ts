// A reply from a token engine: render the prompt, sample, and put the reply and its turn together.

import { refuseUntranslated } from "../dialects/errors.ts";
import type { SampleRequest } from "../engines/sampler.ts";
import type { CompletionParser, Conversation } from "../render/renderer.ts";
import { sum } from "../trace/arithmetic.ts";
import type { FinishReason, Reply } from "../trace/exchange.ts";
import type { Prompt } from "../trace/match.ts";
import type { Message } from "../trace/message.ts";
import { cacheSaltOf } from "../trace/permit.ts";
import type { Completion, PromptTokens } from "../trace/place.ts";
import { rowsAt } from "../trace/routing.ts";
import type { Call, SamplingMask, Trace, Version } from "../trace/trace.ts";
import type { TokenModel } from "./model.ts";
import type { Answer, Exchange } from "./source.ts";
import { renderPrompt } from "./token-prompt.ts";
import { type Sampled, sampleThrough } from "./token-sampling.ts";
import { jsonSchemaOf, refuseUnsupported, templateVariables, tokenCap } from "./token-settings.ts";

interface TokenTarget {
  model: TokenModel;
  version: Version | undefined;
}

/** Fills in `call` as it learns things, so that a failed call has them too. */
export async function sampleReply(target: TokenTarget, trace: Trace, exchange: Exchange, call: Call): Promise<Answer> {
  const { model } = target;
  const { request, caller, sink } = exchange;
  const { messages, tools, settings } = request;
  if (caller) refuseUntranslated(caller.wire);
  refuseUnsupported(model, request);
  const variables = templateVariables(model, request);
  call.settings = { ...settings, temperature: settings.temperature ?? 1 };
  call.logprobKind = model.sampler.logprobKind;
  if (Object.keys(variables).length > 0) call.variables = variables;

  const prompt: Prompt = { messages, tools, variables, model: model.name };
  const conversation: Conversation = {
    messages,
    tools,
    variables,
    now: trace.info.startedAt,
    toolChoice: settings.toolChoice,
    constrained: jsonSchemaOf(settings) !== undefined,
  };
  const promptTokens = await renderPrompt(model, trace, prompt, conversation);
  const parser = model.renderer.parser(conversation, promptTokens.generationPrompt, settings.stop ?? []);
  const asked = sampleRequest(target, exchange, call, promptTokens, parser, trace.info.keyName);
  const sampled = await sampleThrough(parser, model, asked, sink, call);

  const { deltas, message, reasoningTokens, flags } = parser.finish();
  for (const delta of deltas) sink?.delta(delta);
  const completion = completionFrom(sampled, message, promptTokens);
  if (model.sampler.supports.has("routing") && !completion.routing) flags.push("routing_missing");
  if (flags.length > 0) call.flags = flags;
  const reply: Reply = {
    id: exchange.id,
    model: call.model,
    message,
    finishReason: finishReasonOf(sampled, message),
    stopString: parser.stopString,
    usage: {
      promptTokens: promptTokens.tokens.length,
      completionTokens: sampled.tokens.length,
      cachedTokens: sampled.end?.cachedTokens,
      reasoningTokens,
    },
    logprobs: sampled.shown,
  };
  return { reply, turn: { prompt, promptTokens, completion } };
}

function sampleRequest(
  { model, version }: TokenTarget,
  { traceId, sink, signal }: Exchange,
  { settings, policyVersion }: Call,
  { tokens, kept }: PromptTokens,
  parser: CompletionParser,
  keyName: string | undefined,
): SampleRequest {
  const mayCut = settings.stop !== undefined || settings.parallelToolCalls === false;
  return {
    prompt: tokens,
    ...settings,
    version,
    maxTokens: tokenCap(model, tokens.length, settings.maxTokens),
    temperature: settings.temperature!,
    topK: settings.topK ?? 0,
    topP: settings.topP ?? 1,
    minP: settings.minP ?? 0,
    stopTokens: model.renderer.stopTokens,
    // An engine would also stop at one inside a thought or a call.
    stopStrings: parser.onlyText ? settings.stop : undefined,
    jsonSchema: jsonSchemaOf(settings),
    affinity: traceId,
    cacheSalt: cacheSaltOf(keyName, policyVersion),
    stream: sink !== undefined || mayCut,
    // One row before the new tokens: the real one for the last reply's placeholder.
    routingFrom: Math.max(0, kept.tokens - 1),
    signal,
  };
}

function completionFrom({ tokens, logprobs, end }: Sampled, message: Message, prompt: PromptTokens): Completion {
  const { routing, samplingMask } = end ?? {};
  const lastPosition = prompt.tokens.length + tokens.length - 1;
  return {
    message,
    tokens: Uint32Array.from(tokens),
    logprobs: Float32Array.from(logprobs),
    routing: routing && rowsAt(routing, prompt.kept.tokens, lastPosition) ? routing : undefined,
    samplingMask: samplingMask && maskOfFirst(tokens.length, samplingMask),
  };
}

function finishReasonOf({ cut, end }: Sampled, { toolCalls }: Message): FinishReason {
  if (!cut && end?.finishReason === "length") return "length";
  return toolCalls?.length ? "tool_calls" : "stop";
}

/** The engine goes on past a cut, and so do its masks. */
function maskOfFirst(tokens: number, mask: SamplingMask): SamplingMask {
  const counts = mask.counts.slice(0, tokens);
  return { ids: mask.ids.slice(0, sum(counts)), counts };
}

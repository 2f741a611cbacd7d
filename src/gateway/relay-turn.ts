import { pathTo } from "../trace/graph.ts";
import { longestMatch, type Prompt } from "../trace/match.ts";
import type { Message } from "../trace/message.ts";
import type { Call, Trace } from "../trace/trace.ts";
import type { RelayModel } from "./model.ts";
import { relayReply } from "./relay-source.ts";
import type { Answer, Exchange } from "./source.ts";

/** A provider's reply, and the turn that records it without tokens. */
export async function relayTurn({ relay }: RelayModel, trace: Trace, exchange: Exchange, call: Call): Promise<Answer> {
  const { request, caller } = exchange;
  const prompt: Prompt = { messages: request.messages, tools: request.tools, variables: request.variables };
  const translated = relay.engine === "anthropic" && caller?.dialect.name !== "anthropic";
  const { reply, verbatim } = await relayReply(relay, {
    ...exchange,
    request: translated ? { ...request, messages: withProviderState(trace, prompt) } : request,
    onOutput() {
      call.firstTokenAt ??= Date.now();
    },
  });
  return { reply, verbatim, turn: { prompt, completion: { message: reply.message } } };
}

/** Anthropic wants its signed thinking back, and a caller in another dialect had nowhere to keep it. */
function withProviderState(trace: Trace, prompt: Prompt): Message[] {
  const { node } = longestMatch(trace, prompt);
  const stored = node === undefined ? [] : pathTo(trace, node);
  return prompt.messages.map((message, index) => (stored[index]?.sampled ? stored[index].message : message));
}

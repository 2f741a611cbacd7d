// Streams a reply from the gateway, as any client would.
import { EventSourceParserStream } from "eventsource-parser/stream";
import type { TraceDetail } from "../../server/dashboard/queries/traces.ts";
import type { Call } from "../../trace/trace.ts";
import { apiPath, reasonOf, request, requestJson } from "../lib/api.ts";
import { server } from "../lib/server.ts";
import { FIRST_LESSON } from "./first-lesson.ts";

const MAX_TOKENS = 512;

export interface Said {
  role: "user" | "assistant";
  content: string;
}

export interface Reply {
  trace: string;
  text: string;
  reasoning: string;
  /** Present while it streams. */
  stop?(): void;
  /** As the store has it, once the reply is whole. */
  call?: Call;
  error?: string;
}

export function newTraceId(): string {
  // `randomUUID` is missing where the page came over plain HTTP from another machine.
  const digits = Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => (byte % 16).toString(16));
  return `chat-${digits.join("")}`;
}

/** Greedy, so that two answers differ only if the weights do. A provider's model may refuse either setting. */
function settingsFor(messages: Said[]): object {
  if (!server.value.state?.learns) return {};
  const { question, newQuestion, maxTokens } = FIRST_LESSON;
  const isSuggested = [question, newQuestion].includes(messages.at(-1)!.content);
  return { temperature: 0, max_tokens: isSuggested ? maxTokens : MAX_TOKENS };
}

/** The reply grows in place, and `onChange` follows each change. */
export function startReply(trace: string, model: string, messages: Said[], onChange: () => void): Reply {
  const stopped = new AbortController();
  const reply: Reply = { trace, text: "", reasoning: "", stop: () => stopped.abort() };

  async function read(): Promise<void> {
    const body = { model, messages, stream: true, ...settingsFor(messages) };
    const response = await request(`/t/${trace}/v1/chat/completions`, body, stopped.signal);
    const events = response
      .body!.pipeThrough(new TextDecoderStream())
      .pipeThrough(new EventSourceParserStream())
      .getReader();
    let id: string | undefined;
    for (let event = await events.read(); !event.done; event = await events.read()) {
      if (event.value.data === "[DONE]") continue;
      const chunk = JSON.parse(event.value.data);
      if (chunk.error) throw new Error(chunk.error.message);
      const { content, reasoning, reasoning_content } = chunk.choices?.[0]?.delta ?? {};
      id ||= chunk.id;
      reply.text += content ?? "";
      reply.reasoning += reasoning ?? reasoning_content ?? "";
      onChange();
    }
    const { calls } = await requestJson<TraceDetail>(apiPath(["traces", trace]));
    reply.call = calls.findLast((call) => call.id === id && call.node !== undefined);
    if (!reply.call) throw new Error("The reply broke off.");
  }

  read()
    .catch((error) => {
      reply.error = stopped.signal.aborted ? "Stopped." : reasonOf(error);
    })
    .finally(() => {
      reply.stop = undefined;
      onChange();
    });
  return reply;
}

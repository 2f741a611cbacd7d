// Ways for a test to be a dialect's client, without a socket.
import Anthropic from "@anthropic-ai/sdk";
import { createParser } from "eventsource-parser";
import OpenAI from "openai";
import type { Dialect, FindHistory } from "../../src/dialects/dialect.ts";
import type { DialectName, ReplyDelta } from "../../src/trace/exchange.ts";

export const HELLO = {
  chat: {
    model: "tiny",
    messages: [{ role: "user" as const, content: "hi" }],
    stream_options: { include_usage: true },
  },
  responses: { model: "tiny", input: "hi" },
  anthropic: { model: "tiny", max_tokens: 9, messages: [{ role: "user" as const, content: "hi" }] },
};

/** Reads a greeting with these fields on top, or else this very text. */
export function read(dialect: Dialect, fields: object | string = {}, findHistory: FindHistory = () => undefined) {
  const text = typeof fields === "string" ? fields : JSON.stringify({ ...HELLO[dialect.name], ...fields });
  return dialect.readRequest(text, findHistory);
}

export function readStream(dialect: Dialect, frames: string) {
  const reader = dialect.streamReader();
  const deltas: ReplyDelta[] = [];
  createParser({ onEvent: (event) => deltas.push(...reader.read(event)) }).feed(frames);
  return { deltas, reply: reader.reply };
}

export function sdkOptions(body: string, status = 200) {
  const type = body.startsWith("{") ? "application/json" : "text/event-stream";
  const fetch = async () => new Response(body, { status, headers: { "content-type": type } });
  return { apiKey: "unused", baseURL: "http://127.0.0.1", maxRetries: 0, fetch };
}

/** Lets the official SDK gather a stream, and gives the request fields with which an agent would send it back. */
export const SEND_BACK: Record<DialectName, (frames: string, status?: number) => Promise<object>> = {
  async chat(frames, status) {
    const message = await new OpenAI(sdkOptions(frames, status)).chat.completions.stream(HELLO.chat).finalMessage();
    return { messages: [message] };
  },
  async responses(frames, status) {
    const { output } = await new OpenAI(sdkOptions(frames, status)).responses.stream(HELLO.responses).finalResponse();
    return { input: output };
  },
  async anthropic(frames, status) {
    const { content } = await new Anthropic(sdkOptions(frames, status)).messages.stream(HELLO.anthropic).finalMessage();
    return { messages: [{ role: "assistant", content }] };
  },
};

// Ways for a test to be a dialect's client, without a socket.
import { createParser } from "eventsource-parser";
import type { Dialect, FindHistory } from "../../src/dialects/dialect.ts";
import type { ReplyDelta } from "../../src/trace/exchange.ts";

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
  return { deltas, reply: reader.reply, begun: reader.begun };
}

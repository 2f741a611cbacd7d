// Models that answer at once.
import type { TextCodec } from "../src/render/renderer.ts";
import { httpResponse, type Respond } from "./raw-http.ts";

export const STUB_MODEL = "stub";
export const STUB_USAGE = { prompt_tokens: 100, completion_tokens: 40, total_tokens: 140 };

export interface StubReply {
  reasoning?: string;
  content: string;
  call?: { name: string; arguments: string };
}

let replies = 0;

/** A Chat Completions response, with ids of its own. */
export function chatResponse({ content, call }: StubReply): string {
  const id = String(++replies).padStart(24, "0");
  const message = {
    role: "assistant",
    content,
    tool_calls: call && [{ id: `call_${id}`, type: "function", function: call }],
  };
  return httpResponse(
    JSON.stringify({
      id: `chatcmpl-${id}`,
      object: "chat.completion",
      created: 1,
      model: STUB_MODEL,
      choices: [{ index: 0, message, finish_reason: call ? "tool_calls" : "stop" }],
      usage: STUB_USAGE,
    }),
  );
}

/** A streamed Chat Completions response, a word to a chunk, which arrives all at once. */
export function chatStream(content: string): string {
  const head = { id: `chatcmpl-${++replies}`, object: "chat.completion.chunk", created: 1, model: STUB_MODEL };
  const chunks = [
    ...content
      .split(/(?= )/)
      .map((word) => ({ choices: [{ index: 0, delta: { content: word }, finish_reason: null }] })),
    { choices: [{ index: 0, delta: {}, finish_reason: "stop" }] },
    { choices: [], usage: STUB_USAGE },
  ];
  return eventStream(chunks.map((chunk) => JSON.stringify({ ...head, ...chunk })));
}

function eventStream(events: string[]): string {
  return httpResponse([...events, "[DONE]"].map((data) => `data: ${data}\n\n`).join(""), "text/event-stream");
}

/** The body of vLLM's answer on its token route. */
export function generated(ids: readonly number[], logprobs = ids.map(() => -0.25)): string {
  const content = ids.map((id, at) => ({ token: `token_id:${id}`, logprob: logprobs[at], top_logprobs: [] }));
  const choices = [{ index: 0, token_ids: ids, logprobs: { content }, finish_reason: "stop" }];
  return JSON.stringify({ request_id: "stub", choices });
}

/** vLLM's token routes. Every whole reply is `completion`. */
export function vllmStub(tokenizer: TextCodec, completion: readonly number[]): Respond {
  const whole = Buffer.from(httpResponse(generated(completion)));
  let hasStreamed = false;
  return (path, body) => {
    if (path === "/v1/models") {
      return httpResponse(JSON.stringify({ data: [{ id: STUB_MODEL, max_model_len: 131_072 }] }));
    }
    if (path === "/detokenize") {
      return httpResponse(JSON.stringify({ prompt: tokenizer.decode(JSON.parse(body()).tokens) }));
    }
    // Only Turnloom's check at start asks for a stream, so later bodies are not read.
    if (hasStreamed || !JSON.parse(body()).stream) return whole;
    hasStreamed = true;
    return eventStream([generated(completion)]);
  };
}

// A scripted provider on loopback, in all three dialects. Like a real one, it refuses a history that does not hold together.
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text as readText } from "node:stream/consumers";
import type Anthropic from "@anthropic-ai/sdk";
import type OpenAI from "openai";
import { onTestFinished } from "vitest";
import { type Speech, signatureOf, spellAnthropic, spellChat, spellResponses } from "./fake-provider-wire.ts";

export interface ProviderRequest {
  /** Such as `/v1/messages`, with any query. */
  path: string;
  headers: IncomingHttpHeaders;
  text: string;
  body: Record<string, unknown>;
  /** Resolves when the response has ended or the client has hung up. */
  closed: Promise<unknown>;
}

interface ProviderTurn extends Speech {
  /** Sent in place of a reply. */
  http?: { status: number; body: unknown; headers?: Record<string, string> };
  /** Changes a stream: drop its end, say, or add an error event. */
  editFrames?(frames: string[]): (string | Uint8Array)[];
  /** Awaited before each frame, and with the number of frames after the last. */
  beforeFrame?(index: number, count: number): unknown;
  /** Breaks the connection where the response would end. */
  hangUp?: boolean;
}

/** A string is a reply with that text. A list starts again when it runs out. */
export type ProviderScript =
  (string | ProviderTurn)[] | ((request: ProviderRequest) => string | ProviderTurn | Promise<string | ProviderTurn>);

const COUNTING_ROUTES = ["/v1/messages/count_tokens", "/v1/responses/input_tokens"];

let replies = 0;

/** For the running test. `url` has no /v1. `without` lists routes to leave out, such as `/v1/responses`. */
export async function startFakeProvider(script: ProviderScript, { without = [] as string[] } = {}) {
  const requests: ProviderRequest[] = [];
  /** Every id that a reply has held. */
  const issued = new Set<unknown>();
  let turns = 0;

  async function answer(request: ProviderRequest, response: ServerResponse) {
    const { body } = request;
    const route = request.path.split("?")[0]!;
    if (route === "/v1/models") return send(response, 200, { object: "list", data: [{ id: "fake", object: "model" }] });
    if (COUNTING_ROUTES.includes(route) && !without.includes(route)) return send(response, 200, { input_tokens: 30 });
    const check = without.includes(route) ? undefined : CHECKS[route];
    if (!check) return send(response, 404, { detail: "Not Found" });
    const fault = check(body as never, issued);
    const envelope = route === "/v1/messages" ? { type: "error" } : {};
    if (fault) return send(response, 400, { ...envelope, error: { type: "invalid_request_error", message: fault } });

    const line = Array.isArray(script) ? script[turns++ % script.length]! : await script(request);
    const turn: ProviderTurn = typeof line === "string" ? { text: line } : line;
    if (turn.http) return send(response, turn.http.status, turn.http.body, turn.http.headers);
    const withUsage = (body as Partial<OpenAI.ChatCompletionCreateParams>).stream_options?.include_usage === true;
    const spell = route === "/v1/messages" ? spellAnthropic : route === "/v1/responses" ? spellResponses : spellChat;
    const spelled = spell(turn, `fake${++replies}`, String(body.model), withUsage);
    for (const [, id] of spelled.body.matchAll(/"(?:call_)?id":"([^"]+)"/g)) issued.add(id);

    const frames = body.stream ? (turn.editFrames?.(spelled.frames) ?? spelled.frames) : [spelled.body];
    response.writeHead(200, { "content-type": body.stream ? "text/event-stream; charset=utf-8" : "application/json" });
    for (const [index, frame] of frames.entries()) {
      await turn.beforeFrame?.(index, frames.length);
      await new Promise((written) => response.write(frame, written));
    }
    await turn.beforeFrame?.(frames.length, frames.length);
    if (turn.hangUp) response.destroy();
    else response.end();
  }

  const server = createServer(async (incoming, response) => {
    const closed = once(response, "close");
    const text = await readText(incoming);
    const request = { path: incoming.url!, headers: incoming.headers, text, body: JSON.parse(text || "{}"), closed };
    requests.push(request);
    await answer(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  async function close() {
    server.closeAllConnections();
    await new Promise((closed) => server.close(closed));
  }
  onTestFinished(close);
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests, close };
}

function send(response: ServerResponse, status: number, body: unknown, headers?: Record<string, string>) {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(typeof body === "string" ? body : JSON.stringify(body));
}

/** Each gives the reason to refuse a request, if there is one. */
const CHECKS: Record<string, (body: never, issued: Set<unknown>) => string | undefined> = {
  "/v1/chat/completions"({ messages, tools, tool_choice, stream, stream_options }: OpenAI.ChatCompletionCreateParams) {
    if (tools?.length === 0 || (tool_choice && !tools)) return "tool_choice needs tools, and tools cannot be empty";
    if (stream_options && !stream) return "stream_options needs stream";
    let open: string[] = [];
    for (const message of messages) {
      if (message.role === "tool") {
        if (!open.includes(message.tool_call_id)) return `no call ${message.tool_call_id} precedes its result`;
        open = open.filter((id) => id !== message.tool_call_id);
      } else if (open.length > 0) return `call ${open[0]} has no result`;
      else if (message.role === "assistant") open = message.tool_calls?.map(({ id }) => id) ?? [];
    }
    return undefined;
  },

  "/v1/responses"({ input, previous_response_id }: OpenAI.Responses.ResponseCreateParams, issued) {
    if (previous_response_id && !issued.has(previous_response_id)) return `no response ${previous_response_id}`;
    const calls = new Set<unknown>();
    for (const item of Array.isArray(input) ? input : []) {
      if (item.type === "function_call") calls.add(item.call_id);
      if ((item.type === "item_reference" || item.type === "reasoning") && !issued.has(item.id))
        return `no item ${item.id}`;
      if (item.type === "function_call_output" && !calls.has(item.call_id) && !issued.has(item.call_id)) {
        return `no call ${item.call_id}`;
      }
    }
    return undefined;
  },

  "/v1/messages"({ max_tokens, messages }: Anthropic.MessageCreateParams) {
    if (!max_tokens) return "max_tokens: Field required";
    let open: string[] = [];
    for (const { content } of messages) {
      const blocks = typeof content === "string" ? [{ type: "text", text: content } as const] : content;
      const answered = blocks.slice(0, open.length).map((block) => block.type === "tool_result" && block.tool_use_id);
      if (!open.every((id) => answered.includes(id)))
        return "each tool_use needs a tool_result at the start of the next turn";
      open = blocks.flatMap((block) => (block.type === "tool_use" ? block.id : []));
      for (const block of blocks) {
        if (block.type === "text" && block.text === "") return "text content blocks must be non-empty";
        if (block.type === "thinking" && block.signature !== signatureOf(block.thinking)) return "invalid signature";
      }
    }
    return undefined;
  },
};

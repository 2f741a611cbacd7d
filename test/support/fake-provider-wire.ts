// How each provider spells a turn, typed by its own SDK. Nothing here comes from src/, so it can check what does.
import type Anthropic from "@anthropic-ai/sdk";
import type OpenAI from "openai";

export interface Speech {
  text?: string;
  reasoning?: string;
  toolCalls?: { id?: string; name: string; arguments: string }[];
  /** The token cap ended it. */
  cutOff?: boolean;
}

export interface Spelled {
  body: string;
  frames: string[];
}

/** Every reply reports this. */
export const FAKE_USAGE = { promptTokens: 30, cachedTokens: 10, completionTokens: 7, reasoningTokens: 2 };

const pieces = (text = "") => text.match(/.{1,4}/gsu) ?? [];
const named = (event: { type: string }) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;
const callsOf = ({ toolCalls = [] }: Speech, prefix: string) =>
  toolCalls.map((call, index) => ({ id: `${prefix}n${index}`, ...call }));

export function spellChat(speech: Speech, serial: string, model: string, withUsage: boolean): Spelled {
  const calls = callsOf(speech, `call_${serial}`);
  const head = { id: `chatcmpl-${serial}`, created: 1, model, service_tier: "glacial" as "auto" };
  const finish_reason = speech.cutOff ? "length" : calls.length > 0 ? "tool_calls" : "stop";
  const usage: OpenAI.CompletionUsage = {
    prompt_tokens: 30,
    completion_tokens: 7,
    total_tokens: 37,
    prompt_tokens_details: { cached_tokens: 10 },
    completion_tokens_details: { reasoning_tokens: 2 },
  };
  const message: OpenAI.ChatCompletionMessage = {
    role: "assistant",
    content: speech.text ?? null,
    refusal: null,
    ...(speech.reasoning && { reasoning_content: speech.reasoning }),
    ...(calls.length > 0 && {
      tool_calls: calls.map(({ id, ...called }) => ({ id, type: "function", function: called })),
    }),
  };
  const choices: OpenAI.ChatCompletion.Choice[] = [{ index: 0, message, finish_reason, logprobs: null }];
  const deltas: (OpenAI.ChatCompletionChunk.Choice.Delta & { reasoning_content?: string })[] = [
    { role: "assistant", content: "" },
    ...pieces(speech.reasoning).map((piece) => ({ reasoning_content: piece })),
    ...pieces(speech.text).map((content) => ({ content })),
    ...calls.flatMap(({ id, name, arguments: text }, index) => [
      { tool_calls: [{ index, id, type: "function" as const, function: { name, arguments: "" } }] },
      ...pieces(text).map((piece) => ({ tool_calls: [{ index, function: { arguments: piece } }] })),
    ]),
  ];
  const chunks: Pick<OpenAI.ChatCompletionChunk, "choices" | "usage">[] = [
    ...deltas.map((delta) => ({ choices: [{ index: 0, delta, finish_reason: null }] })),
    { choices: [{ index: 0, delta: {}, finish_reason }] },
    ...(withUsage ? [{ choices: [], usage }] : []),
  ];
  const events = chunks.map((chunk) => JSON.stringify({ ...head, object: "chat.completion.chunk", ...chunk }));
  return {
    body: JSON.stringify({ ...head, object: "chat.completion", choices, usage }),
    frames: [...events, "[DONE]"].map((data) => `data: ${data}\n\n`),
  };
}

type Unnumbered<Event> = Event extends unknown ? Omit<Event, "sequence_number"> : never;

export function spellResponses(speech: Speech, serial: string, model: string): Spelled {
  const output: OpenAI.Responses.ResponseOutputItem[] = [];
  const events: Unnumbered<OpenAI.Responses.ResponseStreamEvent>[] = [];
  function add<Item extends OpenAI.Responses.ResponseOutputItem>(
    item: Item,
    empty: Partial<Item>,
    steps: typeof events,
  ) {
    const output_index = output.push(item) - 1;
    events.push({ type: "response.output_item.added", output_index, item: { ...item, ...empty } }, ...steps);
    events.push({ type: "response.output_item.done", output_index, item });
  }

  if (speech.reasoning) {
    const at = { item_id: `rs_${serial}`, output_index: 0, summary_index: 0 };
    const part = { type: "summary_text", text: speech.reasoning } as const;
    const item: OpenAI.Responses.ResponseReasoningItem = {
      type: "reasoning",
      id: at.item_id,
      summary: [part],
      encrypted_content: `sealed-${serial}`,
    };
    add(item, { summary: [] }, [
      { type: "response.reasoning_summary_part.added", ...at, part: { ...part, text: "" } },
      ...pieces(part.text).map((delta) => ({ type: "response.reasoning_summary_text.delta" as const, ...at, delta })),
      { type: "response.reasoning_summary_text.done", ...at, text: part.text },
      { type: "response.reasoning_summary_part.done", ...at, part },
    ]);
  }
  if (speech.text) {
    const at = { item_id: `msg_${serial}`, output_index: output.length, content_index: 0 };
    const part: OpenAI.Responses.ResponseOutputText = { type: "output_text", text: speech.text, annotations: [] };
    const item: OpenAI.Responses.ResponseOutputMessage = {
      type: "message",
      id: at.item_id,
      role: "assistant",
      status: "completed",
      content: [part],
    };
    add(item, { content: [], status: "in_progress" }, [
      { type: "response.content_part.added", ...at, part: { ...part, text: "" } },
      ...pieces(part.text).map((delta) => ({
        type: "response.output_text.delta" as const,
        ...at,
        delta,
        logprobs: [],
      })),
      { type: "response.output_text.done", ...at, text: part.text, logprobs: [] },
      { type: "response.content_part.done", ...at, part },
    ]);
  }
  for (const { id, ...called } of callsOf(speech, `call_${serial}`)) {
    const at = { item_id: `fc_${serial}n${output.length}`, output_index: output.length };
    const item: OpenAI.Responses.ResponseFunctionToolCall = {
      type: "function_call",
      id: at.item_id,
      call_id: id,
      status: "completed",
      ...called,
    };
    add(item, { arguments: "", status: "in_progress" }, [
      ...pieces(called.arguments).map((delta) => ({
        type: "response.function_call_arguments.delta" as const,
        ...at,
        delta,
      })),
      { type: "response.function_call_arguments.done", ...at, ...called },
    ]);
  }

  const head = { id: `resp_${serial}`, object: "response", created_at: 1, model, error: null, service_tier: "glacial" };
  const usage: OpenAI.Responses.ResponseUsage = {
    input_tokens: 30,
    output_tokens: 7,
    total_tokens: 37,
    input_tokens_details: { cached_tokens: 10, cache_write_tokens: 0 },
    output_tokens_details: { reasoning_tokens: 2 },
  };
  const status = speech.cutOff ? "incomplete" : "completed";
  const incomplete_details = speech.cutOff ? { reason: "max_output_tokens" } : null;
  const response = { ...head, status, incomplete_details, output, usage };
  const all = [
    { type: "response.created", response: { ...head, status: "in_progress", output: [] } },
    ...events,
    { type: `response.${status}`, response },
  ];
  return {
    body: JSON.stringify(response),
    frames: all.map((event, at) => named(Object.assign(event, { sequence_number: at }))),
  };
}

export const signatureOf = (thinking: string) => `signed-${Buffer.from(thinking).toString("base64")}`;

export function spellAnthropic(speech: Speech, serial: string, model: string): Spelled {
  const blocks: { whole: string; empty: Anthropic.ContentBlock; deltas: Anthropic.RawContentBlockDelta[] }[] = [];
  if (speech.reasoning) {
    const signature = signatureOf(speech.reasoning);
    blocks.push({
      whole: JSON.stringify({ type: "thinking", thinking: speech.reasoning, signature }),
      empty: { type: "thinking", thinking: "", signature: "" },
      deltas: [
        ...pieces(speech.reasoning).map((thinking) => ({ type: "thinking_delta" as const, thinking })),
        { type: "signature_delta", signature },
      ],
    });
  }
  if (speech.text) {
    blocks.push({
      whole: JSON.stringify({ type: "text", text: speech.text }),
      empty: { type: "text", text: "", citations: null },
      deltas: pieces(speech.text).map((text) => ({ type: "text_delta", text })),
    });
  }
  for (const { id, name, arguments: text } of callsOf(speech, `toolu_${serial}`)) {
    blocks.push({
      whole: `{"type":"tool_use","id":"${id}","name":"${name}","input":${speech.cutOff ? "{}" : text}}`,
      empty: { type: "tool_use", id, name, input: {}, caller: { type: "direct" } },
      deltas: ["", ...pieces(text)].map((partial_json) => ({ type: "input_json_delta", partial_json })),
    });
  }

  const head = { id: `msg_${serial}`, type: "message", role: "assistant", model, stop_sequence: null };
  const stop_reason: Anthropic.StopReason = speech.cutOff
    ? "max_tokens"
    : speech.toolCalls?.length
      ? "tool_use"
      : "end_turn";
  const read = {
    input_tokens: 15,
    cache_creation_input_tokens: 5,
    cache_read_input_tokens: 10,
    service_tier: "glacial",
  };
  const written: Partial<Anthropic.Usage> = { output_tokens: 7, output_tokens_details: { thinking_tokens: 2 } };
  const events = [
    {
      type: "message_start",
      message: { ...head, content: [], stop_reason: null, usage: { ...read, output_tokens: 1 } },
    },
    { type: "ping" },
    ...blocks.flatMap(({ empty, deltas }, index): Anthropic.RawMessageStreamEvent[] => [
      { type: "content_block_start", index, content_block: empty },
      ...deltas.map((delta) => ({ type: "content_block_delta" as const, index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage: { ...written, input_tokens: null } },
    { type: "message_stop" },
  ];
  const rest = JSON.stringify({ ...head, stop_reason, usage: { ...read, ...written } }).slice(1);
  return { body: `{"content":[${blocks.map(({ whole }) => whole)}],${rest}`, frames: events.map(named) };
}

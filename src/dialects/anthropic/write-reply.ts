import type { Reply, Usage } from "../../trace/exchange.ts";
import type { StreamWriter, WireRequest } from "../dialect.ts";
import { anthropicError } from "../errors.ts";
import { frame } from "../frames.ts";
import { RawJson, stringify } from "../json-text.ts";
import type { Fields } from "../settings.ts";
import { OWN_SIGNATURE, writeBlocks, writeToolUse } from "./blocks.ts";

const STOP_REASONS = { stop: "end_turn", length: "max_tokens", tool_calls: "tool_use", content_filter: "refusal" };

function stopFields({ finishReason, stopString }: Reply): Fields {
  if (finishReason === "stop" && stopString) return { stop_reason: "stop_sequence", stop_sequence: stopString };
  return { stop_reason: STOP_REASONS[finishReason], stop_sequence: null };
}

function writeUsage(usage: Usage | undefined): Fields {
  const { promptTokens = 0, completionTokens = 0, cachedTokens = 0, reasoningTokens } = usage ?? {};
  return {
    input_tokens: promptTokens - cachedTokens,
    cache_read_input_tokens: cachedTokens,
    cache_creation_input_tokens: 0,
    output_tokens: completionTokens,
    output_tokens_details: reasoningTokens ? { thinking_tokens: reasoningTokens } : undefined,
  };
}

function emptyMessage({ id, model }: Pick<Reply, "id" | "model">): Fields {
  return { id, type: "message", role: "assistant", model, content: [], stop_reason: null, stop_sequence: null };
}

export function writeReply(_: WireRequest, reply: Reply): string {
  const content = writeBlocks(reply.message);
  return stringify({ ...emptyMessage(reply), content, ...stopFields(reply), usage: writeUsage(reply.usage) });
}

function event(type: string, fields?: Fields): string {
  return frame(stringify({ type, ...fields }), type);
}

export function streamWriter(_: WireRequest, head: Pick<Reply, "id" | "model">): StreamWriter {
  let index = -1;
  let open: "text" | "thinking" | undefined;

  function start(block: Fields): string {
    return close() + event("content_block_start", { index: ++index, content_block: block });
  }

  function add(delta: Fields): string {
    return event("content_block_delta", { index, delta });
  }

  function stop(): string {
    open = undefined;
    return event("content_block_stop", { index });
  }

  function close(signature: unknown = OWN_SIGNATURE): string {
    if (!open) return "";
    return (open === "thinking" ? add({ type: "signature_delta", signature }) : "") + stop();
  }

  function say(type: "text" | "thinking", text: unknown): string {
    const opening =
      open === type ? "" : start(type === "text" ? { type, text: "" } : { type, thinking: "", signature: "" });
    open = type;
    return opening + add({ type: `${type}_delta`, [type]: text });
  }

  function whole(block: Fields): string {
    const { type, input } = block;
    if (type === "text" || type === "thinking") return say(type, block[type]) + close(block.signature);
    if (!(input instanceof RawJson)) return start(block) + stop();
    return start({ ...block, input: {} }) + add({ type: "input_json_delta", partial_json: input.text }) + stop();
  }

  return {
    start: () => event("message_start", { message: { ...emptyMessage(head), usage: writeUsage(undefined) } }),
    delta(delta) {
      if (delta.type === "toolCall") return whole(writeToolUse(delta.call, "provider"));
      if (delta.type === "logprobs" || delta.text === "") return "";
      return say(delta.type === "text" ? "text" : "thinking", delta.text);
    },
    keepAlive: () => event("ping"),
    end(reply) {
      const rest = index < 0 ? writeBlocks(reply.message).map(whole).join("") : close();
      return (
        rest +
        event("message_delta", { delta: stopFields(reply), usage: writeUsage(reply.usage) }) +
        event("message_stop")
      );
    },
    error: (error) => event("error", anthropicError(error)),
  };
}

import type { FinishReason, Reply, ReplyDelta, Usage } from "../../trace/exchange.ts";
import type { JsonObject } from "../../trace/json.ts";
import { providerError } from "../../trace/provider-error.ts";
import { defined, deltasOf } from "../content.ts";
import type { StreamReader } from "../dialect.ts";
import { isObject, parseObject, RawJson, stringify } from "../json-text.ts";
import { Reader } from "../reader.ts";
import type { Fields } from "../settings.ts";
import { readAssistant } from "./blocks.ts";

const CUT_OFF = new Map<unknown, FinishReason>([
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"],
  ["refusal", "content_filter"],
]);

export function readReply(text: string): Reply {
  const reader = new Reader(text, "reply");
  const { body } = reader;
  if (body.error) throw providerError(text);
  if (!Array.isArray(body.content)) return reader.fail("content", "must be a list");
  const cut = CUT_OFF.get(reader.string(body, "stop_reason"));
  // A call that the cut fell in still has an `input`, with only some of the arguments.
  const last = body.content.at(-1);
  if (cut && isObject(last) && last.type === "tool_use") body.content.pop();
  const message = readAssistant(reader, body);
  return defined({
    id: reader.optionalString(body, "id") ?? "",
    model: reader.optionalString(body, "model") ?? "",
    message,
    finishReason: cut ?? (message.toolCalls ? "tool_calls" : "stop"),
    stopString: reader.optionalString(body, "stop_sequence"),
    usage: reader.within(body, "usage", (usage) => readUsage(reader, usage)),
  });
}

function readUsage(reader: Reader, usage: JsonObject): Usage {
  const count = (key: string): number => reader.number(usage, key) ?? 0;
  const cached = count("cache_read_input_tokens");
  const thinking = reader.within(usage, "output_tokens_details", (details) =>
    reader.number(details, "thinking_tokens"),
  );
  return defined({
    promptTokens: count("input_tokens") + count("cache_creation_input_tokens") + cached,
    completionTokens: count("output_tokens"),
    cachedTokens: cached || undefined,
    reasoningTokens: thinking || undefined,
  });
}

interface Block {
  fields: Fields;
  /** The pieces of `input` so far. */
  json: string;
}

/** Rebuilds the body that the provider would have sent unstreamed, and reads that. */
export function streamReader(): StreamReader {
  const message: Fields = {};
  const usage: Fields = {};
  const blocks = new Map<unknown, Block>();
  let reply: Reply | undefined;

  function note(fields: JsonObject | undefined, counts: unknown): ReplyDelta[] {
    Object.assign(message, fields);
    if (isObject(counts)) for (const key in counts) usage[key] = counts[key] ?? usage[key];
    return [];
  }

  function start(reader: Reader, block: JsonObject): ReplyDelta[] {
    const input = reader.exact(block, "input");
    blocks.set(reader.body.index, { fields: { ...block, input: input && new RawJson(input) }, json: "" });
    return speech(reader, block);
  }

  function add(reader: Reader, delta: JsonObject): ReplyDelta[] {
    const block = blocks.get(reader.body.index) ?? reader.fail(undefined, "is for a block that never started");
    block.json += reader.optionalString(delta, "partial_json") ?? "";
    for (const key of ["text", "thinking", "signature"]) {
      if (delta[key]) block.fields[key] = (block.fields[key] ?? "") + reader.string(delta, key);
    }
    return speech(reader, delta);
  }

  function finish(): ReplyDelta[] {
    // Half an input becomes a string, which `readReply` accepts only in a call that was cut off.
    const content = [...blocks.values()].map(({ fields, json }) =>
      json ? { ...fields, input: parseObject(json) ? new RawJson(json) : json } : fields,
    );
    reply = readReply(stringify({ ...message, content, usage }));
    return deltasOf(reply.message).filter((delta) => delta.type === "toolCall");
  }

  return {
    get begun() {
      return blocks.size > 0;
    },
    get reply() {
      return reply;
    },
    read({ data }) {
      const reader = new Reader(data, "reply");
      const { body } = reader;
      if (body.error) throw providerError(data);
      switch (body.type) {
        case "message_start": {
          const started = reader.object(body, "message");
          return note(started, started?.usage);
        }
        case "content_block_start":
          return reader.within(body, "content_block", (block) => start(reader, block)) ?? [];
        case "content_block_delta":
          return reader.within(body, "delta", (delta) => add(reader, delta)) ?? [];
        case "message_delta":
          return note(reader.object(body, "delta"), body.usage);
        case "message_stop":
          return finish();
        default:
          return [];
      }
    },
  };
}

function speech(reader: Reader, fields: JsonObject): ReplyDelta[] {
  const content = reader.optionalString(fields, "text") ?? "";
  return deltasOf({ role: "assistant", content, reasoning: reader.optionalString(fields, "thinking") });
}

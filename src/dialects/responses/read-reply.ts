import type { Reply, ReplyDelta, TokenLogprob } from "../../trace/exchange.ts";
import type { JsonObject } from "../../trace/json.ts";
import type { Message } from "../../trace/message.ts";
import { providerError } from "../../trace/provider-error.ts";
import { defined, deltasOf, extendTurn } from "../content.ts";
import type { StreamReader } from "../dialect.ts";
import { parseObject } from "../json-text.ts";
import { naturalFinish, readLogprobs, readUsage } from "../openai.ts";
import { Reader } from "../reader.ts";
import { readAssistantItem } from "./items.ts";
import { USAGE_NAMES } from "./write-reply.ts";

export function readReply(text: string): Reply {
  const reader = new Reader(text, "reply");
  return readResponse(reader, reader.body);
}

function readResponse(reader: Reader, response: JsonObject): Reply {
  if (response.error) throw providerError(JSON.stringify({ error: response.error }));
  const status = reader.optionalString(response, "status") ?? "completed";
  if (status !== "completed" && status !== "incomplete") reader.fail("status", `is "${status}"`);
  if (response.output == null) reader.fail("output", "is required");
  const message: Message = { role: "assistant", content: "" };
  let logprobs: TokenLogprob[] = [];
  reader.each(response, "output", (item) => {
    if (status === "incomplete" && item.type === "function_call" && !parseObject(String(item.arguments))) return;
    // Every item is kept, since a later request may name it by its id alone.
    extendTurn(message, { ...readAssistantItem(reader, item), providerState: [item] });
    reader.each(item, "content", (part) => {
      logprobs = logprobs.concat(readLogprobs(reader, part, "logprobs"));
    });
  });
  const filtered = reader.object(response, "incomplete_details")?.reason === "content_filter";
  return defined({
    id: reader.optionalString(response, "id") ?? "",
    model: reader.optionalString(response, "model") ?? "",
    message,
    finishReason: status === "completed" ? naturalFinish(message) : filtered ? "content_filter" : "length",
    usage: readUsage(reader, response, USAGE_NAMES),
    logprobs: logprobs.length > 0 ? logprobs : undefined,
  });
}

/** The reply is the terminal event's object; the deltas only report progress. */
export function streamReader(): StreamReader {
  let begun = false;
  let reply: Reply | undefined;

  return {
    get begun() {
      return begun;
    },
    get reply() {
      return reply;
    },
    read({ data }): ReplyDelta[] {
      const reader = new Reader(data, "reply");
      const { body } = reader;
      if (body.error || body.type === "error") throw providerError(data);
      begun ||= body.output_index !== undefined;
      switch (body.type) {
        case "response.output_text.delta":
        case "response.refusal.delta":
          return [{ type: "text", text: reader.string(body, "delta") }];
        case "response.reasoning_text.delta":
        case "response.reasoning_summary_text.delta":
          return [{ type: "reasoning", text: reader.string(body, "delta") }];
        case "response.reasoning_summary_part.added":
          return body.summary_index ? [{ type: "reasoning", text: "\n\n" }] : [];
        case "response.completed":
        case "response.incomplete":
        case "response.failed": {
          reply =
            reader.within(body, "response", (response) => readResponse(reader, response)) ??
            reader.fail("response", "is required");
          const calls = deltasOf(reply.message).filter((delta) => delta.type === "toolCall");
          return reply.logprobs ? [...calls, { type: "logprobs", logprobs: reply.logprobs }] : calls;
        }
        default:
          return [];
      }
    },
  };
}

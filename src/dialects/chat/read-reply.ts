import { randomUUID } from "node:crypto";
import { CallError } from "../../trace/errors.ts";
import type { Reply, ReplyDelta, TokenLogprob } from "../../trace/exchange.ts";
import type { JsonObject } from "../../trace/json.ts";
import type { Message, ToolCall } from "../../trace/message.ts";
import { providerError } from "../../trace/provider-error.ts";
import { defined, deltasOf, extendTurn } from "../content.ts";
import type { StreamReader } from "../dialect.ts";
import { parseObject } from "../json-text.ts";
import { naturalFinish, readLogprobs, readUsage } from "../openai.ts";
import { Reader } from "../reader.ts";
import { readAssistant, readSpeech } from "./messages.ts";
import { USAGE_NAMES } from "./write-reply.ts";

/** A reply as the provider has told it so far. */
interface Draft extends Pick<Reply, "id" | "model" | "message" | "usage" | "stopString"> {
  finish?: string;
  logprobs: TokenLogprob[];
}

function emptyDraft(): Draft {
  return { id: "", model: "", message: { role: "assistant", content: "" }, logprobs: [] };
}

/** Reads a whole completion or one chunk, leaving the message itself to `readChoice`. Returns the new logprobs. */
function readInto(
  draft: Draft,
  text: string,
  readChoice: (reader: Reader, choice: JsonObject) => void,
): TokenLogprob[] {
  const reader = new Reader(text, "reply");
  const { body } = reader;
  if (body.error || body.object === "error") throw providerError(text);
  draft.id ||= reader.optionalString(body, "id") ?? "";
  draft.model ||= reader.optionalString(body, "model") ?? "";
  draft.usage = readUsage(reader, body, USAGE_NAMES) ?? draft.usage;
  let logprobs: TokenLogprob[] = [];
  reader.each(body, "choices", (choice) => {
    if (choice.error) throw providerError(JSON.stringify(choice.error));
    readChoice(reader, choice);
    draft.finish = reader.optionalString(choice, "finish_reason") || draft.finish;
    // vLLM and SGLang name the stop string, or give the id of the stop token.
    const stop = choice.stop_reason ?? choice.matched_stop;
    if (typeof stop === "string") draft.stopString = stop;
    logprobs = reader.within(choice, "logprobs", (all) => readLogprobs(reader, all, "content")) ?? [];
  });
  for (const logprob of logprobs) draft.logprobs.push(logprob);
  return logprobs;
}

function finish({ finish: said, logprobs, message: told, ...draft }: Draft): Reply {
  if (said === "error" || said === "abort")
    throw new CallError("provider", `The provider ended the reply with "${said}".`);
  const cut = said === "length" || said === "content_filter" ? said : undefined;
  const { toolCalls = [], ...message }: Message = told;
  const whole = toolCalls.filter((call) => !cut || parseObject(call.arguments));
  extendTurn(message, {
    toolCalls: whole.map((call) => ({ ...call, id: call.id || `call_${randomUUID().slice(-12)}` })),
  });
  return defined({
    ...draft,
    message,
    finishReason: cut ?? naturalFinish(message),
    logprobs: logprobs.length > 0 ? logprobs : undefined,
  });
}

export function readReply(text: string): Reply {
  const draft = emptyDraft();
  let found = false;
  readInto(draft, text, (reader, choice) => {
    draft.message =
      reader.within(choice, "message", (message) => readAssistant(reader, message)) ??
      reader.fail("message", "is required");
    found = true;
  });
  if (!found) throw new CallError("provider", "The provider's reply has no choices.");
  return finish(draft);
}

export function streamReader(): StreamReader {
  const draft = emptyDraft();
  const calls: ToolCall[] = [];
  const callsByIndex = new Map<number | undefined, ToolCall>();
  let reply: Reply | undefined;

  function readFragment(reader: Reader, fragment: JsonObject): void {
    // A call to a custom tool reaches only a Chat caller, in the provider's own frames.
    if (fragment.custom) return;
    const index = reader.number(fragment, "index");
    const id = reader.optionalString(fragment, "id") ?? "";
    let call = callsByIndex.get(index);
    // Some servers give every call the same index, or none, and tell them apart by id.
    if (!call || (id && call.id && id !== call.id && (fragment.function as JsonObject | undefined)?.name)) {
      call = { id, name: "", arguments: "" };
      calls.push(call);
      callsByIndex.set(index, call);
    }
    call.id ||= id;
    reader.within(fragment, "function", (called) => {
      call.name ||= reader.optionalString(called, "name") ?? "";
      call.arguments += reader.optionalString(called, "arguments") ?? "";
    });
  }

  return {
    get begun() {
      return Boolean(draft.message.content || draft.message.reasoning || calls.length);
    },
    get reply() {
      return reply;
    },
    read({ data }) {
      if (data.trim() === "[DONE]") {
        if (!draft.finish) throw new CallError("provider", "The provider's stream ended with no finish_reason.");
        extendTurn(draft.message, { toolCalls: calls });
        reply = finish(draft);
        // Fragments of several calls may interleave, so none is known to be whole before now.
        return deltasOf(reply.message).filter((delta) => delta.type === "toolCall");
      }
      const deltas: ReplyDelta[] = [];
      const logprobs = readInto(draft, data, (reader, choice) =>
        reader.within(choice, "delta", (delta) => {
          const speech = readSpeech(reader, delta);
          extendTurn(draft.message, speech);
          deltas.push(...deltasOf(speech));
          reader.each(delta, "tool_calls", (fragment) => readFragment(reader, fragment));
        }),
      );
      if (logprobs.length > 0) deltas.push({ type: "logprobs", logprobs });
      return deltas;
    },
  };
}

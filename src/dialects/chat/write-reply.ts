import type { Reply, ReplyDelta } from "../../trace/exchange.ts";
import { deltasOf } from "../content.ts";
import type { StreamWriter, WireRequest } from "../dialect.ts";
import { openAiError } from "../errors.ts";
import { COMMENT_FRAME, frame } from "../frames.ts";
import { epochSeconds, writeLogprobs, writeUsage } from "../openai.ts";
import type { Fields } from "../settings.ts";
import { writeMessage, writeToolCall } from "./messages.ts";
import { asksForUsage } from "./request.ts";

export const USAGE_NAMES = ["prompt", "completion"] as const;

export function writeReply(_: WireRequest, { id, model, message, finishReason, logprobs, usage }: Reply): string {
  const choice = {
    index: 0,
    // Clients are split between two names for reasoning, so it goes under both.
    message: { ...writeMessage(message), reasoning: message.reasoning, refusal: null },
    logprobs: logprobs ? { content: writeLogprobs(logprobs), refusal: null } : null,
    finish_reason: finishReason,
  };
  return JSON.stringify({
    id,
    object: "chat.completion",
    created: epochSeconds(),
    model,
    choices: [choice],
    usage: writeUsage(usage, USAGE_NAMES),
  });
}

export function streamWriter(wire: WireRequest, { id, model }: Pick<Reply, "id" | "model">): StreamWriter {
  const head = JSON.stringify({ id, object: "chat.completion.chunk", created: epochSeconds(), model }).slice(0, -1);
  let started = false;
  let spoke = false;
  let toolCalls = 0;

  function chunk(delta: Fields, rest?: Fields): string {
    return frame(`${head},"choices":[${JSON.stringify({ index: 0, delta, finish_reason: null, ...rest })}]}`);
  }

  function write(delta: ReplyDelta): string {
    spoke = true;
    switch (delta.type) {
      case "text":
        return chunk({ content: delta.text });
      case "reasoning":
        return chunk({ reasoning_content: delta.text, reasoning: delta.text });
      case "toolCall":
        return chunk({ tool_calls: [{ index: toolCalls++, ...writeToolCall(delta.call) }] });
      case "logprobs":
        return chunk({}, { logprobs: { content: writeLogprobs(delta.logprobs), refusal: null } });
    }
  }

  return {
    start() {
      started = true;
      return chunk({ role: "assistant", content: "" });
    },
    delta: write,
    // Among a provider's chunks, one of ours would give the reply a second id.
    keepAlive: () => (started ? chunk({}) : COMMENT_FRAME),
    end({ message, finishReason, logprobs, usage }) {
      const unsent = spoke ? [] : deltasOf(message).concat(logprobs ? { type: "logprobs", logprobs } : []);
      const frames = [...unsent.map(write), chunk({}, { finish_reason: finishReason })];
      if (usage && asksForUsage(wire)) {
        frames.push(frame(`${head},"choices":[],"usage":${JSON.stringify(writeUsage(usage, USAGE_NAMES))}}`));
      }
      return frames.join("") + frame("[DONE]");
    },
    error: (error) => frame(JSON.stringify({ error: openAiError(error) })),
  };
}

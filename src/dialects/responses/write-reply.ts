import type { FinishReason, Reply } from "../../trace/exchange.ts";
import { deltasOf } from "../content.ts";
import type { StreamWriter, WireRequest } from "../dialect.ts";
import { openAiError } from "../errors.ts";
import { COMMENT_FRAME, frame } from "../frames.ts";
import { epochSeconds, writeUsage } from "../openai.ts";
import type { Fields } from "../settings.ts";
import { providerItems } from "./items.ts";
import { Output } from "./output.ts";
import { namespacesOf } from "./tools.ts";

export const USAGE_NAMES = ["input", "output"] as const;

const INCOMPLETE_REASONS: Partial<Record<FinishReason, string>> = {
  length: "max_output_tokens",
  content_filter: "content_filter",
};

/** A response repeats these fields of its request. The values are their defaults. */
const ECHOED: Fields = {
  instructions: null,
  max_output_tokens: null,
  metadata: {},
  parallel_tool_calls: true,
  previous_response_id: null,
  reasoning: null,
  temperature: null,
  text: { format: { type: "text" } },
  tool_choice: "auto",
  tools: [],
  top_p: null,
};

function emptyResponse({ body }: WireRequest, { id, model }: Pick<Reply, "id" | "model">): Fields {
  const response: Fields = { id, object: "response", created_at: epochSeconds(), model, status: "in_progress" };
  for (const key in ECHOED) response[key] = body[key] ?? ECHOED[key];
  return { ...response, error: null, incomplete_details: null, output: [], usage: null };
}

/** Closes the output, which is first filled from the reply if no deltas came. */
function finalFields(output: Output, { message, finishReason, logprobs, usage }: Reply): Fields {
  const reason = INCOMPLETE_REASONS[finishReason];
  const status = reason ? "incomplete" : "completed";
  if (output.empty) {
    const items = providerItems(message);
    if (items) for (const item of items) output.replay(item);
    else {
      output.setLogprobs(logprobs ?? []);
      for (const delta of deltasOf(message)) output.add(delta);
    }
  }
  output.end(status);
  return {
    status,
    incomplete_details: reason ? { reason } : null,
    output: output.items,
    usage: writeUsage(usage, USAGE_NAMES),
  };
}

export function writeReply(wire: WireRequest, reply: Reply): string {
  return JSON.stringify({
    ...emptyResponse(wire, reply),
    ...finalFields(new Output(reply.id, namespacesOf(wire.body), () => {}), reply),
  });
}

export function streamWriter(wire: WireRequest, head: Pick<Reply, "id" | "model">): StreamWriter {
  const response = emptyResponse(wire, head);
  const frames: string[] = [];
  let sequence = 0;
  const output = new Output(head.id, namespacesOf(wire.body), emit);

  function emit(type: string, fields: Fields): void {
    frames.push(frame(JSON.stringify({ type, sequence_number: sequence++, ...fields }), type));
  }

  function flush(): string {
    return frames.splice(0).join("");
  }

  return {
    start() {
      emit("response.created", { response });
      emit("response.in_progress", { response });
      return flush();
    },
    delta(delta) {
      output.add(delta);
      return flush();
    },
    keepAlive() {
      // Among a provider's events, one of ours would break their numbering.
      if (sequence === 0) return COMMENT_FRAME;
      emit("keepalive", {});
      return flush();
    },
    end(reply) {
      const final = finalFields(output, reply);
      emit(`response.${final.status}`, { response: { ...response, ...final } });
      return flush();
    },
    error(cause) {
      const error = openAiError(cause);
      // The official SDKs throw only for a nested `error`; other clients read the flat fields, or wait for the failure.
      emit("error", { code: error.code, message: error.message, param: error.param, error });
      const code = error.code ?? (cause.status < 500 ? "invalid_prompt" : "server_error");
      emit("response.failed", {
        response: { ...response, status: "failed", output: output.items, error: { code, message: error.message } },
      });
      return flush();
    },
  };
}

// A trace in verifiers' own fields. The per-token arrays are added last, by tokens.ts.
import { isObject, RawJson } from "../../dialects/json-text.ts";
import type { Fields } from "../../dialects/settings.ts";
import type { Usage } from "../../trace/exchange.ts";
import { type ContentPart, type Message, type Tool, textOf } from "../../trace/message.ts";
import { timeSplit } from "../../trace/timing.ts";
import type { Call, Failure, Trace, TraceNode } from "../../trace/trace.ts";
import { whyUntrained } from "../samples.ts";
import { ENDPOINTS, NUMERIC_SETTINGS } from "./schema.ts";

export interface WrittenTrace extends Fields {
  nodes: Fields[];
  calls: Fields[];
  info?: Fields;
}

interface Span {
  start: number;
  end: number;
}

export function writeTrace(trace: Trace): WrittenTrace {
  const { info, nodes, calls } = trace;
  const tools = new Map(nodes.flatMap((node) => node.tools ?? []).map((tool) => [tool.name, tool]));
  const rewards = Object.entries(info.rewards ?? {}).map(([name, { score, weight }]) => [
    name,
    score === null ? null : { score, weight },
  ]);
  // An agent that carried on after a failed call has not failed.
  const error = calls.at(-1)?.error;
  const failure = error?.kind === "context_length" ? undefined : error;
  return {
    version: 1,
    id: info.id,
    task: { type: "Task", data: {}, key: info.task },
    agent: { name: info.agent, trainable: !whyUntrained(info), config: { model: calls[0]?.model || undefined } },
    tools: [...tools.values()].map(writeTool),
    nodes: nodes.map(writeNode),
    calls: calls.map(writeCall),
    rewards: Object.fromEntries(rewards),
    metrics: info.metrics,
    info: {},
    is_completed: info.endedAt !== undefined,
    ok: !failure,
    stop_condition: info.stopReason,
    errors: failure ? [writeFailure(failure)] : [],
    timing: { start: info.startedAt / 1000, agent: agentSpan(trace) },
  };
}

/** In seconds, as are all of verifiers' times. */
export function agentSpan(trace: Trace): Span & Fields {
  const { modelMs, harnessMs } = timeSplit(trace);
  return {
    start: trace.info.startedAt / 1000,
    end: (trace.info.startedAt + modelMs + harnessMs) / 1000,
    model: { duration: modelMs / 1000 },
    harness: { duration: harnessMs / 1000 },
  };
}

function writeNode({ parent, tools, message, sampled, createdAt }: TraceNode): Fields {
  return { parent, tools: tools?.map(writeTool), message: writeMessage(message), sampled, timestamp: createdAt / 1000 };
}

function writeTool({ name, description, parameters, strict }: Tool): Fields {
  return { name, description, parameters: parameters && new RawJson(parameters), strict };
}

function writeMessage(message: Message): Fields {
  const { role, toolCalls, toolCallId = "", name } = message;
  if (role === "assistant") {
    return {
      role,
      content: textOf(message) || undefined,
      reasoning_content: message.reasoning,
      tool_calls: toolCalls?.map((call) => ({ ...call, type: "function" })),
      provider_state: message.providerState?.filter(isObject),
    };
  }
  const content = typeof message.content === "string" ? message.content : message.content.flatMap(writePart);
  return role === "tool" ? { role, tool_call_id: toolCallId, content, name } : { role, content };
}

function writePart(part: ContentPart): Fields[] {
  if (part.type === "image") return [{ type: "image_url", image_url: { url: part.url } }];
  return part.type === "text" ? [part] : [];
}

function writeCall({ node, model, settings, dialect, finishReason, usage, startedAt, endedAt, error }: Call): Fields {
  const sampling = Object.fromEntries(NUMERIC_SETTINGS.map(([ours, theirs]) => [theirs, settings[ours]]));
  return {
    node,
    model: model || undefined,
    sampling: { ...sampling, reasoning_effort: settings.reasoningEffort },
    endpoint: dialect && ENDPOINTS[dialect],
    finish_reason: finishReason === "content_filter" ? undefined : finishReason,
    usage: usage && writeUsage(usage),
    time: { start: startedAt / 1000, end: endedAt / 1000 },
    error: error && writeFailure(error),
  };
}

/** verifiers counts cached tokens apart from the prompt's. */
function writeUsage({ promptTokens, completionTokens, cachedTokens, reasoningTokens, cost }: Usage): Fields {
  return {
    prompt_tokens: promptTokens - (cachedTokens ?? 0),
    completion_tokens: completionTokens,
    cached_input_tokens: cachedTokens,
    reasoning_tokens: reasoningTokens,
    cost,
  };
}

function writeFailure({ kind, message, status }: Failure): Fields {
  return { type: kind === "provider" ? "ProviderError" : kind, message, status_code: status };
}

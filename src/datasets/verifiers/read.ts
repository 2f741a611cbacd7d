// What a trace can take from verifiers' own fields. The per-token arrays are read by tokens.ts.
import { contentOf } from "../../dialects/content.ts";
import type { JsonPath, JsonSource } from "../../dialects/json-text.ts";
import type { DialectName, Settings } from "../../trace/exchange.ts";
import { NO_LOGPROBS, NO_TOKENS } from "../../trace/graph.ts";
import type { ContentPart, Message, Tool } from "../../trace/message.ts";
import type { Call, Trace, TraceInfo, TraceNode } from "../../trace/trace.ts";
import { ENDPOINTS, NUMERIC_SETTINGS, type WireCall, type WireHead, type WireNode, type WireTrace } from "./schema.ts";

/** `path` is where `wire` lies in `source`. */
export function readTrace(wire: WireTrace, head: WireHead, source: JsonSource, path: JsonPath): Trace {
  const info = readInfo(wire, head);
  // Before roots had tools, the trace held one list for all of them.
  const shared = wire.nodes.some(({ tools }) => tools) ? undefined : readTools(wire, source, path);
  const nodes = wire.nodes.map(
    (node, index): TraceNode => ({
      parent: node.parent ?? undefined,
      tools: node.parent == null ? (shared ?? readTools(node, source, [...path, "nodes", index])) : undefined,
      message: readMessage(node.message),
      sampled: node.sampled ?? false,
      tokens: NO_TOKENS,
      logprobs: NO_LOGPROBS,
      createdAt: milliseconds(node.timestamp) ?? info.startedAt,
    }),
  );
  for (const index of abandonedCompactions(wire.nodes)) nodes[index]!.extra = { abandoned: true };
  return { info, nodes, calls: wire.calls.map((call, index) => readCall(call, index, info)) };
}

export function labelsOf({ id, run, task, group }: WireHead): Pick<TraceInfo, "episode" | "run" | "task" | "group"> {
  return {
    episode: id,
    run: run?.id ?? undefined,
    task: task?.key ?? task?.hash ?? undefined,
    group: group?.id ?? undefined,
  };
}

function readInfo({ id, agent, timing, rewards, metrics, stop_condition: stop }: WireTrace, head: WireHead): TraceInfo {
  const scores = Object.entries(rewards ?? {}).map(([name, reward]) => [
    name,
    { score: reward?.score ?? null, weight: reward?.weight ?? 1 },
  ]);
  return {
    id,
    ...labelsOf(head),
    startedAt: milliseconds(timing?.agent?.start) ?? milliseconds(timing?.start) ?? 0,
    endedAt: milliseconds(timing?.agent?.end),
    agent: agent?.name ?? undefined,
    rewards: scores.length > 0 ? Object.fromEntries(scores) : undefined,
    metrics: metrics ?? undefined,
    stopReason: stop && stop !== "agent_completed" ? stop : undefined,
    extra: agent?.trainable === false ? { trainable: false } : undefined,
  };
}

/** verifiers writes 0 for a time that is not set. */
function milliseconds(seconds: number | null | undefined): number | undefined {
  return seconds ? Math.round(seconds * 1000) : undefined;
}

/** Summaries that the agent asked for and did not go on from, which verifiers does not train. */
function abandonedCompactions(nodes: WireNode[]): number[] {
  const links = nodes.map((node) => node.semantic_parents ?? []);
  const resumed = new Set(links.flat().flatMap(({ node, type }) => (type === "compaction" ? [node] : [])));
  return [...nodes.keys()].filter(
    (index) => !resumed.has(index) && links[index]!.some(({ type }) => type === "compaction_attempt"),
  );
}

function readTools({ tools }: Pick<WireNode, "tools">, source: JsonSource, path: JsonPath): Tool[] | undefined {
  if (!tools?.length) return undefined;
  return tools.map(({ name, description, parameters, strict }, index) => ({
    name,
    description: description || undefined,
    parameters: parameters ? source.exact(parameters, [...path, "tools", index, "parameters"]) : undefined,
    strict: strict ?? undefined,
  }));
}

function readMessage(message: WireNode["message"]): Message {
  const { role, content } = message;
  const parts = (Array.isArray(content) ? content : []).map(
    (part): ContentPart => (part.type === "text" ? part : { type: "image", url: part.image_url.url }),
  );
  return {
    role,
    content: typeof content === "string" ? content : contentOf(parts, role),
    reasoning: message.reasoning_content ?? undefined,
    toolCalls: message.tool_calls?.length ? message.tool_calls : undefined,
    toolCallId: message.tool_call_id ?? undefined,
    name: message.name ?? undefined,
    providerState: message.provider_state ?? undefined,
  };
}

function readCall(call: WireCall, index: number, { id, startedAt: traceStart }: TraceInfo): Call {
  const { usage, error, time } = call;
  const startedAt = milliseconds(time?.start) ?? traceStart;
  return {
    id: `${id}-${index}`,
    node: call.node ?? undefined,
    dialect: (Object.keys(ENDPOINTS) as DialectName[]).find((name) => ENDPOINTS[name] === call.endpoint),
    model: call.model ?? "",
    settings: readSettings(call),
    finishReason: call.finish_reason ?? undefined,
    usage: usage
      ? {
          promptTokens: usage.prompt_tokens + (usage.cached_input_tokens ?? 0),
          completionTokens: usage.completion_tokens,
          cachedTokens: usage.cached_input_tokens ?? undefined,
          reasoningTokens: usage.reasoning_tokens ?? undefined,
          cost: usage.cost ?? undefined,
        }
      : undefined,
    startedAt,
    endedAt: milliseconds(time?.end) ?? startedAt,
    // verifiers keeps the node of a call that failed after its reply was committed. Here a call has one or the other.
    error:
      error && call.node == null
        ? { kind: "provider", message: error.message, status: error.status_code ?? 502 }
        : undefined,
  };
}

function readSettings({ sampling }: WireCall): Settings {
  const settings: Settings = {};
  for (const [ours, theirs] of NUMERIC_SETTINGS) {
    if (typeof sampling?.[theirs] === "number") settings[ours] = sampling[theirs];
  }
  if (typeof sampling?.reasoning_effort === "string") settings.reasoningEffort = sampling.reasoning_effort;
  return settings;
}

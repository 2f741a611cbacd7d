// Brings a line that an older verifiers wrote to today's spelling, and takes keys out of its client's headers.
import { parse, stringify } from "lossless-json";
import { isObject } from "../../dialects/json-text.ts";
import type { Json, JsonObject, JsonText } from "../../trace/json.ts";

const SECRET_HEADER = /auth|key|token|secret|cookie/i;

/** Undefined for a line that needs no change, which spares it the slow parser that keeps each number's spelling. */
export function upgraded(text: JsonText, row: JsonObject): JsonText | undefined {
  // The trial changes `row`, which the caller must then parse afresh.
  if (!upgrade(row).changed) return undefined;
  return stringify(upgrade(parse(text) as JsonObject).episode);
}

function upgrade(row: JsonObject): { episode: JsonObject; changed: boolean } {
  const bare = !row.traces;
  const steps = [renumberVersion, renameGeneration, weighRewards, nestConfig, liftCalls, redactHeaders];
  const changes = (bare ? [row] : objectsIn(row.traces)).flatMap((trace) => steps.map((step) => step(trace)));
  return { episode: bare ? episodeAround(row) : row, changed: bare || changes.includes(true) };
}

/** Each line was once a single trace, with no `ok`. */
function episodeAround(trace: JsonObject): JsonObject {
  trace.ok ??= objectsIn(trace.errors).length === 0;
  trace.agent ??= { config: {} };
  const { id, task, ok, run } = trace;
  return { id, task, ok, run: isObject(run) && run.type === "eval" && run.id ? run : undefined, traces: [trace] };
}

function objectsIn(list: Json | undefined): JsonObject[] {
  return Array.isArray(list) ? list.filter(isObject) : [];
}

/** The count began again at 1 with today's spelling, so 0.2.1 wrote a higher number. */
function renumberVersion(trace: JsonObject): boolean {
  if (!isObject(trace.timing) || !trace.timing.generation) return false;
  trace.version = 1;
  return true;
}

function renameGeneration({ timing }: JsonObject): boolean {
  if (!isObject(timing) || !timing.generation || timing.agent) return false;
  [timing.agent, timing.generation] = [timing.generation, undefined];
  return true;
}

/** A reward was a number, with its weight applied. */
function weighRewards({ rewards }: JsonObject): boolean {
  if (!isObject(rewards)) return false;
  const bare = Object.entries(rewards).filter(
    ([, reward]) => typeof reward === "number" || (isObject(reward) && reward.isLosslessNumber),
  );
  for (const [name, score] of bare) rewards[name] = { score, weight: 1 };
  return bare.length > 0;
}

/** `agent` was what its `config` is now. */
function nestConfig(trace: JsonObject): boolean {
  if (!isObject(trace.agent) || trace.agent.config) return false;
  const { name, trainable, runtime, ...config } = trace.agent;
  trace.agent = { name, trainable, runtime, config };
  return true;
}

/** Before there were calls, a sampled node held its usage and finish reason. */
function liftCalls(trace: JsonObject): boolean {
  if (trace.calls) return false;
  trace.calls = objectsIn(trace.nodes).flatMap(({ sampled, usage, finish_reason }, node) =>
    sampled ? [{ node, usage, finish_reason }] : [],
  );
  return true;
}

function redactHeaders({ agent }: JsonObject): boolean {
  const client = isObject(agent) && isObject(agent.config) && agent.config.client;
  const headers = isObject(client) && isObject(client.headers) ? client.headers : {};
  const secrets = Object.keys(headers).filter((name) => SECRET_HEADER.test(name));
  for (const name of secrets) headers[name] = "[redacted]";
  return secrets.length > 0;
}

// A copy of a trace with a user's hook applied to all of its text.
import { parseObject } from "../../dialects/json-text.ts";
import { messageOf, UsageError } from "../../trace/errors.ts";
import { NO_LOGPROBS, NO_TOKENS } from "../../trace/graph.ts";
import type { JsonText } from "../../trace/json.ts";
import type { ContentPart, Message, Role, Tool } from "../../trace/message.ts";
import type { Trace, TraceNode } from "../../trace/trace.ts";

export interface TextPlace {
  /** Tools and variables count as the system's. */
  role: Role;
  field: "content" | "reasoning" | "name" | "arguments" | "tools" | "variables";
  /** For a value in JSON, the nearest key before it. */
  key?: string;
}

/**
 * Returns the text to train on. In JSON it sees each string and number by itself, with no escapes.
 *
 * @example
 * const redact: Redact = (text) => text.replace(/\S+@\S+/g, "[email]");
 */
export type Redact = (text: string, where: TextPlace) => string | Promise<string>;

const JSON_LITERAL = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|-?\d[\d.eE+-]*/g;

/** A changed turn loses its ids, and so does every turn after it, since templates move text forward. */
export async function redactTrace(trace: Trace, hook: Redact): Promise<Trace> {
  const redact = checked(hook, trace.info.id);
  const changed = new Set<number | undefined>();
  const nodes: TraceNode[] = [];
  for (const [index, node] of trace.nodes.entries()) {
    const before = { message: withoutState(node.message), tools: node.tools, variables: node.variables };
    const after = {
      message: await redactMessage(before.message, redact),
      tools: node.tools && (await inTurn(node.tools, (tool) => redactTool(tool, redact))),
      variables: await redactVariables(node.variables, redact),
    };
    if (changed.has(node.parent) || JSON.stringify(before) !== JSON.stringify(after)) changed.add(index);
    const { advantages: _, routing: __, samplingMask: ___, ...textOnly } = node;
    const kept = changed.has(index) ? { ...textOnly, tokens: NO_TOKENS, logprobs: NO_LOGPROBS } : node;
    nodes.push({ ...kept, ...after });
  }
  const calls = await inTurn(trace.calls, async (call) => ({
    ...call,
    variables: await redactVariables(call.variables, redact),
    rewritten: call.rewritten && (await redactMessage(withoutState(call.rewritten), redact)),
  }));
  return { info: trace.info, nodes, calls };
}

function checked(hook: Redact, trace: string): Redact {
  return async (text, where) => {
    try {
      const redacted: unknown = await hook(text, where);
      if (typeof redacted === "string") return redacted;
      throw new Error(`it must return a string, not ${redacted === null ? "null" : typeof redacted}.`);
    } catch (cause) {
      throw new UsageError(`The redaction hook failed on trace ${trace}: ${messageOf(cause)}`, { cause });
    }
  };
}

/** One at a time, so that a hook which numbers its placeholders gives the same result on every run. */
async function inTurn<Item, Result>(items: readonly Item[], map: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  for (const item of items) results.push(await map(item));
  return results;
}

/** A provider's own items may repeat the text, and no hook can read them. */
function withoutState({ providerState: _, ...message }: Message): Message {
  return message;
}

async function redactMessage(message: Message, redact: Redact): Promise<Message> {
  const { role, content, reasoning, name, toolCalls } = message;
  async function redactPart(part: ContentPart): Promise<ContentPart> {
    if (part.type === "text") return { ...part, text: await redact(part.text, { role, field: "content" }) };
    if (part.type === "image") return { ...part, url: await redact(part.url, { role, field: "content" }) };
    const json = await redactJson(JSON.stringify(part.part), { role, field: "content" }, redact);
    return { ...part, part: JSON.parse(json) };
  }
  const copy = { ...message };
  copy.content = await (typeof content === "string"
    ? redact(content, { role, field: "content" })
    : inTurn(content, redactPart));
  if (reasoning) copy.reasoning = await redact(reasoning, { role, field: "reasoning" });
  if (name && role !== "tool") copy.name = await redact(name, { role, field: "name" });
  if (toolCalls) {
    copy.toolCalls = await inTurn(toolCalls, async (call) => ({
      ...call,
      arguments: await redactJson(call.arguments, { role, field: "arguments" }, redact),
    }));
  }
  return copy;
}

async function redactTool(tool: Tool, redact: Redact): Promise<Tool> {
  const where = { role: "system", field: "tools" } as const;
  const copy = { ...tool };
  if (tool.description) copy.description = await redact(tool.description, where);
  if (tool.parameters) copy.parameters = await redactJson(tool.parameters, where, redact);
  return copy;
}

async function redactVariables(variables: TraceNode["variables"], redact: Redact): Promise<TraceNode["variables"]> {
  const where = { role: "system", field: "variables" } as const;
  return variables && JSON.parse(await redactJson(JSON.stringify(variables), where, redact));
}

/** An escape could hide a secret from a pattern, and a replacement could break the JSON, so each literal goes alone. */
async function redactJson(json: JsonText, where: TextPlace, redact: Redact): Promise<JsonText> {
  if (!parseObject(json)) return redact(json, where);
  let redacted = "";
  let read = 0;
  let key: string | undefined;
  for (const { 0: whole, 1: quoted, 2: colon, index } of json.matchAll(JSON_LITERAL)) {
    const literal = quoted ?? whole;
    const text: string = quoted ? JSON.parse(quoted) : literal;
    const replaced = await redact(text, colon ? where : { ...where, key });
    if (colon) key = text;
    redacted += json.slice(read, index) + (replaced === text ? literal : JSON.stringify(replaced));
    read = index + literal.length;
  }
  return redacted + json.slice(read);
}

// Changes a caller's body by a three-way merge: whatever differs between our spelling of the request before and after
// an override is changed, and every other value goes on as the caller wrote it.
import { isDeepStrictEqual } from "node:util";
import type { ChatRequest } from "../trace/exchange.ts";
import type { Json } from "../trace/json.ts";
import type { Tool } from "../trace/message.ts";
import type { WireRequest } from "./dialect.ts";
import { isObject, type JsonPath, RawJson, stringify } from "./json-text.ts";
import type { Fields } from "./settings.ts";

export interface RequestSpelling {
  settings(request: ChatRequest): Fields;
  messages(request: ChatRequest): Fields;
  tools(tools: Tool[]): Fields[];
}

export interface Change {
  before: Fields;
  after: Fields;
}

const PARTS = ["settings", "messages", "tools"] as const;

function spellPart(spelling: RequestSpelling, part: (typeof PARTS)[number], request: ChatRequest): Fields {
  if (part !== "tools") return spelling[part](request);
  // Providers refuse an empty list.
  return request.tools.length > 0 ? { tools: spelling.tools(request.tools) } : {};
}

export function spell(spelling: RequestSpelling, request: ChatRequest): Fields {
  return Object.assign({}, ...PARTS.map((part) => spellPart(spelling, part, request)));
}

/** Spells only what differs, so an untouched history costs nothing. */
export function changeOf(spelling: RequestSpelling, from: ChatRequest, to: ChatRequest): Change {
  const change = { before: {}, after: {} };
  for (const part of PARTS) {
    if (part === "settings" ? from === to : isDeepStrictEqual(from[part], to[part])) continue;
    Object.assign(change.before, spellPart(spelling, part, from));
    Object.assign(change.after, spellPart(spelling, part, to));
  }
  return change;
}

export function changedKeys({ before, after }: Change): string[] {
  return Object.keys({ ...before, ...after }).filter(
    (key) => before[key] !== after[key] && stringify(before[key]) !== stringify(after[key]),
  );
}

export function patch(wire: WireRequest, change: Change): string {
  if (changedKeys(change).length === 0) return wire.text;
  const { source } = wire;

  function merge(before: unknown, after: unknown, written: Json | undefined, path: JsonPath): unknown {
    if (Array.isArray(before) && Array.isArray(after) && Array.isArray(written) && inStep(before, written)) {
      const spelled = before.map(stringify);
      return after.map(stringify).map((item, at) => {
        const index = spelled[at] === item ? at : spelled.indexOf(item);
        return new RawJson(index < 0 ? item : source.at([...path, index]));
      });
    }
    const [from, to] = [before ?? {}, after ?? {}];
    if (!isFields(from) || !isFields(to) || !isObject(written)) return after;
    const merged = new Map<string, unknown>(
      Object.keys(written).map((key) => [key, new RawJson(source.at([...path, key]))]),
    );
    for (const key of changedKeys({ before: from, after: to })) {
      if (to[key] === undefined && !isObject(from[key])) merged.delete(key);
      else merged.set(key, merge(from[key], to[key], written[key], [...path, key]));
    }
    return [...merged.values()].some((value) => value !== undefined) ? Object.fromEntries(merged) : undefined;
  }

  return stringify(merge(change.before, change.after, wire.body, []));
}

function isFields(value: unknown): value is Fields {
  return isObject(value) && !(value instanceof RawJson);
}

/** Whether our list has one item for each of the caller's, in the same order. */
function inStep(ours: unknown[], written: Json[]): boolean {
  const kind = (item: unknown): unknown => (isObject(item) ? (item.role ?? item.type) : item);
  return ours.length === written.length && ours.every((item, at) => kind(item) === kind(written[at]));
}

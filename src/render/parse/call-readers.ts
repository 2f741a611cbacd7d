// Each reader takes the marked text between a call's opening and closing markers. It returns nothing if that is malformed.
import type { JsonText } from "../../trace/json.ts";
import type { Tool } from "../../trace/message.ts";
import { isJsonObject, membersOf, spelledParts, tryParse } from "./json-text.ts";
import { type Marker, unmark } from "./marks.ts";
import { fromPython, typedArguments } from "./typed-arguments.ts";

export interface WrittenCall {
  name: string;
  arguments: JsonText;
  /** The id that the model gave the call, in families whose results quote it. */
  label?: string;
}

export type CallReader = (body: string, mark: Marker, tools: readonly Tool[]) => WrittenCall[] | undefined;

export function oneCall(name: string | undefined, json: string | undefined, label?: string): WrittenCall[] | undefined {
  const call = { name: unmark(name ?? "").trim(), arguments: unmark(json ?? "").trim(), label };
  return /^[^\s<>{}"]+$/.test(call.name) && isJsonObject(call.arguments) ? [call] : undefined;
}

function splitOnce(text: string, separator: string): [string, string | undefined] {
  const at = text.indexOf(separator);
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + separator.length)];
}

function stringIn(json: JsonText | undefined): string | undefined {
  return json?.startsWith('"') ? JSON.parse(json) : undefined;
}

function jsonCall(json: JsonText): WrittenCall[] | undefined {
  if (!json.startsWith("{")) return undefined;
  const members = membersOf(json);
  const written = members.get("arguments") ?? members.get("parameters");
  // Arguments written beside the name would be lost.
  if (written === undefined && members.size > 1) return undefined;
  return oneCall(stringIn(members.get("name")), stringIn(written) ?? written ?? "{}", stringIn(members.get("id")));
}

/** `{"name": N, "arguments": {}}`, or a list of them. */
export function readJson(body: string): WrittenCall[] | undefined {
  const json = unmark(body).trim();
  if (tryParse(json) === undefined) return undefined;
  const calls = (json.startsWith("[") ? spelledParts(json) : [json]).map(jsonCall);
  return calls.length > 0 && calls.every((call) => call !== undefined) ? calls.flat() : undefined;
}

/** With no marker to go by, JSON is a call only if it names one of the tools. */
export function readBareJson(body: string, _mark: Marker, tools: readonly Tool[]): WrittenCall[] | undefined {
  const calls = readJson(`{${body}`);
  return calls?.every(({ name }) => tools.some((tool) => tool.name === name)) ? calls : undefined;
}

export function readDeepSeek(body: string, mark: Marker): WrittenCall[] | undefined {
  return oneCall(...splitOnce(body, mark("<｜tool▁sep｜>")));
}

export function readFencedDeepSeek(body: string, mark: Marker): WrittenCall[] | undefined {
  const [, fenced = ""] = splitOnce(body, mark("<｜tool▁sep｜>"));
  const [name, json] = splitOnce(fenced.trimEnd(), "```json");
  return json?.endsWith("```") ? oneCall(name, json.slice(0, -3)) : undefined;
}

export function readKimi(body: string, mark: Marker): WrittenCall[] | undefined {
  const [id, json] = splitOnce(body, mark("<|tool_call_argument_begin|>"));
  const [, name, label] = /^(?:functions\.)?(.+):(\d+)$/.exec(id.trim()) ?? [];
  return oneCall(name, json, label);
}

function typedCall(name: string, entries: [string, string][], tools: readonly Tool[]): WrittenCall[] | undefined {
  const tool = tools.find((candidate) => candidate.name === name);
  return oneCall(name, typedArguments(entries, tool));
}

export function readXml(body: string, _mark: Marker, tools: readonly Tool[]): WrittenCall[] | undefined {
  const [, name, parameters] = /^<function=([^>]+)>(.*)<\/function>$/s.exec(unmark(body).trim()) ?? [];
  if (name === undefined || parameters === undefined) return undefined;
  // A value may hold `</parameter>` too, so one counts only before another parameter or the end.
  const parts = parameters.trim().split(/<\/parameter>\s*(?=<parameter=|$)/);
  if (parts.pop() !== "") return undefined;
  const entries: [string, string][] = [];
  for (const part of parts) {
    const [, key, value] = /^<parameter=([^>]+)>\n?(.*)$/s.exec(part) ?? [];
    if (key === undefined || value === undefined) return undefined;
    entries.push([key, value.endsWith("\n") ? value.slice(0, -1) : value]);
  }
  return typedCall(name, entries, tools);
}

export function readGlm(body: string, mark: Marker, tools: readonly Tool[]): WrittenCall[] | undefined {
  const [name = "", ...parts] = body.split(mark("<arg_key>"));
  const entries: [string, string][] = [];
  for (const part of parts) {
    const [key, rest = ""] = splitOnce(part, mark("</arg_key>"));
    const [, value] = splitOnce(rest.trimEnd(), mark("<arg_value>"));
    const close = mark("</arg_value>");
    if (!value?.endsWith(close)) return undefined;
    entries.push([unmark(key).trim(), unmark(value.slice(0, -close.length))]);
  }
  return typedCall(name.trim(), entries, tools);
}

/** `call:N{K:<|"|>V<|"|>}` is JSON with bare keys and a token for the quotation mark. */
export function readGemma(body: string, mark: Marker): WrittenCall[] | undefined {
  const [, name, object] = /^\s*call:([^{]+)(\{.*)$/s.exec(body) ?? [];
  const parts = object?.split(mark('<|"|>')).map((part, index) => {
    if (index % 2 === 1) return JSON.stringify(unmark(part));
    return part.replace(/([^{}[\],:]+)(:?)/g, (_, word: string, colon: string) =>
      colon ? `${JSON.stringify(word.trim())}:` : fromPython(word.trim()),
    );
  });
  return oneCall(name, parts?.join(""));
}

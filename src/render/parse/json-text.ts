import type { Json, JsonObject, JsonText } from "../../trace/json.ts";

const STRING_OR_PUNCTUATION = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]/gs;

export function tryParse(text: string): Json | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function childOf(value: Json | undefined, key: string): Json | undefined {
  return typeof value === "object" && value !== null ? (value as JsonObject)[key] : undefined;
}

export function isJsonObject(text: string): boolean {
  return text.startsWith("{") && tryParse(text) !== undefined;
}

/** The items of a valid JSON array, or the keys and values of an object in turn, as they were spelled. */
export function spelledParts(json: JsonText): JsonText[] {
  const children: JsonText[] = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of json.matchAll(STRING_OR_PUNCTUATION)) {
    if (token[0] === '"') continue;
    const opens = token === "{" || token === "[";
    if (depth === 1 && !opens) children.push(json.slice(start, index).trim());
    if (depth === (opens ? 0 : 1)) start = index + 1;
    if (opens) depth++;
    else if (token === "}" || token === "]") depth--;
  }
  return children.filter((child) => child !== "");
}

/** The members of a valid JSON object, with each value as it was spelled. */
export function membersOf(json: JsonText): Map<string, JsonText> {
  const children = spelledParts(json);
  const members = new Map<string, JsonText>();
  for (let index = 0; index < children.length; index += 2)
    members.set(JSON.parse(children[index]!), children[index + 1]!);
  return members;
}

/** Whether unfinished JSON stops inside a string. */
export function endsInString(text: string): boolean {
  return text.replace(/\\./gs, "").split('"').length % 2 === 0;
}

// XML-like calls write `42` for the number and for the string alike. The tool's schema says which was meant.
import type { Json, JsonText } from "../../trace/json.ts";
import type { Tool } from "../../trace/message.ts";
import { childOf, tryParse } from "./json-text.ts";

const PYTHON_WORDS = new Map([
  ["True", "true"],
  ["False", "false"],
  ["None", "null"],
]);

export function fromPython(word: string): string {
  return PYTHON_WORDS.get(word) ?? word;
}

function typeOf(value: Json): string {
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : typeof value;
}

function listAt(schema: Json | undefined, ...keys: string[]): Json[] {
  return keys.flatMap((key) => {
    const value = childOf(schema, key) ?? [];
    return Array.isArray(value) ? value : [value];
  });
}

/** The types that a schema admits; none if it does not say. */
function typesOf(schema: Json | undefined, root: Json | undefined): Json[] {
  // A set visits each part once, however often a schema refers to itself.
  const parts = new Set([schema]);
  for (const part of parts) {
    const reference = childOf(part, "$ref");
    if (typeof reference === "string") parts.add(reference.split("/").slice(1).reduce(childOf, root));
    for (const choice of listAt(part, "anyOf", "oneOf", "allOf")) parts.add(choice);
  }
  return [...parts].flatMap((part) => [
    ...listAt(part, "type").map((type) => (type === "integer" ? "number" : type)),
    ...listAt(part, "enum", "const").map(typeOf),
  ]);
}

function typedValue(text: string, types: Json[]): JsonText {
  const json = fromPython(text.trim());
  const value = tryParse(json);
  const isText = value === undefined || typeof value === "string";
  return isText || (types.includes("string") && !types.includes(typeOf(value))) ? JSON.stringify(text) : json;
}

export function typedArguments(entries: [key: string, text: string][], tool: Tool | undefined): JsonText {
  const schema = tryParse(tool?.parameters ?? "{}");
  const members = entries.map(([key, text]) => {
    const types = typesOf(childOf(childOf(schema, "properties"), key), schema);
    return `${JSON.stringify(key)}: ${typedValue(text, types)}`;
  });
  return `{${members.join(", ")}}`;
}

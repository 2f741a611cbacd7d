// JSON.parse and JSON.stringify do the bulk of the work. This keeps the few values that must stay as they were spelled.
import { randomUUID } from "node:crypto";
import type { Json, JsonObject, JsonText } from "../trace/json.ts";

export type JsonPath = readonly (string | number)[];

const [QUOTE, BACKSLASH, COMMA, COLON, SPACE] = [34, 92, 44, 58, 32];
const [OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = [91, 93, 123, 125];

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Undefined for anything but a whole JSON object. */
export function parseObject(text: string): JsonObject | undefined {
  try {
    const value: Json = JSON.parse(text);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** One spelling for spaces and escapes, whichever client wrote the text. Numbers and key order stay. */
function compact(text: JsonText): JsonText {
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\s+/g, (match) => {
    if (match[0] !== '"') return "";
    return match.includes("\\") ? JSON.stringify(JSON.parse(match)) : match;
  });
}

/** Finds the source of values in text that JSON.parse has accepted. It scans only when asked, and at most twice. */
export class JsonSource {
  readonly #text: string;
  readonly #containerEnds = new Map<number, number>();
  readonly #members = new Map<number, Map<string | number, number>>();

  constructor(text: JsonText) {
    this.#text = text;
  }

  at(path: JsonPath): JsonText {
    let start = this.#nextToken(0);
    for (const step of path) start = this.#membersAt(start).get(step)!;
    return this.#text.slice(start, this.#valueEnd(start));
  }

  /** The compact source of `value`, which was parsed from `path`. */
  exact(value: Json, path: JsonPath): JsonText {
    const plain = JSON.stringify(value);
    // Parsing only harms numbers (one too large becomes null) and the order of integer-like keys.
    if (!/[:,[](-?\d|null)|"\d+":/.test(plain)) return plain;
    const source = this.at(path);
    return source === plain ? plain : compact(source);
  }

  /** Where each value of an object or a list starts. */
  #membersAt(start: number): Map<string | number, number> {
    const known = this.#members.get(start);
    if (known) return known;
    const text = this.#text;
    const members = new Map<string | number, number>();
    const keyed = text.charCodeAt(start) === OPEN_OBJECT;
    for (let at = this.#nextToken(start + 1); !closes(text.charCodeAt(at)); at = this.#nextToken(this.#valueEnd(at))) {
      let key: string | number = members.size;
      if (keyed) {
        const keyEnd = this.#stringEnd(at);
        key = text.slice(at + 1, keyEnd - 1);
        if (key.includes("\\")) key = JSON.parse(`"${key}"`) as string;
        at = this.#nextToken(keyEnd);
      }
      members.set(key, at);
    }
    this.#members.set(start, members);
    return members;
  }

  #nextToken(from: number): number {
    let at = from;
    while (separates(this.#text.charCodeAt(at))) at++;
    return at;
  }

  #valueEnd(start: number): number {
    const text = this.#text;
    const first = text.charCodeAt(start);
    if (first === QUOTE) return this.#stringEnd(start);
    if (opens(first)) return this.#containerEnds.get(start) ?? this.#scanContainer(start);
    let at = start;
    while (!separates(text.charCodeAt(at)) && !closes(text.charCodeAt(at))) at++;
    return at;
  }

  #scanContainer(start: number): number {
    const text = this.#text;
    const open = [start];
    let at = start + 1;
    while (open.length > 0) {
      const code = text.charCodeAt(at);
      if (code === QUOTE) at = this.#stringEnd(at);
      else if (opens(code)) open.push(at++);
      else if (closes(code)) this.#containerEnds.set(open.pop()!, ++at);
      else at++;
    }
    return at;
  }

  #stringEnd(start: number): number {
    const text = this.#text;
    for (let quote = text.indexOf('"', start + 1); ; quote = text.indexOf('"', quote + 1)) {
      let before = quote - 1;
      while (text.charCodeAt(before) === BACKSLASH) before--;
      if ((quote - before) % 2 === 1) return quote + 1;
    }
  }
}

function opens(code: number): boolean {
  return code === OPEN_OBJECT || code === OPEN_LIST;
}

function closes(code: number): boolean {
  return code === CLOSE_OBJECT || code === CLOSE_LIST;
}

function separates(code: number): boolean {
  return code <= SPACE || code === COMMA || code === COLON;
}

/** Never leaves the process, so no user's text can spell it. */
const PLACEHOLDER = randomUUID();
const QUOTED_PLACEHOLDER = new RegExp(`"${PLACEHOLDER}"`, "g");
const pending: JsonText[] = [];

/** JSON text that `stringify` writes as it is. It stands in for JSON.rawJSON, which takes no objects. */
export class RawJson {
  readonly text: JsonText;

  constructor(text: JsonText) {
    this.text = text;
  }

  toJSON(): string {
    pending.push(this.text);
    return PLACEHOLDER;
  }
}

export function stringify(value: unknown): JsonText {
  pending.length = 0;
  const text = JSON.stringify(value);
  if (pending.length === 0) return text;
  const raws = pending.splice(0).reverse();
  return text.replace(QUOTED_PLACEHOLDER, () => raws.pop()!);
}

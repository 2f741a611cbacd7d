import { CallError, messageOf } from "../trace/errors.ts";
import type { Json, JsonObject, JsonText } from "../trace/json.ts";
import { isObject, JsonSource } from "./json-text.ts";

const MAX_DEPTH = 200;

function isDeeperThan(levels: number, value: Json | undefined): boolean {
  if (typeof value !== "object" || value === null) return false;
  if (levels === 0) return true;
  if (Array.isArray(value)) return value.some((item) => isDeeperThan(levels - 1, item));
  for (const key in value) if (isDeeperThan(levels - 1, value[key])) return true;
  return false;
}

export interface Range {
  min?: number;
  max?: number;
  whole?: boolean;
}

/**
 * Walks a parsed body and knows where it is, so that an error can name the field and a value can be had as it was
 * spelled. Nothing is built for a field that is in order, since every call walks the whole history.
 * Each method takes the object at the current place, and a key in it. Null counts as absent.
 */
export class Reader {
  readonly body: JsonObject;
  readonly untranslated: string[] = [];
  readonly source: JsonSource;
  readonly #side: "request" | "reply";
  readonly #path: (string | number)[] = [];

  constructor(text: string, side: "request" | "reply") {
    this.#side = side;
    this.source = new JsonSource(text);
    let body: Json;
    try {
      body = JSON.parse(text);
    } catch (error) {
      // The parser's message quotes the text, and a provider's text could hold its key.
      this.fail(undefined, side === "request" ? `is not JSON: ${messageOf(error)}` : "is not JSON");
    }
    if (!isObject(body)) this.fail(undefined, "must be a JSON object");
    // Writing JSON out again recurses, so it is refused here instead of failing once the model has answered.
    if (isDeeperThan(MAX_DEPTH, body)) this.fail(undefined, `is nested more than ${MAX_DEPTH} levels deep`);
    this.body = body;
  }

  fail(key: string | undefined, problem: string): never {
    const param = this.#name(key) || undefined;
    const message = `${param ?? "The body"} ${problem}.`;
    if (this.#side === "request") throw new CallError("invalid_request", message, { param });
    throw new CallError("provider", `The provider's reply cannot be read. ${message}`);
  }

  /** Notes a field, or the current place, as one that only a relay in this dialect can honour. */
  untranslate(key?: string, why?: string): void {
    this.untranslated.push(why ? `${this.#name(key)} (${why})` : this.#name(key));
  }

  /** Notes every field but the known ones, and those that hold their neutral value. */
  untranslateOthers(parent: JsonObject, known: ReadonlySet<string>, neutral?: JsonObject): void {
    for (const key in parent) {
      if (known.has(key) || parent[key] == null) continue;
      if (JSON.stringify(parent[key]) !== JSON.stringify(neutral?.[key])) this.untranslate(key);
    }
  }

  string(parent: JsonObject, key: string): string {
    const value = parent[key];
    return typeof value === "string" ? value : this.fail(key, value == null ? "is required" : "must be a string");
  }

  optionalString(parent: JsonObject, key: string): string | undefined {
    return parent[key] == null ? undefined : this.string(parent, key);
  }

  /** Takes a lone string as a list of one. */
  strings(parent: JsonObject, key: string): string[] {
    const list = [parent[key] ?? []].flat();
    return list.every((item) => typeof item === "string") ? list : this.fail(key, "must be a list of strings");
  }

  boolean(parent: JsonObject, key: string): boolean | undefined {
    const value = parent[key] ?? undefined;
    return value === undefined || typeof value === "boolean" ? value : this.fail(key, "must be true or false");
  }

  number(parent: JsonObject, key: string, { min, max, whole }: Range = {}): number | undefined {
    const value = parent[key];
    if (value == null) return undefined;
    const fits = whole ? Number.isInteger : Number.isFinite;
    if (typeof value === "number" && fits(value) && value >= (min ?? value) && value <= (max ?? value)) return value;
    const bounds = min === undefined ? "" : max === undefined ? ` of at least ${min}` : ` from ${min} to ${max}`;
    return this.fail(key, `must be a ${whole ? "whole " : ""}number${bounds}`);
  }

  object(parent: JsonObject, key: string): JsonObject | undefined {
    const value = parent[key] ?? undefined;
    return value === undefined || isObject(value) ? value : this.fail(key, "must be an object");
  }

  /** An object as lossless text. */
  exact(parent: JsonObject, key: string): JsonText | undefined {
    const value = this.object(parent, key);
    return value && this.source.exact(value, [...this.#path, key]);
  }

  /** Reads the object at `key`, if there is one. */
  within<Result>(parent: JsonObject, key: string, read: (child: JsonObject) => Result): Result | undefined {
    const child = this.object(parent, key);
    if (!child) return undefined;
    this.#path.push(key);
    const result = read(child);
    this.#path.pop();
    return result;
  }

  /** Visits each object of the list at `key`, if there is one. */
  each(parent: JsonObject, key: string, visit: (item: JsonObject, index: number) => void): void {
    const list = parent[key];
    if (list == null) return;
    if (!Array.isArray(list)) this.fail(key, "must be a list");
    const last = this.#path.push(key, 0) - 1;
    for (let index = 0; index < list.length; index++) {
      this.#path[last] = index;
      const item = list[index];
      if (!isObject(item)) this.fail(undefined, "must be an object");
      visit(item, index);
    }
    this.#path.pop();
    this.#path.pop();
  }

  #name(key: string | undefined): string {
    const steps = key === undefined ? this.#path : [...this.#path, key];
    return steps.map((step, at) => (typeof step === "number" ? `[${step}]` : at > 0 ? `.${step}` : step)).join("");
  }
}

import { MAX_INTEGER_DIGITS, MAX_NESTING } from "./limits.ts";
import { float } from "./python/numbers.ts";
import type { WholeFloat } from "./python/values.ts";

export type ExactJson = null | boolean | number | bigint | string | WholeFloat | ExactJson[] | ExactJsonObject;

export interface ExactJsonObject {
  [key: string]: ExactJson;
}

/** JavaScript moves keys such as "2" to the front. An object that has one lists its keys here, as they were written. */
const KEY_ORDER = Symbol("key order");

const NUMBER = /-?(?:0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?/y;
const STRING_STOP = /[^ !#-[\]-\uffff]/g;
const ESCAPE = /\\(?:["\\/bfnrt]|u[\da-fA-F]{4})/y;
const WORDS = Object.entries({ true: true, false: false, null: null });

/**
 * Reads JSON without losing what a chat template can print. The result is what `JSON.parse` gives, except that a whole
 * float such as `1.0` is an object (`Number(value)` reads it), an integer beyond 2^53 is a bigint, and an object
 * remembers the order of its keys.
 *
 * @example
 * new ChatTemplate("{{ tools | tojson }}").render({ messages: [], tools: parseJson('[{"b": 1.0, "2": 0}]') });
 */
export function parseJson(text: string): ExactJson {
  return new JsonReader(text).readDocument();
}

/** An object's keys: in the order of the JSON text if `parseJson` made it, and then any that were added. */
export function orderedKeys(object: object): string[] {
  const written = (object as { [KEY_ORDER]?: string[] })[KEY_ORDER];
  if (!written) return Object.keys(object);
  return [...new Set([...written, ...Object.keys(object)])].filter((key) => Object.hasOwn(object, key));
}

class JsonReader {
  readonly #text: string;
  #offset: number;

  constructor(text: string) {
    this.#text = text;
    this.#offset = text.startsWith("\ufeff") ? 1 : 0;
  }

  readDocument(): ExactJson {
    const value = this.#readValue(0);
    return this.#peek() === undefined ? value : this.#unexpected("the end");
  }

  #readValue(depth: number): ExactJson {
    const first = this.#peek();
    if (first === '"') return this.#readString();
    if (first === "{" || first === "[") {
      if (depth === MAX_NESTING) this.#fail(`it nests more than ${MAX_NESTING} deep`);
      this.#offset++;
      return first === "{" ? this.#readObject(depth + 1) : this.#readArray(depth + 1);
    }
    for (const [word, value] of WORDS) {
      if (!this.#text.startsWith(word, this.#offset)) continue;
      this.#offset += word.length;
      return value;
    }
    return this.#readNumber();
  }

  #readArray(depth: number): ExactJson[] {
    const items: ExactJson[] = [];
    if (this.#accept("]")) return items;
    do items.push(this.#readValue(depth));
    while (this.#accept(","));
    return this.#accept("]") ? items : this.#unexpected("',' or ']'");
  }

  #readObject(depth: number): ExactJsonObject {
    const object: ExactJsonObject & { [KEY_ORDER]?: string[] } = {};
    if (this.#accept("}")) return object;
    let order: string[] | undefined;
    do {
      const key = this.#peek() === '"' ? this.#readString() : this.#unexpected("a key in double quotes");
      if (!this.#accept(":")) this.#unexpected("':'");
      const value = this.#readValue(depth);
      if (key >= "0" && key < ":") order ??= Object.keys(object);
      order?.push(key);
      if (key !== "__proto__") object[key] = value;
      else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
    } while (this.#accept(","));
    if (order) object[KEY_ORDER] = order;
    return this.#accept("}") ? object : this.#unexpected("',' or '}'");
  }

  #readString(): string {
    const text = this.#text;
    const start = this.#offset++;
    let hasEscapes = false;
    for (;;) {
      STRING_STOP.lastIndex = this.#offset;
      this.#offset = STRING_STOP.test(text) ? STRING_STOP.lastIndex - 1 : text.length;
      if (text[this.#offset] === '"') break;
      ESCAPE.lastIndex = this.#offset;
      if (!ESCAPE.test(text)) this.#unexpected("a closing quote or a valid escape");
      this.#offset = ESCAPE.lastIndex;
      hasEscapes = true;
    }
    const end = ++this.#offset;
    return hasEscapes ? JSON.parse(text.slice(start, end)) : text.slice(start + 1, end - 1);
  }

  #readNumber(): ExactJson {
    NUMBER.lastIndex = this.#offset;
    const [spelling, fraction, exponent] = NUMBER.exec(this.#text) ?? this.#unexpected("a value");
    const isFloat = fraction !== undefined || exponent !== undefined;
    if (!isFloat && spelling.length > MAX_INTEGER_DIGITS)
      this.#fail(`an integer has over ${MAX_INTEGER_DIGITS} digits`);
    this.#offset += spelling.length;
    const value = Number(spelling);
    if (isFloat) return float(value);
    return Number.isSafeInteger(value) ? value + 0 : BigInt(spelling);
  }

  /** The next character that is not whitespace. */
  #peek(): string | undefined {
    for (; ; this.#offset++) {
      const character = this.#text[this.#offset];
      if (character !== " " && character !== "\n" && character !== "\r" && character !== "\t") return character;
    }
  }

  #accept(character: string): boolean {
    if (this.#peek() !== character) return false;
    this.#offset++;
    return true;
  }

  #unexpected(wanted: string): never {
    const found = this.#text[this.#offset];
    return this.#fail(`expected ${wanted}, found ${found === undefined ? "the end" : JSON.stringify(found)}`);
  }

  #fail(problem: string): never {
    const lines = this.#text.slice(0, this.#offset).split("\n");
    throw new SyntaxError(`Invalid JSON at line ${lines.length}, column ${lines.at(-1)!.length + 1}: ${problem}`);
  }
}

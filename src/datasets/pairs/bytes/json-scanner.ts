// Walks one JSON value in UTF-8. It checks all of it, and builds only what the caller asks for.
import { BACKSLASH, bytesBefore, codeUnitAt, ESCAPED, type JsonBytes, JsonString, LETTER_U } from "./json-string.ts";

const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

/** Python writes `NaN` and `Infinity`, and the fields that hold them are not ours to refuse. */
const NUMBER = /^(-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|NaN|-?Infinity)$/;
const IN_WORD = Uint8Array.from({ length: 256 }, (_, byte) => Number(/[\w.+-]/.test(String.fromCharCode(byte))));
const WORDS = [true, false, null].map((value) => ({ value, spelling: Buffer.from(String(value)) }));

/** The keys of an object that a caller wants. */
export type Keys<Name extends string> = readonly { name: Name; spelling: Buffer }[];

export function keysOf<const Name extends string>(...names: Name[]): Keys<Name> {
  return names.map((name) => ({ name, spelling: Buffer.from(name) }));
}

export class JsonScanner {
  readonly #bytes: Buffer;
  readonly #source: JsonBytes;
  #at = 0;

  constructor(source: JsonBytes) {
    this.#bytes = source.bytes;
    this.#source = source;
  }

  /** What comes next. A word is a number, a boolean or null. */
  peek(): "string" | "object" | "array" | "word" | "end" {
    const byte = this.#next();
    if (byte === QUOTE) return "string";
    if (byte === OPEN_OBJECT) return "object";
    if (byte === OPEN_ARRAY) return "array";
    return byte < 0 ? "end" : "word";
  }

  /** `read` takes the value of each key among `keys`. The others are skipped. */
  object<Name extends string>(keys: Keys<Name>, read: (name: Name) => void): void {
    this.#expect(OPEN_OBJECT);
    if (this.#take(CLOSE_OBJECT)) return;
    do {
      const name = this.#key(keys);
      this.#expect(COLON);
      if (name === undefined) this.#skip();
      else read(name);
    } while (this.#take(COMMA));
    this.#expect(CLOSE_OBJECT);
  }

  /** `read` takes each item. */
  array(read: () => void): void {
    this.#expect(OPEN_ARRAY);
    if (this.#take(CLOSE_ARRAY)) return;
    do read();
    while (this.#take(COMMA));
    this.#expect(CLOSE_ARRAY);
  }

  /** What it has in common with the start of `like` is not checked again. If that is all of it, it is `like`. */
  string(like?: JsonString): JsonString {
    this.#expect(QUOTE);
    const start = this.#at - 1;
    this.#at = start + (like?.sharedWith(this.#source, start) ?? 1);
    if (this.#at - start === like?.length) return like;
    this.#passString();
    return new JsonString(this.#source, start, this.#at);
  }

  word(): number | boolean | null {
    this.#next();
    const start = this.#at;
    let end = start;
    while (end < this.#bytes.length && IN_WORD[this.#bytes[end]!]) end++;
    for (const { value, spelling } of WORDS) {
      if (!this.#spells(spelling, start, end)) continue;
      this.#at = end;
      return value;
    }
    const text = this.#bytes.toString("latin1", start, end);
    if (!NUMBER.test(text)) this.#fail(start);
    this.#at = end;
    return Number(text);
  }

  end(): void {
    if (this.#next() >= 0) throw new Error("more follows the object. Give one a line, and end lines with LF or CRLF.");
  }

  #skip(): void {
    const kind = this.peek();
    if (kind === "string") this.string();
    else if (kind === "object") this.object([], () => {});
    else if (kind === "array") this.array(() => this.#skip());
    else this.word();
  }

  #key<Name extends string>(keys: Keys<Name>): Name | undefined {
    this.#expect(QUOTE);
    const start = this.#at;
    if (this.#passString()) {
      const text = JSON.parse(this.#bytes.toString("utf8", start - 1, this.#at));
      return keys.find(({ name }) => name === text)?.name;
    }
    for (const { name, spelling } of keys) if (this.#spells(spelling, start, this.#at - 1)) return name;
    return undefined;
  }

  #spells(spelling: Buffer, start: number, end: number): boolean {
    if (spelling.length !== end - start) return false;
    for (let at = start; at < end; at++) if (this.#bytes[at] !== spelling[at - start]) return false;
    return true;
  }

  /** Goes past the closing quote, and tells whether there was an escape on the way. */
  #passString(): boolean {
    const { bytes, view } = this.#source;
    const end = bytes.length;
    let at = this.#at;
    let escaped = false;
    for (;;) {
      // Four bytes at a time, up to the next control character, quote or backslash: each borrows in one subtraction.
      while (at + 4 <= end) {
        const word = view.getInt32(at, true);
        const borrows = (word - 0x20202020) | ((word ^ 0x22222222) - 0x01010101) | ((word ^ 0x5c5c5c5c) - 0x01010101);
        const found = borrows & ~word & 0x80808080;
        if (found !== 0) {
          at += bytesBefore(found);
          break;
        }
        at += 4;
      }
      if (at >= end) this.#fail(end);
      const byte = bytes[at]!;
      if (byte === QUOTE) break;
      if (byte === BACKSLASH) {
        escaped = true;
        if (ESCAPED[bytes[at + 1] ?? 0]) at += 2;
        else if (bytes[at + 1] === LETTER_U && codeUnitAt(bytes, at + 2) >= 0) at += 6;
        else this.#fail(at);
      } else if (byte >= 0x20) at++;
      else this.#fail(at);
    }
    this.#at = at + 1;
    return escaped;
  }

  /** The next byte that is not white space, or -1. */
  #next(): number {
    for (; this.#at < this.#bytes.length; this.#at++) {
      const byte = this.#bytes[this.#at]!;
      if (byte !== 0x20 && byte !== 0x09 && byte !== 0x0a && byte !== 0x0d) return byte;
    }
    return -1;
  }

  #take(byte: number): boolean {
    const isNext = this.#next() === byte;
    if (isNext) this.#at++;
    return isNext;
  }

  #expect(byte: number): void {
    if (!this.#take(byte)) this.#fail(this.#at);
  }

  #fail(at: number): never {
    if (at >= this.#bytes.length) throw new Error("the JSON is cut short. Each line must hold one whole object.");
    const excerpt = JSON.stringify(this.#bytes.toString("utf8", at, at + 30));
    throw new Error(`the JSON is not valid at byte ${at + 1}, where it reads ${excerpt}.`);
  }
}

/** Jinja's tokens, with `trim_blocks` and `lstrip_blocks` on, as transformers has them. */
import { TemplateError } from "../errors.ts";
import { float, readInteger } from "../python/numbers.ts";
import { hexEscape } from "../python/print.ts";
import { SPACES, strip } from "../python/strings.ts";
import { plain } from "../python/text.ts";
import type { Bare } from "../python/values.ts";

export interface Token {
  /** A symbol is an operator or a tag's delimiter. */
  kind: "data" | "symbol" | "name" | "string" | "number" | "end";
  text: string;
  /** Of a string or a number. */
  value?: Bare;
  line: number;
}

const SPACE = `[${SPACES}]`;
const DIGITS = "\\d+(?:_\\d+)*";
const TAG_START = /\{([{%#])([-+]?)/g;
const RAW_START = new RegExp(`${SPACE}*raw${SPACE}*(?:-%\\}${SPACE}*|%\\})`, "y");
const RAW_END = new RegExp(`\\{%([-+]?)${SPACE}*endraw${SPACE}*${closing("%")}`, "g");
const COMMENT_END = new RegExp(closing("#"), "g");
const BLOCK_END = new RegExp(closing("%"), "y");
const OUTPUT_END = new RegExp(`-\\}\\}${SPACE}*|\\}\\}`, "y");
const REST = /.*/sy;
const WHITESPACE = new RegExp(`${SPACE}+`, "y");
const FLOAT = new RegExp(`(?<!\\.)${DIGITS}(?:(?:\\.${DIGITS})?e[-+]?${DIGITS}|\\.${DIGITS})`, "iy");
const INTEGER = /0b(?:_?[01])+|0o(?:_?[0-7])+|0x(?:_?[\da-f])+|[1-9](?:_?\d)*|0(?:_?0)*/iy;
const NAME = /[\p{XID_Start}_]\p{XID_Continue}*/uy;
const STRING = /'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*"/sy;
const OPERATOR = /\/\/|\*\*|[=!<>]=|[-+/*%~[\](){}<>=.:|,;]/y;
const ESCAPE = /\\(?:([0-7]{1,3})|(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8})|(.))/gsu;
const SHORT_ESCAPES = new Map(
  Array.from("\n\\'\"abfnrtv", (key, index) => [key, ["", ..."\\'\"\x07\b\f\n\r\t\v"][index]!]),
);

/** `-` takes all the whitespace that follows, `+` takes none, and a plain end takes one line break. */
function closing(mark: string): string {
  return `(?:\\+${mark}\\}|-${mark}\\}${SPACE}*|${mark}\\}\\n?)`;
}

export function tokenize(source: string): Token[] {
  return new Lexer(source.replace(/\r\n?/g, "\n").replace(/\n$/, "")).readAll();
}

class Lexer {
  readonly #source: string;
  readonly #tokens: Token[] = [];
  #offset = 0;
  #line = 1;

  constructor(source: string) {
    this.#source = source;
  }

  readAll(): Token[] {
    for (let tag = this.#find(TAG_START); tag; tag = this.#find(TAG_START)) {
      this.#readDataBefore(tag, tag[2]!, tag[1] !== "{");
      if (tag[1] === "{") this.#readTag("{{", OUTPUT_END, "}}");
      else if (tag[1] === "#") this.#skip(this.#find(COMMENT_END) ?? this.#fail("the comment has no end"));
      else if (this.#take(RAW_START)) {
        const end = this.#find(RAW_END) ?? this.#fail("the raw block has no end");
        this.#readDataBefore(end, end[1]!, true);
      } else this.#readTag("{%", BLOCK_END, "%}");
    }
    const rest = this.#take(REST);
    if (rest) this.#push("data", rest);
    this.#push("end", "the end of the template");
    return this.#tokens;
  }

  #readDataBefore(tag: RegExpExecArray, sign: string, isBlock: boolean): void {
    let data = this.#source.slice(this.#offset, tag.index);
    if (sign === "-") data = plain(strip(data, "right"));
    else if (sign === "" && isBlock) {
      const lineStart = data.lastIndexOf("\n") + 1;
      const startsLine = lineStart > 0 || this.#offset === 0 || this.#source[this.#offset - 1] === "\n";
      if (startsLine && strip(data.slice(lineStart), "left") === "") data = data.slice(0, lineStart);
    }
    if (data !== "") this.#push("data", data);
    this.#skip(tag);
  }

  #readTag(open: string, end: RegExp, close: string): void {
    this.#push("symbol", open);
    // Inside brackets, `}}` closes two dicts and not the tag.
    let depth = 0;
    while (depth > 0 || !this.#take(end)) {
      if (this.#take(WHITESPACE)) continue;
      const { kind, text } = this.#readToken();
      if (kind === "symbol" && "([{".includes(text)) depth++;
      if (kind === "symbol" && ")]}".includes(text) && --depth < 0) this.#fail(`unexpected '${text}'`);
    }
    this.#push("symbol", close);
  }

  #readToken(): Token {
    let text = this.#take(FLOAT);
    if (text) return this.#push("number", text, float(Number(text.replaceAll("_", ""))));
    text = this.#take(INTEGER);
    if (text) return this.#push("number", text, readInteger(text, 0) ?? this.#fail("the integer is too long"));
    text = this.#take(NAME);
    if (text) return this.#push("name", text);
    text = this.#take(STRING);
    if (text) return this.#push("string", text, this.#unescape(text.slice(1, -1)));
    text = this.#take(OPERATOR);
    if (text) return this.#push("symbol", text);
    const character = this.#source[this.#offset];
    return this.#fail(character ? `unexpected character ${JSON.stringify(character)}` : "the tag has no end");
  }

  #unescape(body: string): string {
    return body.replace(ESCAPE, (whole, octal?: string, hex?: string, other = "") => {
      if (octal) return String.fromCodePoint(Number.parseInt(octal, 8));
      const code = hex ? Number.parseInt(hex.slice(1), 16) : 0;
      if (code > 0x10ffff || /[xuUN]/.test(other)) this.#fail(`unsupported escape ${whole} in a string`);
      if (hex) return String.fromCodePoint(code);
      // Jinja spells other characters in ASCII before it reads escapes, so that the backslash escapes their own.
      return SHORT_ESCAPES.get(other) ?? (other > "\x7f" ? hexEscape(other) : whole);
    });
  }

  #find(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#offset;
    return pattern.exec(this.#source);
  }

  #take(pattern: RegExp): string | undefined {
    const match = this.#find(pattern);
    if (match) this.#skip(match);
    return match?.[0];
  }

  #skip(match: RegExpExecArray): void {
    for (const end = match.index + match[0].length; this.#offset < end; this.#offset++) {
      if (this.#source[this.#offset] === "\n") this.#line++;
    }
  }

  #push(kind: Token["kind"], text: string, value?: Bare): Token {
    const token = { kind, text, value, line: this.#line };
    this.#tokens.push(token);
    return token;
  }

  #fail(message: string): never {
    throw new TemplateError(message, this.#line);
  }
}

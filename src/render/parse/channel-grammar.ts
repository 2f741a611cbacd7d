import { oneCall } from "./call-readers.ts";
import type { Grammar, GrammarContext } from "./grammar.ts";
import { MarkerReader, unmark } from "./marks.ts";

const RECIPIENT = /\bto=(?:functions\.)?([^\s<]+)/;

/** gpt-oss's replies: a series of `HEADER<|message|>BODY<|end|>`, whose headers name a channel and maybe a recipient. */
export class ChannelGrammar implements Grammar {
  readonly #context: GrammarContext;
  readonly #reader = new MarkerReader();
  #state: "header" | "thought" | "text" | "call" = "header";
  #header = "";
  #body = "";

  constructor(context: GrammarContext) {
    this.#context = context;
  }

  get thinking(): boolean {
    return this.#state === "thought";
  }

  read(piece: string): void {
    this.#reader.add(piece);
    for (;;) {
      const inHeader = this.#state === "header";
      const { text, marker } = this.#reader.next([this.#context.mark(inHeader ? "<|message|>" : "<|end|>")]);
      this.#take(text);
      if (marker === undefined) return;
      if (inHeader) this.#openBody();
      else this.#closeBody(true);
    }
  }

  end(stopped: boolean): void {
    this.#take(this.#reader.rest());
    const header = unmark(this.#header);
    if (this.#state !== "header") this.#closeBody(stopped);
    else if (RECIPIENT.test(header)) this.#context.reply.keepAsText(header, "unfinished_tool_call");
    // A model that skips the header altogether has still said something.
    else if (!/<\|(?:start|channel)\|>/.test(header)) this.#context.reply.text(header);
  }

  #take(text: string): void {
    if (this.#state === "header") this.#header += text;
    else if (this.#state === "call") this.#body += text;
    else if (this.#state === "thought") this.#context.reply.reasoning(text);
    else this.#context.reply.text(text);
  }

  #openBody(): void {
    const header = unmark(this.#header);
    if (this.#context.tools.length > 0 && RECIPIENT.test(header)) this.#state = "call";
    else this.#state = header.includes("<|channel|>analysis") ? "thought" : "text";
  }

  #closeBody(whole: boolean): void {
    const { reply } = this.#context;
    if (this.#state === "call") {
      const calls = whole && oneCall(RECIPIENT.exec(unmark(this.#header))?.[1], this.#body);
      const written = `${this.#header}<|message|>${this.#body}`;
      if (calls) reply.addCalls(calls);
      else reply.keepAsText(written, whole ? "malformed_tool_call" : "unfinished_tool_call");
    }
    this.#state = "header";
    this.#header = "";
    this.#body = "";
  }
}

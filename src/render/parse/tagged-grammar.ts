import type { TaggedFormat, ThoughtTags } from "./formats.ts";
import type { Grammar, GrammarContext } from "./grammar.ts";
import { endsInString } from "./json-text.ts";
import { MARK, MarkerReader } from "./marks.ts";

/** `start` lasts until the first visible text: only there can a thought or a bare call begin. */
type State = "start" | "thought" | "text" | "call";

/** Replies in which thoughts and calls stand between tags. */
export class TaggedGrammar implements Grammar {
  readonly #context: GrammarContext;
  readonly #format: TaggedFormat;
  readonly #reader = new MarkerReader();
  readonly #markers: Record<State, string[]>;
  readonly #openThought: string | undefined;
  readonly #openCall: string;
  #state: State = "start";
  #body = "";
  /** The start of a call's body, up to the last closing tag that was inside a string. */
  #quoting = "";

  constructor(context: GrammarContext, format: TaggedFormat, thoughts: ThoughtTags | undefined) {
    const { mark, tools } = context;
    this.#context = context;
    this.#format = format;
    this.#openThought = thoughts && mark(thoughts.open);
    this.#openCall = mark(format.open);
    const calls = tools.length === 0 ? [] : [format.open, ...(format.wrappers ?? [])].map(mark);
    this.#markers = {
      start: thoughts ? [mark(thoughts.open), ...calls] : calls,
      thought: thoughts ? [mark(thoughts.close)] : [],
      text: format.bare ? [] : calls,
      call: format.close === undefined ? [] : [mark(format.close)],
    };
  }

  get thinking(): boolean {
    return this.#state === "thought";
  }

  read(piece: string): void {
    this.#reader.add(piece);
    for (;;) {
      const { text, marker } = this.#reader.next(this.#markers[this.#state]);
      this.#take(text);
      if (marker === undefined) return;
      // The text before the marker may have ended the state in which it counted.
      if (this.#markers[this.#state].includes(marker)) this.#pass(marker);
      else this.#take(marker);
    }
  }

  end(stopped: boolean): void {
    this.#take(this.#reader.rest());
    if (this.#state !== "call") return;
    if (stopped && this.#format.close === undefined) this.#closeCall("");
    else this.#reject("", stopped ? "malformed_tool_call" : "unfinished_tool_call");
  }

  #take(text: string): void {
    if (this.#state === "call") this.#body += text;
    else if (this.#state === "thought") this.#context.reply.reasoning(text);
    else {
      if (this.#state === "start" && text.trim() !== "") this.#state = "text";
      this.#context.reply.text(text);
    }
  }

  #pass(marker: string): void {
    if (this.#state === "call") this.#closeCall(marker);
    else if (this.#state === "thought") this.#state = "start";
    else if (marker === this.#openCall) this.#state = "call";
    else if (marker === this.#openThought) {
      this.#context.reply.markerPassed();
      this.#state = "thought";
    }
  }

  #closeCall(marker: string): void {
    const { reply, mark, tools } = this.#context;
    // A closing tag that is no token may be part of an argument.
    const json = this.#quoting === "" ? this.#body : `{"${this.#body}`;
    if (marker !== "" && !marker.startsWith(MARK) && /^\s*[{[]/.test(json) && endsInString(json)) {
      this.#quoting += this.#body + marker;
    } else {
      const calls = this.#format.read(this.#quoting + this.#body, mark, tools);
      if (calls) reply.addCalls(calls);
      else this.#reject(marker, "malformed_tool_call");
      this.#state = "text";
      this.#quoting = "";
    }
    this.#body = "";
  }

  #reject(marker: string, flag: "malformed_tool_call" | "unfinished_tool_call"): void {
    const text = this.#openCall + this.#quoting + this.#body + marker;
    if (this.#format.bare && !/^\s*"name"/.test(this.#body)) this.#context.reply.text(text);
    else this.#context.reply.keepAsText(text, flag);
  }
}

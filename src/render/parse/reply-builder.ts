import type { ReplyDelta } from "../../trace/exchange.ts";
import type { Message, ToolCall } from "../../trace/message.ts";
import { newCallId } from "./call-ids.ts";
import type { WrittenCall } from "./call-readers.ts";
import { MarkerReader, unmark } from "./marks.ts";

/** Text whose trailing white space waits for more text, since it may turn out to be the padding before a marker. */
class PaddedText {
  text = "";
  padding = "";

  /** Returns what became part of the text. */
  add(piece: string): string {
    const kept = piece.trimEnd();
    const added = kept === "" ? "" : this.padding + kept;
    this.padding = (kept === "" ? this.padding : "") + piece.slice(kept.length);
    this.text += added;
    return added;
  }
}

/** Collects the parts of a reply, as deltas and as a message. Stop strings apply to its visible text. */
export class ReplyBuilder {
  stopString: string | undefined;
  readonly calls: ToolCall[] = [];
  readonly flags: string[] = [];
  readonly #stopStrings: readonly string[];
  readonly #beforeStop = new MarkerReader();
  readonly #content = new PaddedText();
  readonly #reasoning = new PaddedText();
  #deltas: ReplyDelta[] = [];
  #afterMarker = false;

  constructor(stopStrings: readonly string[]) {
    this.#stopStrings = stopStrings.filter((stop) => stop !== "");
  }

  text(marked: string): void {
    const text = this.#afterMarker ? unmark(marked).trimStart() : unmark(marked);
    if (text === "" || this.stopString !== undefined) return;
    this.#afterMarker = false;
    this.#beforeStop.add(text);
    const next = this.#beforeStop.next(this.#stopStrings);
    this.stopString = next.marker;
    this.#emit("text", this.#content.add(next.text));
  }

  reasoning(marked: string): void {
    if (this.stopString !== undefined) return;
    const text = this.#reasoning.text === "" ? unmark(marked).trimStart() : unmark(marked);
    this.#emit("reasoning", this.#reasoning.add(text));
  }

  /** A thought or a call has ended: the white space around it is no part of the text. */
  markerPassed(): void {
    if (this.stopString !== undefined) return;
    this.#emit("text", this.#content.add(this.#beforeStop.rest()));
    if (this.#content.text === "") this.#content.padding = "";
    this.#afterMarker = true;
  }

  addCalls(calls: WrittenCall[]): void {
    if (this.stopString !== undefined) return;
    this.markerPassed();
    for (const written of calls) {
      const call = { id: newCallId(written.label), name: written.name, arguments: written.arguments };
      this.calls.push(call);
      this.#deltas.push({ type: "toolCall", call });
    }
  }

  keepAsText(marked: string, flag: "malformed_tool_call" | "unfinished_tool_call"): void {
    if (this.stopString === undefined && !this.flags.includes(flag)) this.flags.push(flag);
    this.text(marked);
  }

  takeDeltas(): ReplyDelta[] {
    const deltas = this.#deltas;
    this.#deltas = [];
    return deltas;
  }

  finish(): Message {
    const held = this.stopString === undefined ? this.#beforeStop.rest() : "";
    const tail = this.#afterMarker ? "" : this.#content.padding + held;
    this.#emit("text", tail);
    const message: Message = { role: "assistant", content: this.#content.text + tail };
    if (this.#reasoning.text !== "") message.reasoning = this.#reasoning.text;
    if (this.calls.length > 0) message.toolCalls = this.calls;
    return message;
  }

  #emit(type: "text" | "reasoning", text: string): void {
    if (text !== "") this.#deltas.push({ type, text });
  }
}

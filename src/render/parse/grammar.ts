import type { Tool } from "../../trace/message.ts";
import type { Marker } from "./marks.ts";
import type { ReplyBuilder } from "./reply-builder.ts";

/** Sorts a completion's marked text into the parts of a reply. */
export interface Grammar {
  readonly thinking: boolean;
  read(text: string): void;
  /** `stopped` is false where the completion was cut off before a stop token. */
  end(stopped: boolean): void;
}

export interface GrammarContext {
  reply: ReplyBuilder;
  mark: Marker;
  /** With none, nothing is read as a call. */
  tools: readonly Tool[];
}

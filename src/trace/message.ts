import type { Json, JsonObject, JsonText } from "./json.ts";

export type Role = "system" | "user" | "assistant" | "tool";

export type ContentPart =
  | { type: "text"; text: string }
  | { type: "image"; url: string }
  /** Audio, files and whatever else a dialect adds, as it came. */
  | { type: "other"; part: JsonObject };

export interface ToolCall {
  id: string;
  name: string;
  arguments: JsonText;
}

/** One turn of a conversation, whatever dialect it came in. */
export interface Message {
  role: Role;
  /** A lone text part is always a string, and no content is `""`, so that equal turns look equal. */
  content: string | ContentPart[];
  reasoning?: string;
  toolCalls?: ToolCall[];
  toolCallId?: string;
  /** The tool's name on a tool result, or the speaker's on other turns. */
  name?: string;
  /** Opaque items that a provider wants back with the turn, such as signed thinking blocks. */
  providerState?: Json[];
}

export interface Tool {
  name: string;
  description?: string;
  /** A JSON Schema. */
  parameters?: JsonText;
  strict?: boolean;
}

/** The text of a message, with its parts on separate lines. */
export function textOf({ content }: Message): string {
  if (typeof content === "string") return content;
  return content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}

/** The ids that a provider gave to the parts of its reply. */
export function itemIdsOf({ providerState = [] }: Message): string[] {
  return providerState.flatMap((item) =>
    typeof item === "object" && item !== null && "id" in item && typeof item.id === "string" ? [item.id] : [],
  );
}

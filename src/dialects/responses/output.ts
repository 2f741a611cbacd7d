import type { ReplyDelta, TokenLogprob } from "../../trace/exchange.ts";
import type { JsonObject } from "../../trace/json.ts";
import type { ToolCall } from "../../trace/message.ts";
import { writeLogprobs } from "../openai.ts";
import type { Fields } from "../settings.ts";
import { type ItemType, ownItemId, readStoredItems } from "./items.ts";
import { type Namespaces, writeCall } from "./tools.ts";

type Spoken = "reasoning" | "message";

/** Reasoning goes out as a summary, which is where clients look for it. */
const SPELLINGS = {
  reasoning: {
    list: "summary",
    part: "summary_text",
    partEvent: "reasoning_summary_part",
    textEvent: "reasoning_summary_text",
  },
  message: { list: "content", part: "output_text", partEvent: "content_part", textEvent: "output_text" },
};

/** Builds a response's items from deltas, and announces each step as an event. One item is open at a time. */
export class Output {
  readonly items: Fields[] = [];
  readonly #replyId: string;
  readonly #namespaces: Namespaces;
  readonly #emit: (type: string, fields: Fields) => void;
  readonly #counts = { reasoning: 0, message: 0, function_call: 0 };
  #open: { type: Spoken; id: unknown; text: string } | undefined;
  /** They may come before their text, and belong to the next message to close. */
  #logprobs: TokenLogprob[] = [];
  #announcedLogprobs = 0;

  constructor(replyId: string, namespaces: Namespaces, emit: (type: string, fields: Fields) => void) {
    this.#replyId = replyId;
    this.#namespaces = namespaces;
    this.#emit = emit;
  }

  get empty(): boolean {
    return this.items.length === 0 && !this.#open;
  }

  setLogprobs(logprobs: TokenLogprob[]): void {
    this.#logprobs = [...logprobs];
  }

  add(delta: ReplyDelta): void {
    if (delta.type === "toolCall") this.#call(delta.call, this.#nextId("function_call"));
    else if (delta.type === "logprobs") for (const logprob of delta.logprobs) this.#logprobs.push(logprob);
    else if (delta.text !== "") this.#say(delta.type === "text" ? "message" : "reasoning", delta.text);
  }

  /** One of a provider's finished items. */
  replay(item: JsonObject): void {
    const { content, reasoning, toolCalls } = readStoredItems([item]);
    if (toolCalls) this.#call(toolCalls[0]!, item.id, item);
    else if (item.type === "reasoning" || (item.type === "message" && typeof content === "string")) {
      this.#say(item.type, reasoning ?? String(content), item.id);
      this.#close("completed", item);
    } else {
      this.#announce(item);
      this.#finish(item);
    }
  }

  /** Clients expect a message even of a reply that says nothing. */
  end(status: string): void {
    if (this.empty) this.#say("message", "");
    this.#close(status);
  }

  #say(type: Spoken, text: string, id?: unknown): void {
    const { partEvent, textEvent } = SPELLINGS[type];
    if (this.#open?.type !== type) {
      this.#close("completed");
      this.#open = { type, id: id ?? this.#nextId(type), text: "" };
      this.#announce(this.#openItem("in_progress", []));
      this.#emit(`response.${partEvent}.added`, { ...this.#place(), part: this.#part([]) });
    }
    this.#open.text += text;
    const logprobs = type === "message" ? writeLogprobs(this.#logprobs.slice(this.#announcedLogprobs)) : undefined;
    this.#announcedLogprobs += logprobs?.length ?? 0;
    this.#emit(`response.${textEvent}.delta`, { ...this.#place(), delta: text, logprobs });
  }

  #close(status: string, providerItem?: Fields): void {
    if (!this.#open) return;
    const { type, text } = this.#open;
    const logprobs = type === "message" ? writeLogprobs(this.#logprobs.splice(0)) : undefined;
    if (logprobs) this.#announcedLogprobs = 0;
    const part = this.#part(logprobs);
    this.#emit(`response.${SPELLINGS[type].textEvent}.done`, { ...this.#place(), text, logprobs });
    this.#emit(`response.${SPELLINGS[type].partEvent}.done`, { ...this.#place(), part });
    this.#finish(providerItem ?? this.#openItem(status, [part]));
    this.#open = undefined;
  }

  #call(
    call: ToolCall,
    id: unknown,
    item: Fields = { id, ...writeCall(call, this.#namespaces), status: "completed" },
  ): void {
    this.#close("completed");
    const place = { item_id: id, output_index: this.items.length };
    this.#announce({ ...item, arguments: "", status: "in_progress" });
    this.#emit("response.function_call_arguments.delta", { ...place, delta: call.arguments });
    this.#emit("response.function_call_arguments.done", { ...place, name: item.name, arguments: call.arguments });
    this.#finish(item);
  }

  #announce(item: Fields): void {
    this.#emit("response.output_item.added", { output_index: this.items.length, item });
  }

  #finish(item: Fields): void {
    this.#emit("response.output_item.done", { output_index: this.items.length, item });
    this.items.push(item);
  }

  #nextId(type: ItemType): string {
    return ownItemId(this.#replyId, type, this.#counts[type]++);
  }

  #openItem(status: string, parts: Fields[]): Fields {
    const { type, id } = this.#open!;
    return { id, type, ...(type === "message" && { role: "assistant", status }), [SPELLINGS[type].list]: parts };
  }

  #part(logprobs: Fields[] | undefined): Fields {
    const { type, text } = this.#open!;
    return { type: SPELLINGS[type].part, text, ...(type === "message" && { annotations: [], logprobs }) };
  }

  #place(): Fields {
    const { type, id } = this.#open!;
    return { item_id: id, output_index: this.items.length, [`${SPELLINGS[type].list}_index`]: 0 };
  }
}

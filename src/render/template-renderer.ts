import { CallError } from "../trace/errors.ts";
import { joinTokens } from "../trace/graph.ts";
import type { JsonObject } from "../trace/json.ts";
import { continuationOf, forgetsHistory, resumeAt } from "./bridge.ts";
import type { ModelFiles } from "./model-files.ts";
import { type ReplySyntax, TokenParser } from "./parse/completion-parser.ts";
import { markControls } from "./parse/marks.ts";
import { PromptWriter } from "./prompt-writer.ts";
import {
  type Bridge,
  type CompletionParser,
  type Conversation,
  forcesCall,
  type Rendered,
  type Renderer,
} from "./renderer.ts";
import { writeReply } from "./reply-writer.ts";
import type { Markup, Tokenizer } from "./tokenizer/tokenizer.ts";
import { checkRenderable } from "./turns.ts";

const NEAREST_EFFORT: Record<string, string | undefined> = {
  minimal: "low",
  low: "low",
  medium: "medium",
  high: "high",
  xhigh: "high",
  max: "high",
};

function omission({ messages }: Conversation, index: number): CallError {
  const param = `messages[${index}]`;
  const problem = `The model's chat template would leave out ${param}, a ${messages[index]?.role} message.`;
  return new CallError("invalid_request", problem, { param });
}

/** The renderer of one chat template. */
export class TemplateRenderer implements Renderer {
  readonly tokenizer: Tokenizer;
  readonly stopTokens: readonly number[];
  readonly #writer: PromptWriter;
  readonly #syntax: ReplySyntax;
  readonly #shorten: boolean;

  constructor(source: string, files: ModelFiles, tokenizer: Tokenizer) {
    this.tokenizer = tokenizer;
    this.#writer = new PromptWriter(source, files, tokenizer.controls);
    this.#shorten = forgetsHistory(this.#writer);
    const { habits, tokens } = this.#writer;
    this.stopTokens = [...tokens.stops];
    this.#syntax = {
      format: habits.format,
      thoughts: habits.thoughts,
      mark: (spelling) => markControls(spelling, tokenizer.controls),
      stopTokens: tokens.stops,
      detokenizer: tokenizer.detokenizer,
    };
  }

  async encodeText(text: string): Promise<Uint32Array> {
    return (await this.tokenizer.encodeMarkup({ text, controls: [], ends: [] })).tokens;
  }

  variablesForEffort(effort: string): JsonObject | undefined {
    const known = this.#writer.template.variables;
    const thinks = effort !== "none";
    const toggle = ["enable_thinking", "thinking"].find((name) => known.has(name));
    const level = known.has("reasoning_effort") ? NEAREST_EFFORT[effort] : undefined;
    if (toggle || level) return { ...(toggle && { [toggle]: thinks }), ...(level && { reasoning_effort: level }) };
    if (known.has("reasoning_effort")) return undefined;
    return thinks === this.#writer.habits.opensThought ? {} : undefined;
  }

  async render(conversation: Conversation): Promise<Rendered> {
    this.#check(conversation, 0);
    const prompt = this.#writer.write(conversation);
    if (prompt.omitted !== undefined) throw omission(conversation, prompt.omitted);
    return this.tokenizer.encodeMarkup(this.#withOpening(prompt, conversation));
  }

  async bridge(conversation: Conversation, after: { index: number; tokens: Uint32Array }): Promise<Bridge> {
    const last = after.tokens.at(-1);
    if (conversation.messages[after.index]?.role !== "assistant" || last === undefined) {
      return { kind: "declined", reason: "the turn to continue from is not an assistant's turn with tokens" };
    }
    this.#check(conversation, after.index + 1);
    const continuation = continuationOf(this.#writer, conversation, after.index, this.#shorten);
    if (continuation.omitted !== undefined) throw omission(conversation, after.index + 1 + continuation.omitted);
    const from = resumeAt(this.#writer, continuation, last);
    if (from === undefined) {
      const reason = `the reply ended with ${this.tokenizer.decode([last])}, but another role spoke next`;
      return { kind: "declined", reason };
    }
    const markup = this.#withOpening(continuation, conversation);
    return { kind: "bridged", ...(await this.tokenizer.encodeMarkup(markup, from)) };
  }

  async completion(conversation: Conversation, index: number, generationPrompt: Uint32Array): Promise<Uint32Array> {
    const { tokenizer } = this;
    const reply = conversation.messages[index]!;
    checkRenderable(reply, index, this.#writer.habits);
    const prompt = tokenizer.decode(generationPrompt);
    const { lead, whole, stop } = writeReply(this.#writer, tokenizer.controls, conversation, reply, prompt);
    const { tokens: before } = await tokenizer.encodeMarkup(lead);
    const { tokens: joined } = await tokenizer.encodeMarkup(whole);
    // A sampler cannot merge the reply's first characters into the prompt's last token.
    const merged = before.some((token, at) => token !== joined[at]);
    const own = merged ? (await tokenizer.encodeMarkup(whole, lead.text.length)).tokens : joined.slice(before.length);
    return stop === undefined ? own : joinTokens([own, Uint32Array.of(stop)]);
  }

  parser(conversation: Conversation, generationPrompt: Uint32Array, stopStrings: readonly string[]): CompletionParser {
    const { thoughts, mark } = this.#syntax;
    const prompt = thoughts ? this.tokenizer.decode(generationPrompt) : "";
    const inThought = thoughts && prompt.trimEnd().endsWith(thoughts.open);
    // GLM begins a new line after a thought that the prompt has closed, and that is no part of its text.
    const emptyThought = thoughts && prompt.endsWith(thoughts.close) ? thoughts.open + thoughts.close : "";
    const begun = inThought ? thoughts.open : (this.#opening(conversation) ?? emptyThought);
    const tools = conversation.toolChoice === "none" ? [] : conversation.tools;
    return new TokenParser(this.#syntax, { tools, stopStrings, begun: mark(begun) });
  }

  #check({ messages }: Conversation, from: number): void {
    if (messages.length === 0) throw new CallError("invalid_request", "There are no messages.", { param: "messages" });
    for (let index = from; index < messages.length; index++) {
      checkRenderable(messages[index]!, index, this.#writer.habits);
    }
  }

  /** How the reply must begin where it is not free to reason first: with a forced call, or with text under a schema. */
  #opening({ toolChoice, tools, constrained }: Conversation): string | undefined {
    const { format } = this.#syntax;
    if (!forcesCall(toolChoice)) return constrained ? (format.startAnswer ?? "") : undefined;
    const choices = toolChoice === "required" ? tools : tools.filter(({ name }) => name === toolChoice.name);
    const name = choices[0]?.name;
    if (name === undefined || this.tokenizer.controls.find(name).length > 0) {
      const wanted = toolChoice === "required" ? "a tool call" : `a call to ${toolChoice.name}`;
      const problem = `tool_choice demands ${wanted}, but the request has no such tool that can be called.`;
      throw new CallError("invalid_request", problem, { param: "tool_choice" });
    }
    const [beforeName, afterName] = format.start;
    return choices.length === 1 ? beforeName + name + afterName : beforeName;
  }

  #withOpening(prompt: Markup, conversation: Conversation): Markup {
    const opening = this.#opening(conversation);
    if (opening === undefined) return prompt;
    const { text, controls, ends } = prompt;
    const { thoughts } = this.#syntax;
    const inThought = thoughts && text.slice(ends.at(-1)).trimEnd().endsWith(thoughts.open);
    const closeThought = inThought ? (text.endsWith("\n") ? `\n${thoughts.close}\n\n` : thoughts.close) : "";
    const added = this.tokenizer.controls
      .find(closeThought + opening)
      .map(({ token, start, end }) => ({ token, start: start + text.length, end: end + text.length }));
    return { text: text + closeThought + opening, controls: [...controls, ...added], ends };
  }
}

import type { ReplyDelta } from "../../trace/exchange.ts";
import type { Tool } from "../../trace/message.ts";
import type { CompletionParser, ParsedCompletion } from "../renderer.ts";
import type { Detokenizer } from "../tokenizer/detokenizer.ts";
import { ChannelGrammar } from "./channel-grammar.ts";
import type { CallFormat, ThoughtTags } from "./formats.ts";
import type { Grammar, GrammarContext } from "./grammar.ts";
import { MARK, type Marker } from "./marks.ts";
import { ReplyBuilder } from "./reply-builder.ts";
import { TaggedGrammar } from "./tagged-grammar.ts";

/** How one model writes its replies. */
export interface ReplySyntax {
  format: CallFormat;
  thoughts: ThoughtTags | undefined;
  mark: Marker;
  stopTokens: ReadonlySet<number>;
  detokenizer: Detokenizer;
}

interface ParserOptions {
  tools: readonly Tool[];
  stopStrings: readonly string[];
  /** The part of the reply that the generation prompt has already written, marked. */
  begun: string;
}

export function grammarFor(context: GrammarContext, format: CallFormat, thoughts?: ThoughtTags): Grammar {
  return format.kind === "channels" ? new ChannelGrammar(context) : new TaggedGrammar(context, format, thoughts);
}

export class TokenParser implements CompletionParser {
  readonly onlyText: boolean;
  readonly #syntax: ReplySyntax;
  readonly #reply: ReplyBuilder;
  readonly #grammar: Grammar;
  readonly #spell: (id: number) => string;
  #dropSpace: boolean;
  #reasoningTokens = 0;
  #ended = false;

  constructor(syntax: ReplySyntax, { tools, stopStrings, begun }: ParserOptions) {
    this.#syntax = syntax;
    this.onlyText = tools.length === 0 && !syntax.thoughts && syntax.format.kind === "tagged";
    this.#reply = new ReplyBuilder(stopStrings);
    this.#grammar = grammarFor({ reply: this.#reply, mark: syntax.mark, tools }, syntax.format, syntax.thoughts);
    this.#spell = syntax.detokenizer.stream();
    this.#dropSpace = syntax.detokenizer.addsSpace && begun === "";
    this.#grammar.read(begun);
  }

  get stopString(): string | undefined {
    return this.#reply.stopString;
  }

  get toolCalls(): number {
    return this.#reply.calls.length;
  }

  push(token: number): ReplyDelta[] {
    if (this.#syntax.stopTokens.has(token)) this.#end(true);
    else if (!this.#ended) {
      const wasThinking = this.#grammar.thinking;
      this.#grammar.read(this.#marked(token));
      if (wasThinking || this.#grammar.thinking) this.#reasoningTokens++;
    }
    return this.#reply.takeDeltas();
  }

  finish(): ParsedCompletion {
    this.#end(false);
    const message = this.#reply.finish();
    const deltas = this.#reply.takeDeltas();
    return { deltas, message, reasoningTokens: this.#reasoningTokens, flags: this.#reply.flags };
  }

  #marked(token: number): string {
    const text = this.#spell(token);
    const dropSpace = this.#dropSpace && text.startsWith(" ");
    this.#dropSpace = false;
    if (this.#syntax.detokenizer.isControl(token)) return text.replace(/^\uFFFD*/, `$&${MARK}`);
    return dropSpace ? text.slice(1) : text;
  }

  #end(stopped: boolean): void {
    if (!this.#ended) this.#grammar.end(stopped);
    this.#ended = true;
  }
}

import { CallError } from "../trace/errors.ts";
import { type Message, textOf } from "../trace/message.ts";
import { markupTest, type TurnTokens, turnEnds } from "./attribution.ts";
import { spansWithBlanks } from "./blank-turns.ts";
import { exampleCall } from "./built-in-tools.ts";
import { hasCallText, type SpannedText, withCallTexts } from "./call-text.ts";
import { type Habits, habitsOf } from "./habits.ts";
import type { ModelFiles } from "./model-files.ts";
import type { Conversation } from "./renderer.ts";
import { ChatTemplate, type Span, TemplateError } from "./template/chat-template.ts";
import { templateMessages, templateTool } from "./template-input.ts";
import type { ControlTokens } from "./tokenizer/control-tokens.ts";
import type { Markup } from "./tokenizer/tokenizer.ts";
import { type Turn, turnsOf } from "./turns.ts";

export interface Prompt extends Markup {
  /** The first message whose text the template left out, if any. */
  omitted: number | undefined;
}

function turnTokensOf(habits: Habits, files: ModelFiles, controls: ControlTokens): TurnTokens {
  function idsOf(spellings: (string | undefined)[] = []): number[] {
    return spellings.flatMap((spelling) => controls.idOf(spelling ?? "") ?? []);
  }
  const lastClose = controls.find(habits.endings.assistant ?? "")[0]?.token;
  const afterAnswer = controls.find(habits.afterAnswer)[0]?.token.id;
  const ownStops = idsOf([files.specialTokens.eos_token, lastClose?.content, ...(habits.format.stops ?? [])]);
  const handovers = new Set(idsOf(habits.format.handovers));
  const stops = new Set([...ownStops, ...files.eosIds, ...handovers]);
  const closers = new Set(stops);
  if (afterAnswer !== undefined) {
    // Where the template closes no answer, a stop that follows one belongs to the next turn.
    if (lastClose) closers.add(afterAnswer);
    else if (stops.has(afterAnswer)) handovers.add(afterAnswer);
  }
  for (const id of handovers) closers.delete(id);
  return { stops, handovers, closers };
}

function firstOmitted(turns: readonly Turn[], spans: readonly Span[], from: number): number | undefined {
  const shown = new Set(spans.map(({ source }) => source));
  let index = 0;
  for (const [position, { message, covers }] of turns.entries()) {
    const matters = index >= from && message.role !== "assistant";
    if (matters && !shown.has(position) && textOf(message).trim() !== "") return index;
    index += covers;
  }
  return undefined;
}

/** One end for each of the caller's messages. Of several that were joined, the last owns the tokens. */
function messageEnds(turns: readonly Turn[], ends: readonly number[]): number[] {
  const spread: number[] = [];
  for (const [index, { covers }] of turns.entries()) {
    for (let left = covers; left > 0; left--) spread.push(left === 1 ? ends[index]! : (spread.at(-1) ?? 0));
  }
  return spread;
}

/** Writes conversations in one template, as text with its control tokens and message ends located. */
export class PromptWriter {
  readonly habits: Habits;
  readonly tokens: TurnTokens;
  readonly template: ChatTemplate;
  readonly #specialTokens: Record<string, string>;
  readonly #controls: ControlTokens;

  constructor(source: string, files: ModelFiles, controls: ControlTokens) {
    this.template = new ChatTemplate(source);
    this.#specialTokens = files.specialTokens;
    this.#controls = controls;
    this.habits = habitsOf(this.template, files.specialTokens);
    this.tokens = turnTokensOf(this.habits, files, controls);
  }

  /** Only the messages from `from` on must be shown. */
  write(conversation: Conversation, from = 0): Prompt {
    this.#checkVariables(conversation);
    const prompt = this.#write(conversation, this.habits, from);
    // Mistral's template shows the system prompt only when a user speaks last.
    const lostSystem = prompt.omitted === 0 && conversation.messages[0]?.role === "system";
    return lostSystem ? this.#write(conversation, { ...this.habits, firstSystem: false }, from) : prompt;
  }

  /** Without a generation prompt, as a template writes a conversation for training. */
  writeEnded(conversation: Conversation): Prompt {
    return this.#write(conversation, this.habits, 0, false);
  }

  #write(conversation: Conversation, habits: Habits, from: number, prompts = true): Prompt {
    const turns = turnsOf(conversation.messages, conversation.tools, habits);
    const { text, spans } = this.#renderTurns(conversation, turns, prompts);
    const isMarkup = markupTest(spans, turns);
    // The example in our own instructions is the one part of a system turn that may hold control tokens.
    const example = conversation.tools.length > 0 && !habits.listsTools ? exampleCall(habits.format) : undefined;
    const exampleAt = example === undefined ? -1 : text.indexOf(example);
    const exampleEnd = exampleAt < 0 ? -1 : exampleAt + example!.length;
    const controls = this.#controls.find(text, (at) => isMarkup(at) || (at.start >= exampleAt && at.end <= exampleEnd));
    const placed = spansWithBlanks({ text, spans }, turns, (filled) =>
      this.#renderTurns(conversation, filled, prompts),
    );
    const ends = turnEnds({ text, spans: placed, controls }, turns, habits, this.tokens);
    return { text, controls, ends: messageEnds(turns, ends), omitted: firstOmitted(turns, spans, from) };
  }

  #renderTurns(conversation: Conversation, turns: readonly Turn[], prompts: boolean): SpannedText {
    const messages = turns.map(({ message }) => message);
    if (this.habits.showsCallText || !messages.some(hasCallText)) return this.#render(conversation, messages, prompts);
    const silent = messages.map((message) => (hasCallText(message) ? { ...message, content: "" } : message));
    return withCallTexts(this.#render(conversation, silent, prompts), messages, this.habits.format);
  }

  #render({ tools, variables, now }: Conversation, messages: readonly Message[], prompts: boolean): SpannedText {
    const { habits } = this;
    const listed = habits.listsTools && tools.length > 0;
    try {
      return this.template.renderSpans({
        ...this.#specialTokens,
        ...variables,
        messages: templateMessages(messages, habits),
        tools: listed ? tools.map((tool) => templateTool(tool, habits.fullTools)) : habits.noTools,
        add_generation_prompt: prompts,
        continue_final_message: false,
        now,
      });
    } catch (cause) {
      if (!(cause instanceof TemplateError)) throw cause;
      const problem = `The model's chat template refuses this conversation: ${cause.message}`;
      throw new CallError("invalid_request", problem, { param: "messages", cause });
    }
  }

  /** A template prints a variable as its own text, so one that spells a control token would forge it. */
  #checkVariables({ variables }: Conversation): void {
    for (const [name, value] of Object.entries(variables)) {
      const [control] = this.#controls.find(JSON.stringify(value ?? null));
      if (!control) continue;
      const problem = `The template variable ${name} spells the control token ${control.token.content}.`;
      throw new CallError("invalid_request", problem, { param: "chat_template_kwargs" });
    }
  }
}

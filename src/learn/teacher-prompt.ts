// The teacher is the student with hindsight. Everything else in its context is the student's own ids, so that the
// difference between their logprobs measures the feedback and nothing more.
import type { Conversation, Rendered, Renderer } from "../render/renderer.ts";
import { completionOf, joinTokens, pathTo, tokensOf } from "../trace/graph.ts";
import type { Message } from "../trace/message.ts";
import type { Call, Trace, TraceNode } from "../trace/trace.ts";

const HEADING = "=== HINDSIGHT CONTEXT ===";

export interface Prompts {
  student: Uint32Array;
  teacher: Uint32Array;
  /** The teacher's with no feedback in its block, which shows what the block does to a small model by itself. */
  blank: Uint32Array;
  /** The ids that the student sampled, with its stop token. */
  completion: Uint32Array;
}

/** A small model sometimes talks about the block instead of heeding it. */
export function mentionsHindsight(text: string): boolean {
  return /hindsight|future user|user message|the user (asks|says|responds)/i.test(text);
}

export function hindsightBlock(feedback: string): string {
  const framing = "[A future user message follows. Answer the question above, and do as it says.]";
  return `${HEADING}\n${framing}\n${feedback.trim()}`;
}

/** For an environment's rollout, where the reply may be one step of many and no user has spoken. */
export function attemptBlock(hindsight: string): string {
  const framing = "[Notes on another attempt at this task follow. Use them to take the right next step.]";
  return `${HEADING}\n${framing}\n${hindsight.trim()}`;
}

/** A recorded reply in its context. */
export interface Exchange extends Pick<Prompts, "student" | "completion"> {
  /** The student's prompt with a block of hindsight just before the reply. */
  teacherWith(block: string): Promise<Uint32Array>;
}

export function exchangeOf(renderer: Renderer, trace: Trace, call: Call & { node: number }): Exchange {
  const history = pathTo(trace, call.node);
  const reply = history.pop()!;
  const completion = completionOf(reply);
  const generationPrompt = reply.tokens.subarray(0, reply.tokens.length - completion.length);
  const context = { tools: history[0]!.tools ?? [], variables: call.variables ?? {}, now: trace.info.startedAt };
  return {
    student: joinTokens([tokensOf(history), generationPrompt]),
    completion,
    async teacherWith(block): Promise<Uint32Array> {
      const { tokens, nextTurn } = await withBlock(renderer, history, context, block);
      // Gemma 4 and DeepSeek go straight on after a tool result. After the block, the reply needs a turn of its own.
      const reopens = history.at(-1)!.message.role !== "user" && !opensTurn(renderer, generationPrompt, nextTurn);
      return joinTokens(reopens ? [tokens, nextTurn, generationPrompt] : [tokens, generationPrompt]);
    },
  };
}

export async function promptsFor(
  renderer: Renderer,
  trace: Trace,
  call: Call & { node: number },
  feedback: string,
): Promise<Prompts> {
  const { student, completion, teacherWith } = exchangeOf(renderer, trace, call);
  return {
    student,
    teacher: await teacherWith(hindsightBlock(feedback)),
    blank: await teacherWith(hindsightBlock("")),
    completion,
  };
}

/** Whether `generationPrompt` has the marker that `nextTurn` begins with. */
function opensTurn({ tokenizer }: Renderer, generationPrompt: Uint32Array, nextTurn: Uint32Array): boolean {
  const marker = Array.from(nextTurn, (token) => tokenizer.decode([token]).trim()).find((text) => text !== "");
  return tokenizer.decode(generationPrompt).includes(marker ?? "");
}

/**
 * The history's ids, with `block` at the end of its last message if that is a user's, and else as a user message.
 * `nextTurn` is the generation prompt that the template would write after it.
 */
async function withBlock(
  renderer: Renderer,
  history: TraceNode[],
  context: Omit<Conversation, "messages">,
  block: string,
): Promise<{ tokens: Uint32Array; nextTurn: Uint32Array }> {
  const last = history.at(-1)!.message;
  const kept = last.role === "user" ? history.slice(0, -1) : history;
  const hinted: Message = last.role === "user" ? withParagraph(last, block) : { role: "user", content: block };
  const messages = [...kept.map((node) => node.message), hinted];
  const { tokens, ends } = await renderAfter(renderer, kept, { ...context, messages });
  const nextTurn = tokens.subarray(ends.at(-1));
  // Some templates fold system messages into the first user turn, which the student did not have.
  if (history.every(({ message }) => message.role === "system")) {
    return { tokens: tokens.subarray(0, ends.at(-1)), nextTurn };
  }
  // A template that joins turns gives all their tokens to the last, so the others must not be counted twice.
  const start = ends.at(-2) ?? 0;
  const joined = ends.slice(0, -1).filter((_, index) => (ends[index - 1] ?? 0) === start).length;
  const before = tokensOf(kept.slice(0, kept.length - joined));
  return { tokens: joinTokens([before, tokens.subarray(start, ends.at(-1))]), nextTurn };
}

/** Some tail of the conversation, which has at least its last message. */
async function renderAfter(renderer: Renderer, kept: TraceNode[], conversation: Conversation): Promise<Rendered> {
  const index = kept.findLastIndex((node) => node.message.role === "assistant");
  const bridge = index < 0 ? undefined : await renderer.bridge(conversation, { index, tokens: kept[index]!.tokens });
  return bridge?.kind === "bridged" ? bridge : renderer.render(conversation);
}

function withParagraph(message: Message, text: string): Message {
  const { content } = message;
  if (typeof content === "string") return { ...message, content: `${content}\n\n${text}` };
  return { ...message, content: [...content, { type: "text", text: `\n${text}` }] };
}

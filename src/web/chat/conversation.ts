// The chat's state. It lives outside the page, so that it is still there after a look at another view.
import { share } from "../lib/shared.ts";
import { newTraceId, type Reply, type Said, startReply } from "./replies.ts";

/** One question, put to the old weights and to the new. */
export interface Contrast {
  question: string;
  messages: Said[];
  before: Reply;
  after: Reply;
}

/** What came of feedback on a reply. */
export interface Learning {
  sentence: string;
  startedAt: number;
  status: "pending" | "trained" | "refused" | "stored" | "failed" | "undone";
  reason?: string;
  feedback?: string;
  /** Where the adapter stood before, and where it stands after the feedback and any lesson. */
  change?: { adapter: string; from: number; to: number };
  contrasts: Contrast[];
  /** The id of the lesson that was started from here. */
  lesson?: string;
}

export interface Turn {
  /** Ends with the user's message. */
  messages: Said[];
  reply: Reply;
  learning?: Learning;
}

export const conversation = share({ trace: newTraceId(), turns: [] as Turn[] });

export function redraw(): void {
  conversation.set();
}

export function say(content: string, model: string): void {
  const { trace, turns } = conversation.value;
  const last = turns.findLast(({ reply }) => reply.call);
  const history: Said[] = last ? [...last.messages, { role: "assistant", content: standingReply(last).text }] : [];
  const messages: Said[] = [...history, { role: "user", content }];
  turns.push({ messages, reply: startReply(trace, model, messages, redraw) });
  redraw();
}

/** The talk goes on from the new answer, or the model would go on agreeing with its old one. */
function standingReply({ reply, learning }: Turn): Reply {
  const renewed = learning?.status === "trained" ? learning.contrasts[0]?.after : undefined;
  return renewed?.call ? renewed : reply;
}

export function startOver(): void {
  for (const { reply } of conversation.value.turns) reply.stop?.();
  conversation.set({ trace: newTraceId(), turns: [] });
}

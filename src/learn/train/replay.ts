// Scores a model on recorded conversations. Each assistant turn is answered afresh from its recorded history, so no
// tool runs, and one wrong turn does not spoil those after it.
import { spansOf } from "../../datasets/audit/sample-checks.ts";
import type { ReplySpan, TrainingRow } from "../../datasets/training-data/example.ts";
import type { Conversation } from "../../render/renderer.ts";
import { mean } from "../../trace/arithmetic.ts";
import type { Message } from "../../trace/message.ts";
import type { Version } from "../../trace/trace.ts";
import { complete, type TrainableModel } from "../sequences.ts";
import type { HeldOut, ItemScore } from "./method.ts";
import { maskedQuery } from "./micro-batches.ts";
import { agreement } from "./replay-agreement.ts";
import { scoreEach } from "./scoring.ts";

/** One conversation. It has several rows if it branched. */
export interface Recording {
  cluster: string;
  rows: TrainingRow[];
}

/** A reply that runs on past twice the recorded one's length and this much more cannot agree with it well. */
const SPARE_TOKENS = 32;

/** A row of bare tokens does not say which tools it had, and a parser with none looks for no calls. */
const UNKNOWN_TOOLS = [{ name: "" }];

/** An item is one turn, and a limit counts conversations. */
export function replayOf(model: TrainableModel, recordings: Record<"validation" | "test", Recording[]>): HeldOut {
  return {
    metric: "replay agreement",
    score: (split, version, limit) =>
      scoreEach(recordings[split], limit, async ({ cluster, rows }) => {
        const scores: ItemScore[] = [];
        for (const row of rows) scores.push(...(await replayRow(model, version, row, cluster)));
        return scores;
      }),
  };
}

async function replayRow(
  model: TrainableModel,
  version: Version | undefined,
  row: TrainingRow,
  cluster: string,
): Promise<ItemScore[]> {
  const turns = turnsOf(row).map((span) => ({
    span,
    prompt: row.tokens.subarray(0, span.start),
    recorded: row.tokens.subarray(span.start, span.end),
  }));
  if (turns.length === 0) return [];
  const [likelihoods] = await model.learner.score([maskedQuery(row)], { version });
  const scores: ItemScore[] = [];
  let scored = 0;
  // In turn, so that each prompt finds the one before it in the engine's cache.
  for (const { span, prompt, recorded } of turns) {
    const maxTokens = Math.min(2 * recorded.length + SPARE_TOKENS, model.sampler.contextLength - prompt.length);
    const replayed = await complete(model, { prompt, version, maxTokens });
    const expected = parsed(model, row, span, recorded);
    const value = await agreement(model.renderer, expected, parsed(model, row, span, replayed));
    const loss = -mean(likelihoods!.logprobs.subarray(scored, scored + recorded.length));
    scored += recorded.length;
    scores.push({ cluster, value, extras: { loss, [expected.toolCalls?.length ? "tool calls" : "text"]: value } });
  }
  return scores;
}

/** A row of bare tokens names no turns, so each stretch of its mask is one. */
function turnsOf({ replies, mask }: TrainingRow): ReplySpan[] {
  if (replies.length > 0) return replies.filter(({ trained }) => trained);
  // The first token has no prompt.
  const spans = spansOf(mask.with(0, 0));
  return spans.map(({ start, end }) => ({ index: 0, opening: start, start, end, trained: true }));
}

/** The recorded reply goes through the parser too, so that whatever a template changes, it changes on both sides. */
function parsed(model: TrainableModel, row: TrainingRow, span: ReplySpan, completion: Uint32Array): Message {
  const whole: Conversation = row.conversation ?? {
    messages: [],
    tools: UNKNOWN_TOOLS,
    variables: model.variables,
    now: 0,
  };
  const asked = { ...whole, messages: whole.messages.slice(0, span.index) };
  const parser = model.renderer.parser(asked, row.tokens.subarray(span.opening, span.start), []);
  for (const token of completion) parser.push(token);
  return parser.finish().message;
}

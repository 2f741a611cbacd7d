// One row against a rollout in which its replies take the place of a sampler's.
import { joinTokens, pathTo } from "../../trace/graph.ts";
import { textOf } from "../../trace/message.ts";
import type { RenderingModel, TrainingRow } from "../training-data/example.ts";
import { renderTurns } from "../training-data/render-turns.ts";
import { systemOf } from "./env-context.ts";
import { atToken, type Finding } from "./fault.ts";
import { type BarePrompt, type Guess, guessesAt, isReworded, linesApart } from "./followers.ts";
import { firstPath, type Opening, questionOf } from "./openings.ts";
import { promptFinding } from "./prompt-difference.ts";
import { spansOf } from "./sample-checks.ts";
import type { Script, Stage } from "./stage.ts";
import { promptOf } from "./stored-checks.ts";

export interface Replayed {
  turns: number;
  finding?: Finding;
}

/** A reply to replay, with where it starts in the row if it is one of the row's own. */
interface Line {
  completion: Uint32Array;
  start?: number;
}

async function linesOf(model: RenderingModel, row: TrainingRow, opening: Opening): Promise<Line[]> {
  const { tokens, mask, conversation, replies } = row;
  const line = ({ start, end }: { start: number; end: number }): Line => ({
    completion: tokens.subarray(start, end),
    start,
  });
  if (!conversation) return spansOf(mask).map(line);
  // A row may give earlier turns of the rollout as history, and they must be played to get to its own.
  const first = Math.min(systemOf(conversation.messages).length + questionOf(opening).length, replies[0]!.index);
  const lines: Line[] = [];
  for (const [index, { role }] of conversation.messages.slice(0, replies.at(-1)!.index + 1).entries()) {
    if (index < first || role !== "assistant") continue;
    const own = replies.find((reply) => reply.index === index);
    const [alone] = own ? [] : await renderTurns(model, conversation, [{ index, trained: true }]);
    lines.push(own ? line(own) : { completion: alone!.tokens.subarray(alone!.replies[0]!.start) });
  }
  return lines;
}

/** `others` are the replies of the agents before the row's own. */
export async function replay(
  stage: Stage,
  model: RenderingModel,
  row: TrainingRow,
  opening: Opening,
  others: Script["replies"] = {},
): Promise<Replayed> {
  const { renderer } = model;
  const lines = await linesOf(model, row, opening);
  const script: Script = { replies: {}, now: row.conversation?.now, maxTurns: lines.length };
  const said = row.conversation?.messages.filter(({ role }) => role !== "system").slice(questionOf(opening).length);
  const userTurns = (said ?? []).filter(({ role }) => role === "user").map((turn) => renderer.encodeText(textOf(turn)));
  script.replies = {
    ...others,
    user: await Promise.all(userTurns),
    [opening.agent]: lines.map(({ completion }) => completion),
  };
  const { record, traces } = await stage.play(opening.task, script);

  const trace = traces[opening.agent];
  const calls = trace?.calls.filter(({ node }) => node !== undefined) ?? [];
  let turns = 0;
  for (const [turn, { start }] of lines.entries()) {
    if (start === undefined) continue;
    turns++;
    const node = calls[turn]?.node;
    const source = `the rollout of task ${opening.task.id} at turn ${turn + 1}`;
    if (node === undefined) {
      const message = `There is no call in ${source}. ${record.error?.message ?? "The episode was over."}`;
      return { turns, finding: { kind: "prompt", message, ...atToken(renderer.tokenizer, row.tokens, start) } };
    }
    const finding = promptFinding(
      renderer.tokenizer,
      row.tokens.subarray(0, start),
      promptOf(pathTo(trace!, node), source),
    );
    if (finding) return { turns, finding };
  }
  return { turns };
}

/** The text of the prompt that a row's first reply answers. */
export function firstPromptOf({ renderer }: RenderingModel, { tokens, mask }: TrainingRow): string {
  return renderer.tokenizer.decode(tokens.subarray(0, mask.indexOf(1)));
}

export function openingText({ renderer }: RenderingModel, path: Opening["path"]): string {
  return renderer.tokenizer.decode(promptOf(path, "").tokens);
}

/** For an agent that is called after others. Undefined where what they said cannot be told from the row. */
export async function replayFollower(
  stage: Stage,
  model: RenderingModel,
  row: TrainingRow,
  bare: BarePrompt,
): Promise<Replayed | undefined> {
  const text = firstPromptOf(model, row);
  let best:
    | { guess: Guess; replies: Script["replies"]; path: Opening["path"]; played: string; apart: number }
    | undefined;
  for (const guess of guessesAt(bare, text)) {
    const replies = await repliesOf(model, guess);
    const { traces } = await stage.play(bare.task, { replies, now: row.conversation?.now, maxTurns: 1 });
    const path = firstPath(traces[bare.agent]);
    if (!path) continue;
    const played = openingText(model, path);
    const apart = played === text ? -1 : linesApart(played, text);
    if (apart < (best?.apart ?? Infinity)) best = { guess, replies, path, played, apart };
    if (played === text) break;
  }
  if (!best || (best.played !== text && !isReworded(text, bare, best.guess, best.played))) return undefined;
  return replay(stage, model, row, { ...bare, path: best.path }, best.replies);
}

async function repliesOf({ renderer }: RenderingModel, guess: Guess): Promise<Script["replies"]> {
  const replies: Script["replies"] = {};
  for (const [agent, { reply }] of Object.entries(guess)) {
    replies[agent] = [joinTokens([await renderer.encodeText(reply), Uint32Array.of(renderer.stopTokens[0]!)])];
  }
  return replies;
}

// From feedback on a reply to new weights, and back again.
import type { AdapterHistory } from "../../server/dashboard/adapter-routes.ts";
import type { Lesson } from "../../server/dashboard/lessons.ts";
import type { UpdateDetail } from "../../server/dashboard/queries/updates.ts";
import type { Feedback } from "../../store/feedback.ts";
import { apiPath, reasonOf, requestJson, sleep } from "../lib/api.ts";
import { versionName } from "../lib/format.ts";
import { changeAdapter, refreshServer, server } from "../lib/server.ts";
import { type Learning, redraw, type Turn } from "./conversation.ts";
import { FIRST_LESSON } from "./first-lesson.ts";
import { newTraceId, type Reply, type Said, startReply } from "./replies.ts";

const CHECK_MS = 500;

export async function giveFeedback(turn: Turn, sentence: string): Promise<void> {
  const learning: Learning = { sentence, startedAt: Date.now(), status: "pending", contrasts: [] };
  turn.learning = learning;
  redraw();
  try {
    const body = { id: turn.reply.call!.id, feedback: sentence, wait: false };
    learning.feedback = (await requestJson<{ id: string }>("/v1/feedback", body)).id;
    const outcome = await outcomeOf(learning.feedback);
    if (outcome.status === "trained") await showVersion(turn, learning, outcome.adapter, outcome.version);
    else Object.assign(learning, { status: outcome.status, reason: outcome.reason });
  } catch (error) {
    Object.assign(learning, { status: "failed", reason: reasonOf(error) });
  }
  redraw();
}

async function outcomeOf(id: string): Promise<Exclude<Feedback, { status: "pending" }>> {
  for (;;) {
    // The feedback is stored, so a server that has stopped applies it once it is back.
    const update = await requestJson<UpdateDetail>(apiPath(["updates", id])).catch((error) => {
      if (error.cause === 404) throw error;
      return undefined;
    });
    const feedback = update?.items.find((item) => item.feedback.id === id)?.feedback;
    if (feedback && feedback.status !== "pending") return feedback;
    await sleep(CHECK_MS);
  }
}

/** Asks the new version everything that the old one was asked here. */
async function showVersion(turn: Turn, learning: Learning, adapter: string, to: number): Promise<void> {
  const [{ versions }] = await Promise.all([
    requestJson<AdapterHistory>(apiPath(["adapters", adapter])),
    refreshServer(),
  ]);
  const { parent } = versions.find(({ number }) => number === to)!;
  // Undo takes back both the feedback and its lesson, but nothing that came between them.
  const from = learning.change?.to === parent ? learning.change.from : parent;
  Object.assign(learning, { status: "trained", reason: undefined, change: { adapter, from, to } });
  for (const contrast of learning.contrasts)
    contrast.after = askNew(learning, contrast.before.trace, contrast.messages);
  if (learning.contrasts.length > 0) return;
  const { messages, reply } = turn;
  const question = messages.at(-1)!.content;
  learning.contrasts.push({ question, messages, before: reply, after: askNew(learning, reply.trace, messages) });
  if (learning.sentence === FIRST_LESSON.feedback) askBoth(turn, learning, FIRST_LESSON.newQuestion);
}

function askNew({ change }: Learning, trace: string, messages: Said[]): Reply {
  return startReply(trace, `${change!.adapter}@${change!.to}`, messages, redraw);
}

/** In a conversation of its own, so that only the weights can carry the lesson. */
export function askBoth(turn: Turn, learning: Learning, question: string): void {
  const { version, model } = turn.reply.call!;
  const [trace, messages]: [string, Said[]] = [newTraceId(), [{ role: "user", content: question }]];
  const before = startReply(trace, version ? versionName(version) : model, messages, redraw);
  learning.contrasts.push({ question, messages, before, after: askNew(learning, trace, messages) });
  redraw();
}

export async function teach(turn: Turn, learning: Learning): Promise<void> {
  const adapter = learning.change?.adapter ?? turn.reply.call!.adapter;
  const { id } = await requestJson<Lesson>(apiPath(["teach"]), { sentence: learning.sentence, adapter });
  learning.lesson = id;
  for (;;) {
    await refreshServer();
    const lesson = server.value.state?.lesson;
    if (lesson?.id !== id) return;
    if (lesson.status === "finished") await showVersion(turn, learning, lesson.adapter, lesson.version!);
    redraw();
    if (lesson.status !== "running") return;
    await sleep(2 * CHECK_MS);
  }
}

export async function undo(learning: Learning): Promise<void> {
  const { adapter, from, to } = learning.change!;
  const { head, pinned, serving } = await requestJson<AdapterHistory>(apiPath(["adapters", adapter]));
  if (head !== to) throw new Error(`${adapter} has changed since. Choose a version under Adapters.`);
  await changeAdapter(adapter, "use", from);
  // Using a version takes the pin along.
  if (pinned && serving !== to) await changeAdapter(adapter, "pin", serving);
  learning.status = "undone";
  redraw();
}

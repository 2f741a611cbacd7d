// One episode from set-up to teardown.
import type { EpisodeRecord } from "../store/runs.ts";
import { lastReply } from "../trace/graph.ts";
import { textOf } from "../trace/message.ts";
import { timeSplit } from "../trace/timing.ts";
import type { Trace } from "../trace/trace.ts";
import { failureOf } from "./blame.ts";
import { assertJson } from "./checks.ts";
import { describeError } from "./describe-error.ts";
import type { LiveEpisode } from "./live-episode.ts";
import { MAIN_AGENT, type Session } from "./session.ts";
import { spendOf, totalSpend } from "./spend.ts";
import { withinTime } from "./time-limit.ts";
import { messagesOf } from "./turns.ts";

/** An episode with its traces, by agent. */
export interface Played {
  record: EpisodeRecord;
  traces: Record<string, Trace>;
}

/** How long an agent has to unwind once its episode has failed, timed out or been interrupted. */
const GRACE_MS = 1000;

/** Undefined if the episode was interrupted. */
export async function play(session: Session, episode: LiveEpisode, attempt: number): Promise<Played | undefined> {
  const { env, timeoutMs } = session;
  const clock = { start: Date.now(), ready: Infinity, stop: 0 };
  let returned: { answer: unknown } | { error: unknown } | undefined;
  let isSetUp = false;
  let abandoned = false;

  async function work(): Promise<void> {
    try {
      if (env.data) episode.data = env.data(episode.task);
      episode.state = await env.setup?.(episode.task);
      isSetUp = true;
      if (abandoned) return await env.teardown?.(episode);
      if (env.system) episode.messages.push({ role: "system", content: env.system });
      if (env.prompt) episode.messages.push(...messagesOf(await env.prompt(episode.task, episode.state)));
      episode.throwIfOver();
    } catch (error) {
      return episode.finish({ kind: "failed", blame: "tool", message: `Set-up: ${describeError(error)}` });
    }
    clock.ready = Date.now();
    try {
      returned = { answer: await (session.agent ? session.agent(episode) : episode.loop(episode.messages)) };
    } catch (error) {
      returned = { error };
    }
  }

  const deadline = setTimeout(() => episode.timeOut(), timeoutMs);
  const working = work();
  await Promise.race([working, episode.over]);
  clearTimeout(deadline);
  // What the agent throws after an ending is only the ending's echo.
  const thrown = !episode.ending && returned && "error" in returned ? returned : undefined;
  episode.finish({ kind: "ended" });
  clock.stop = Date.now();
  const traces = await episode.closeAgents();
  if (!returned) {
    const wait = episode.ending!.kind === "ended" ? clock.start + timeoutMs - clock.stop : 0;
    await withinTime(working, Math.max(wait, GRACE_MS)).catch(() => {});
  }
  abandoned = true;
  const untidy = isSetUp ? await tearDown(session, episode) : undefined;

  const ending = episode.ending!;
  if (ending.kind === "interrupted") return undefined;
  const all = Object.values(traces);
  const calls = all.flatMap((trace) => trace.calls);
  const ready = Math.min(clock.ready, clock.stop);
  const { modelMs, harnessMs } = timeSplit({
    info: { id: "", startedAt: ready, endedAt: clock.stop },
    nodes: [],
    calls,
  });
  const ms = { setup: ready - clock.start, model: modelMs, harness: harnessMs, scoring: 0 };
  const error = failureOf(ending, all, thrown, ms, timeoutMs) ?? untidy;
  const given = [
    ending.kind === "ended" ? ending.answer : undefined,
    returned && "answer" in returned ? returned.answer : undefined,
  ];
  const spent = Object.entries(traces).map(([name, { calls }]) =>
    spendOf(calls, session.roles.get(name)?.weights?.prices),
  );
  const record: EpisodeRecord = {
    id: episode.id,
    rollout: episode.rollout,
    attempt,
    answer: given.find(isAnswer)?.toString() ?? lastWords(traces[MAIN_AGENT] ?? all.at(-1)),
    data: error ? {} : episode.data,
    traces: Object.fromEntries(Object.entries(traces).map(([name, { info }]) => [name, info.id])),
    stopReason: (ending.kind === "ended" && ending.stopReason) || all.map(stopReasonOf).find(Boolean),
    error,
    usage: totalSpend(spent),
    ms,
  };
  return { record, traces };
}

async function tearDown({ env, timeoutMs }: Session, episode: LiveEpisode): Promise<EpisodeRecord["error"]> {
  try {
    if (env.teardown) await withinTime(env.teardown(episode), timeoutMs);
    assertJson(episode.data, "data");
    return undefined;
  } catch (error) {
    return { blame: "tool", message: `Teardown: ${describeError(error)}` };
  }
}

/** An object, such as an SDK's result, is no answer. */
function isAnswer(value: unknown): value is string | number | boolean {
  return typeof value === "string" || typeof value === "number" || typeof value === "boolean";
}

function stopReasonOf(trace: Trace): string | undefined {
  return trace.info.stopReason ?? (lastReply(trace)?.finishReason === "length" ? "max_tokens" : undefined);
}

function lastWords(trace: Trace | undefined): string {
  const node = trace?.nodes.findLast(({ message }) => message.role === "assistant");
  return node ? textOf(node.message) : "";
}

// Traces as text, in the layouts of TRL and of OpenAI's fine-tuning.
import { createHash } from "node:crypto";
import { writeMessage } from "../dialects/chat/messages.ts";
import { writeFunctionTool } from "../dialects/openai.ts";
import type { Fields } from "../dialects/settings.ts";
import { tracesByEpisode } from "../store/selection.ts";
import type { Store } from "../store/store.ts";
import { loadHead, loadTrace } from "../store/traces.ts";
import { NO_LOGPROBS, NO_TOKENS } from "../trace/graph.ts";
import { messageKey } from "../trace/identity.ts";
import type { Message } from "../trace/message.ts";
import type { Trace, TraceInfo } from "../trace/trace.ts";
import { type ExportReport, startReport } from "./export.ts";
import type { PairReward } from "./pairs/reply-rewards.ts";
import { pairsOfTraces } from "./pairs/trace-pairs.ts";
import { type Branch, branchesOf } from "./training-data/branches.ts";
import { redactTrace } from "./training-data/redaction.ts";
import { recordedExamples, type Traffic, whyLeftOut } from "./training-data/traffic.ts";
import { isAllText, oneLine, preferenceRow, trlContext, trlMessages } from "./trl-rows.ts";

export type ConversationFormat = "trl-sft" | "trl-preference" | "openai";

export interface ConversationChoice extends Traffic {
  pairBy?: PairReward;
}

/** The report is complete once `lines` has ended. */
export function exportConversations(
  store: Store,
  format: ConversationFormat,
  choice: ConversationChoice = {},
): { lines: AsyncIterable<string>; report: ExportReport } {
  const { report, skip } = startReport(store, choice);

  function leaveOut(reason: string): void {
    report.traces++;
    skip(reason);
  }

  async function* conversations(): AsyncGenerator<Fields> {
    for await (const { trace } of recordedExamples(store, choice, leaveOut)) {
      report.traces++;
      const rows = Array.from(branchesOf(trace), (branch) => conversationRow(branch, format));
      for (const row of rows.length > 0 ? rows : ["no_reply"]) {
        if (typeof row === "string") skip(row);
        else yield row;
      }
    }
  }

  async function* preferences(): AsyncGenerator<Fields> {
    const { minReward = -Infinity, redact, pairBy: by } = choice;
    // The least reward is asked of the chosen side alone, or there would be no losers.
    for (const ids of rivals(store, { ...choice, minReward: undefined }, leaveOut)) {
      const traces: Trace[] = [];
      for (const trace of ids.flatMap((id) => loadTrace(store, id) ?? [])) {
        traces.push(redact ? asText(await redactTrace(trace, redact)) : trace);
      }
      report.traces += traces.length;
      for (const pair of pairsOfTraces(traces, { by, skip })) {
        const row = preferenceRow(pair);
        if (pair.chosen.reward < minReward) skip("low_reward");
        else if (row) yield row;
        else skip("not_text");
      }
    }
  }

  async function* lines(): AsyncGenerator<string> {
    for await (const row of format === "trl-preference" ? preferences() : conversations()) {
      report.rows++;
      yield `${oneLine(row)}\n`;
    }
  }
  return { lines: lines(), report };
}

/** Redaction takes the ids from some replies only, and those would find no rival among the rest. */
function asText(trace: Trace): Trace {
  return { ...trace, nodes: trace.nodes.map((node) => ({ ...node, tokens: NO_TOKENS, logprobs: NO_LOGPROBS })) };
}

/** The row, or why there is none. A trainer closes every turn, so a reply that was cut off would teach stopping there. */
function conversationRow({ conversation, turns }: Branch, format: ConversationFormat): Fields | string {
  const trained = turns.filter((turn) => turn.trained && !turn.cutOff).map(({ index }) => index);
  if (trained.length === 0) return "cut_off";
  const messages = conversation.messages.slice(0, trained.at(-1)! + 1);
  const weighted = (written: Fields[]): Fields[] =>
    written.map((fields, at) =>
      fields.role !== "assistant" || trained.includes(at) ? fields : { ...fields, weight: 0 },
    );
  if (format === "trl-sft") {
    return isAllText(messages)
      ? { messages: weighted(trlMessages(messages)), ...trlContext(conversation) }
      : "not_text";
  }
  const tools = conversation.tools?.map((tool) => writeFunctionTool(tool, "nested"));
  return { messages: weighted(messages.map(openAiMessage)), tools: tools?.length ? tools : undefined };
}

/** Without what OpenAI's messages have no key for. */
function openAiMessage({ role, content, name, toolCalls = [], toolCallId }: Message): Fields {
  const calls = toolCalls.map((call) => ({ ...call, arguments: call.arguments || "{}" }));
  return writeMessage({
    role,
    content,
    name: role === "tool" ? undefined : name,
    toolCalls: calls.length > 0 ? calls : undefined,
    toolCallId,
  });
}

/** The ids of the traces whose replies may be paired: those of a group, of a task, or else with the same opening. */
function rivals(store: Store, traffic: Traffic, leaveOut: (reason: string) => void): Iterable<string[]> {
  const groups = new Map<string, string[]>();
  for (const id of [...tracesByEpisode(store, traffic)].flat()) {
    const info = loadHead(store, id)?.info;
    if (!info) continue;
    const reason = whyLeftOut(info, traffic) ?? (info.rewards ? undefined : "not_scored");
    if (reason) {
      leaveOut(reason);
      continue;
    }
    const key = groupKey(store, info);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)!.push(id);
  }
  return groups.values();
}

function groupKey(store: Store, { id, run, group, task }: TraceInfo): string {
  if (group !== undefined || task !== undefined) return JSON.stringify([run, group, task]);
  const hash = createHash("sha256");
  for (const { message } of loadTrace(store, id)?.nodes ?? []) {
    if (message.role === "assistant") break;
    hash.update(messageKey(message));
  }
  return hash.digest("base64");
}

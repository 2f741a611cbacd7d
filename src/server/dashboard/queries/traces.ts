// A page of the list of traces, and one trace whole.
import { type Feedback, feedbackOnTrace } from "../../../store/feedback.ts";
import { rowToMessage, WHOLE_NODES } from "../../../store/node-rows.ts";
import type { Store } from "../../../store/store.ts";
import { findTrace } from "../../../store/traces.ts";
import { leavesOf, rewardOf } from "../../../trace/graph.ts";
import { summaryOf, type TraceSummary } from "../../../trace/summary.ts";
import { totalUsage } from "../../../trace/timing.ts";
import type { Call, TraceInfo, TraceNode } from "../../../trace/trace.ts";
import { countUnindexed, wordsOf } from "../text-index.ts";
import { excerpt } from "./excerpt.ts";
import { type Hit, hitsOf, type Match, matchAt } from "./search.ts";

const PAGE = 50;
/** Above every trace's `seq`. */
const NEWEST = 2 ** 32;

const ONLY = {
  errors: "EXISTS (SELECT 1 FROM calls WHERE trace = seq AND data -> 'error' IS NOT NULL)",
  forks: "EXISTS (SELECT 1 FROM nodes WHERE trace = seq AND data -> 'fork' IS NOT NULL)",
  feedback: "id IN (SELECT trace FROM feedback)",
  rewards: "info -> 'rewards' != '{}'",
  live: "run IS NULL",
};

const EQUALS = {
  run: "run = ?",
  task: "info ->> 'task' = ?",
  user: "info ->> 'owner' = ?",
  tag: "EXISTS (SELECT 1 FROM json_each(info, '$.tags') WHERE value = ?)",
  adapter: "EXISTS (SELECT 1 FROM calls WHERE trace = seq AND data ->> 'adapter' = ?)",
};

export interface TraceQuery extends Partial<Record<keyof typeof EQUALS, string>> {
  q?: string;
  only?: keyof typeof ONLY;
  /** The `next` of the page before. */
  before?: number;
}

export interface TraceRow extends Pick<TraceInfo, "id" | "startedAt" | "owner" | "agent" | "tags" | "run" | "task"> {
  /** The start of the first user message, and of the last reply. */
  prompt: string;
  reply: string;
  match?: Match;
  /** Of the last call. */
  model?: string;
  version?: Call["version"];
  calls: number;
  errors: number;
  /** Sampled in all calls. */
  tokens: number;
  reward: number | null;
}

export interface TraceList {
  rows: TraceRow[];
  next: number | null;
  /** In the store, whatever the query. */
  total: number;
  unindexed: number;
}

export interface NodeView extends Omit<TraceNode, "tokens" | "logprobs" | "advantages" | "routing" | "samplingMask"> {
  tokens: number;
}

export interface TraceDetail {
  info: TraceInfo;
  summary: TraceSummary;
  reward: number | null;
  nodes: NodeView[];
  leaves: number[];
  calls: Call[];
  feedback: Feedback[];
}

export function traces(store: Store, query: TraceQuery): TraceList {
  const hits: Hit[] = [];
  for (const hit of matching(store, query)) if (hits.push(hit) > PAGE) break;
  const rows = hits.slice(0, PAGE).flatMap(({ seq, key }) => {
    const row = rowOf(store, seq);
    return row ? { ...row, match: key === undefined ? undefined : matchAt(store, key, query.q!) } : [];
  });
  return {
    rows,
    next: hits.length > PAGE ? hits[PAGE - 1]!.seq : null,
    total: store.sql("SELECT count(*) AS total FROM traces").get().total,
    unindexed: countUnindexed(store),
  };
}

function* matching(store: Store, query: TraceQuery): Generator<Hit> {
  const { q, only, before = NEWEST } = query;
  const names = (Object.keys(EQUALS) as (keyof typeof EQUALS)[]).filter((name) => query[name] !== undefined);
  const filter = [only ? ONLY[only] : "true", ...names.map((name) => EQUALS[name])].join(" AND ");
  const values = names.map((name) => query[name]!);
  if (!q) {
    yield* store
      .sql(`SELECT seq FROM traces WHERE seq < ? AND ${filter} ORDER BY seq DESC LIMIT ${PAGE + 1}`)
      .all(before, ...values);
    return;
  }
  const passes = store.sql(`SELECT 1 FROM traces WHERE seq = ? AND ${filter}`);
  for (const hit of hitsOf(store, q, before)) if (passes.get(hit.seq, ...values)) yield hit;
}

/** Reads two messages and no tokens, however long the trace. Undefined if it has just been deleted. */
function rowOf(store: Store, seq: number): TraceRow | undefined {
  const row = store.sql("SELECT info FROM traces WHERE seq = ?").get(seq);
  if (!row) return undefined;
  const info: TraceInfo = JSON.parse(row.info);
  const stored: { data: string }[] = store.sql("SELECT data FROM calls WHERE trace = ? ORDER BY position").all(seq);
  const calls: Call[] = stored.map(({ data }) => JSON.parse(data));
  const firstSaid = (role: string, order: string): string => {
    const query = `SELECT data, text FROM ${WHOLE_NODES} WHERE trace = ? AND data ->> '$.message.role' = ?`;
    const node = store.sql(`${query} ORDER BY position ${order} LIMIT 1`).get(seq, role);
    return node ? excerpt(wordsOf(rowToMessage(node))) : "";
  };
  const { id, startedAt, owner, agent, tags, run, task } = info;
  return {
    ...{ id, startedAt, owner, agent, tags, run, task },
    prompt: firstSaid("user", "ASC"),
    reply: firstSaid("assistant", "DESC"),
    model: calls.at(-1)?.model,
    version: calls.at(-1)?.version,
    calls: calls.length,
    errors: calls.filter(({ error }) => error).length,
    tokens: totalUsage(calls).completionTokens,
    reward: rewardOf(info),
  };
}

export function trace(store: Store, id: string): TraceDetail {
  const found = findTrace(store, id);
  const { info, calls } = found;
  const nodes = found.nodes.map(({ parent, message, sampled, fork, createdAt, tools, variables, model, tokens }) => {
    const shown = { ...message, providerState: undefined };
    return { parent, message: shown, sampled, fork, createdAt, tools, variables, model, tokens: tokens.length };
  });
  const feedback = feedbackOnTrace(store, info.id);
  return { info, summary: summaryOf(found), reward: rewardOf(info), nodes, leaves: leavesOf(found), calls, feedback };
}

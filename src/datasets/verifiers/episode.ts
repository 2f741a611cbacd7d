// A line of verifiers' traces.jsonl, both ways. Each side keeps what it has no field for, so neither loses anything:
// ours goes into the file as notes, and the file's goes into the store as edits.
import { defined } from "../../dialects/content.ts";
import { isObject, JsonSource, stringify } from "../../dialects/json-text.ts";
import type { Fields } from "../../dialects/settings.ts";
import { newTrace } from "../../trace/graph.ts";
import type { JsonObject, JsonText } from "../../trace/json.ts";
import type { Trace } from "../../trace/trace.ts";
import { type Edit, editsBetween, withEdits } from "./edits.ts";
import { type Attempt, attemptHead, withAttempt } from "./eval-episode.ts";
import { notesOn, withNotes } from "./notes.ts";
import { labelsOf, readTrace } from "./read.ts";
import { checked, headSchema, traceSchema, type WireHead } from "./schema.ts";
import { checkGraph, readTokens, writeTokens } from "./tokens.ts";
import { upgraded } from "./upgrade.ts";
import { type WrittenTrace, writeTrace } from "./write.ts";

/** Under `extra.verifiers` of a trace's info, a node or a call. */
interface Kept {
  edits?: Edit[];
  /** All of the episode but its traces. */
  head?: Edit[];
  /** Set on an empty trace that is stored only to hold an episode that has none. */
  headOnly?: boolean;
}

interface Part {
  extra?: JsonObject;
}

function keptIn({ extra }: Part): Kept {
  return (extra?.verifiers ?? {}) as Kept;
}

function keep(part: Part, kept: Kept): void {
  if (kept.head || kept.edits?.length) part.extra = { ...part.extra, verifiers: { ...kept } };
}

/** `traces` are one episode's, and may be none where there is an attempt. */
export function exportEpisode(traces: Trace[], attempt: Attempt | undefined): JsonText {
  const own = traces.filter(({ info }) => !keptIn(info).headOnly);
  const written = own.map((trace) => {
    const plain = withEdits(writeTrace(trace), keptIn(trace.info).edits);
    return attempt && !trace.info.imported ? withAttempt(plain, trace, attempt) : plain;
  });
  const head = attempt ? attemptHead(attempt) : headOf(traces[0]!, written);
  const labels = checked(headSchema, JSON.parse(stringify(head)));
  return stringify({ ...head, traces: own.map((trace, index) => finish(written[index]!, trace, labels)) });
}

function headOf({ info }: Trace, written: WrittenTrace[]): Fields {
  const { head } = keptIn(info);
  if (head) return withEdits({}, head);
  const { task, ok, errors } = written[0]!;
  const group = info.group && { id: info.group };
  return { id: info.episode ?? info.id, env: { id: "turnloom" }, task, group, ok, errors };
}

/** Adds the notes, found by reading the trace back, and only then the tokens, which need no such check. */
function finish(written: WrittenTrace, trace: Trace, head: WireHead): WrittenTrace {
  const edited = (parts: Part[], fields: Fields[]): Fields[] =>
    parts.map((part, index) => withEdits(fields[index]!, keptIn(part).edits));
  const calls = edited(trace.calls, written.calls);
  const text = stringify({ ...written, nodes: edited(trace.nodes, written.nodes), calls });
  const wire = checked(traceSchema, JSON.parse(text));
  const turnloom = notesOn(trace, readTrace(wire, head, new JsonSource(text), []));
  const nodes = trace.nodes.map((node, index) => ({ ...written.nodes[index], ...writeTokens(node) }));
  const info = turnloom ? { ...written.info, turnloom } : written.info;
  return { ...written, nodes: edited(trace.nodes, nodes), calls, info };
}

/** `row` is `text`, parsed. */
export function importEpisode(text: JsonText, row: JsonObject): Trace[] {
  const current = upgraded(text, row);
  const episode: JsonObject = current ? JSON.parse(current) : row;
  const source = new JsonSource(current ?? text);
  const labels = checked(headSchema, episode);
  if (!Array.isArray(episode.traces)) throw new Error("traces must be a list.");
  const head = editsBetween({}, episode, source, [], ["traces"]);

  const traces = episode.traces.map((given, index) => {
    if (!isObject(given)) throw new Error(`traces.${index} must be an object.`);
    const trace = importTrace(given, labels, source, index);
    keep(trace.info, { ...keptIn(trace.info), head });
    return trace;
  });
  if (traces.length > 0) return traces;
  const holder = newTrace({ id: labels.id, startedAt: 0, ...defined(labelsOf(labels)), imported: true });
  keep(holder.info, { head, headOnly: true });
  return [holder];
}

function importTrace(given: JsonObject, head: WireHead, source: JsonSource, position: number): Trace {
  const path = ["traces", position];
  const place = `traces.${position}.`;
  const wire = checked(traceSchema, given, place);
  const read = readTrace(wire, head, source, path);
  read.nodes = read.nodes.map((node, index) => ({
    ...node,
    ...readTokens(wire.nodes[index]!, `${place}nodes.${index}`),
  }));
  const trace = withNotes(read, wire.info?.turnloom, place);
  trace.info.imported = true;
  checkGraph(trace, place);

  const written = writeTrace(trace);
  written.nodes = trace.nodes.map((node, index) => ({ ...written.nodes[index], ...writeTokens(node) }));
  for (const list of ["nodes", "calls"] as const) {
    for (const [index, part] of trace[list].entries()) {
      const original = (given[list] as JsonObject[])[index]!;
      keep(part, { edits: editsBetween(written[list][index]!, original, source, [...path, list, index]) });
    }
  }
  // An edit that removed `info` or `rewards` would hide the notes, or a reward that is given later.
  const { turnloom: _, ...info } = (given.info ?? {}) as JsonObject;
  const rewards = given.rewards ?? {};
  const edits = editsBetween(written, { ...given, info, rewards }, source, path, ["nodes", "calls"]);
  keep(trace.info, { edits });
  return trace;
}

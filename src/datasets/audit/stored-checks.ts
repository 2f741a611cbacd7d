// Checks that need the store: a teacher's prompt against its student's, and an exported row against its source.
import type { TextCodec } from "../../render/renderer.ts";
import { type FeedbackSample, feedbackOnTrace, findSample } from "../../store/feedback.ts";
import type { Store } from "../../store/store.ts";
import { loadTrace } from "../../store/traces.ts";
import { joinTokens, pathTo, tokensOf } from "../../trace/graph.ts";
import type { Trace, TraceNode } from "../../trace/trace.ts";
import type { TokenExample } from "../training-data/example.ts";
import { atDifference, atToken, type Fault, type Finding } from "./fault.ts";
import { promptFinding, systemCount, type WantedPrompt } from "./prompt-difference.ts";

function pathOfCall(trace: Trace | undefined, id: string | undefined): TraceNode[] | undefined {
  const node = trace?.calls.find((call) => call.id === id)?.node;
  return node === undefined ? undefined : pathTo(trace!, node);
}

/** The prompt of the reply that ends `path`. */
export function promptOf(path: readonly TraceNode[], source: string): WantedPrompt {
  const tokens = tokensOf(path);
  const reply = path.at(-1)!;
  return {
    tokens: tokens.subarray(0, tokens.length - reply.logprobs.length),
    source,
    tools: path[0]!.tools ?? [],
    systemEnd: tokensOf(path.slice(0, systemCount(path.map(({ message }) => message)))).length,
    opening: tokens.length - reply.tokens.length,
  };
}

export async function teacherFaults(store: Store, codec: TextCodec, trace: Trace): Promise<Fault[]> {
  const faults: Fault[] = [];
  for (const { id, call } of feedbackOnTrace(store, trace.info.id)) {
    const [sample, path] = [findSample(store, id), pathOfCall(trace, call)];
    const finding = sample && path && (await teacherFinding(codec, sample, path));
    if (finding) faults.push({ place: `feedback ${id}`, ...finding });
  }
  return faults;
}

/** The teacher must see all that the student saw, with one insertion, and score the student's own ids. */
async function teacherFinding(
  codec: TextCodec,
  { teacherText, hindsight, tokenIds, advantages }: FeedbackSample,
  path: TraceNode[],
): Promise<Finding | undefined> {
  const kind = "teacher_prompt";
  const student = tokensOf(path);
  const prompt = promptOf(path, "the student").tokens;
  const scored = atDifference(codec, joinTokens([prompt, Uint32Array.from(tokenIds)]), student);
  if (scored) return { kind, message: "The teacher scored other ids than the student sampled.", ...scored };
  if (advantages.length !== tokenIds.length) {
    const message = `The teacher gave ${advantages.length} advantages for ${tokenIds.length} ids.`;
    return { kind, message, ...atToken(codec, student, prompt.length) };
  }

  const studentText = codec.decode(student);
  let before = 0;
  while (before < studentText.length && teacherText[before] === studentText[before]) before++;
  const replyLength = codec.decode(student.subarray(prompt.length)).length;
  const inserted = teacherText.length >= studentText.length && teacherText.endsWith(studentText.slice(before));
  const beforeReply = !hindsight || hindsight.end <= teacherText.length - replyLength;
  if (inserted && beforeReply && (!hindsight || teacherText !== studentText)) return undefined;
  const message = inserted
    ? "The teacher's prompt has no hindsight before the reply."
    : "The teacher's prompt differs from the student's by more than the hindsight.";
  const [found, wanted] = await Promise.all([codec.encode(teacherText), codec.encode(studentText)]);
  return { kind, message, ...(atDifference(codec, found, wanted) ?? atToken(codec, student, prompt.length)) };
}

/** Ids that were encoded again can look like any others, so only their source can tell. */
export function sourceFinding(store: Store, codec: TextCodec, sample: TokenExample): Finding | undefined {
  const trace = sample.trace === undefined ? undefined : loadTrace(store, sample.trace);
  for (const { id, start, end } of sample.calls) {
    const path = pathOfCall(trace, id);
    if (!path) continue;
    const finding = promptFinding(codec, sample.tokens.subarray(0, start), promptOf(path, "the recorded call"));
    const location = atDifference(codec, sample.tokens.subarray(0, end), tokensOf(path));
    if (finding) return finding;
    if (location)
      return { kind: "retokenised", message: "A reply's ids are not those that were sampled.", ...location };
  }
  return undefined;
}

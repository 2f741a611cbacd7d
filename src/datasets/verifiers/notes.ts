// What verifiers has no field for travels in a trace's `info.turnloom`, which verifiers loads and writes back.
// A note holds each field of the trace's info, a node or a call that would not read back as it is; null means absent.
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { defined } from "../../dialects/content.ts";
import type { Fields } from "../../dialects/settings.ts";
import type { Trace, TraceNode } from "../../trace/trace.ts";
import { routedExperts, routingFrom } from "../arrays.ts";
import { checked } from "./schema.ts";

/** Fields that this version does not know pass, but a note cannot move a node or replace its tokens. */
const fixed = z.never().optional();
const text = z.string().nullish();
const time = z.number().optional();
const object = z.looseObject({}).nullish();
const message = z.looseObject({ role: z.string(), content: z.union([z.string(), z.array(z.looseObject({}))]) });

const notesSchema = z.object({
  trace: z
    .looseObject({
      id: fixed,
      startedAt: time,
      run: text,
      episode: text,
      tags: z.array(z.string()).nullish(),
      rewards: z.record(z.string(), z.looseObject({})).nullish(),
      extra: object,
    })
    .optional(),
  nodes: z
    .array(
      z.looseObject({
        ...{ parent: fixed, tokens: fixed, logprobs: fixed, advantages: fixed },
        message: message.optional(),
        extra: object,
        routing: z
          .object({
            data: z.base64(),
            shape: z.tuple([z.int(), z.int().positive(), z.int().positive()]),
            dtype: z.enum(["uint8", "uint16"]),
          })
          .optional(),
        samplingMask: z.object({ ids: z.array(z.uint32()), counts: z.array(z.uint32()) }).optional(),
      }),
    )
    .optional(),
  calls: z
    .array(
      z.looseObject({ node: fixed, id: z.string().optional(), settings: z.looseObject({}).optional(), extra: object }),
    )
    .optional(),
});

/** `readBack` is what verifiers' own fields give for `trace`. Undefined if they give all of it. */
export function notesOn(trace: Trace, readBack: Trace): Fields | undefined {
  const notes = {
    trace: changes({ ...trace.info, imported: undefined }, readBack.info),
    nodes: trace.nodes.map((node, index) => changes(plainNode(node), plainNode(readBack.nodes[index]!))),
    calls: trace.calls.map((call, index) => changes(call, readBack.calls[index]!)),
  };
  return [notes.trace, ...notes.nodes, ...notes.calls].some((note) => Object.keys(note).length > 0) ? notes : undefined;
}

export function withNotes(trace: Trace, written: unknown, place: string): Trace {
  const notes = checked(notesSchema, written ?? {}, `${place}info.turnloom.`);
  const info = changed(trace.info, notes.trace);
  // verifiers may have scored the trace again since the notes were written.
  const rewards = Object.entries(trace.info.rewards ?? {}).map(([name, { score, weight }]) => [
    name,
    { weight, ...info.rewards?.[name], ...(score !== null && { weight }), score },
  ]);
  if (rewards.length > 0) info.rewards = Object.fromEntries(rewards);
  const nodes = trace.nodes.map((node, index) => {
    const { routing, samplingMask: mask, ...note } = notes.nodes?.[index] ?? {};
    const samplingMask = mask && { ids: Uint32Array.from(mask.ids), counts: Uint32Array.from(mask.counts) };
    return changed(node, { ...note, routing: routing && routingFrom(routing), samplingMask });
  });
  return { info, nodes, calls: trace.calls.map((call, index) => changed(call, notes.calls?.[index])) };
}

function plainNode({
  tokens: _,
  logprobs: __,
  advantages: ___,
  routing,
  samplingMask: mask,
  ...rest
}: TraceNode): Fields {
  return {
    ...rest,
    routing: routing && routedExperts(routing),
    samplingMask: mask && { ids: Array.from(mask.ids), counts: Array.from(mask.counts) },
  };
}

/** As JSON would hold it, without what came from a verifiers file, since that goes back to its own place. */
function stored({ extra, ...rest }: { extra?: unknown }): Fields {
  const { verifiers: _, ...others } = (extra ?? {}) as Fields;
  return JSON.parse(JSON.stringify({ ...rest, extra: Object.keys(others).length > 0 ? others : undefined }));
}

function changes(wanted: object, got: object): Fields {
  const [ours, theirs] = [stored(wanted), stored(got)];
  const keys = Object.keys({ ...ours, ...theirs }).filter((key) => !isDeepStrictEqual(ours[key], theirs[key]));
  return Object.fromEntries(keys.map((key) => [key, ours[key] ?? null]));
}

function changed<Part extends object>(part: Part, note: Fields = {}): Part {
  const values = Object.entries(note).map(([key, value]) => [key, value ?? undefined]);
  return defined({ ...part, ...Object.fromEntries(values) });
}

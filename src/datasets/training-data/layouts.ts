// Tells the layout of a row by its keys, and reads it.
import { z } from "zod";
import { isObject, JsonSource } from "../../dialects/json-text.ts";
import { issuesOf } from "../../envs/checks.ts";
import { messageKey } from "../../trace/identity.ts";
import type { JsonText } from "../../trace/json.ts";
import type { Message } from "../../trace/message.ts";
import { exchangeTrace } from "../conversation-log.ts";
import { whyUntrained } from "../samples.ts";
import { importEpisode } from "../verifiers/episode.ts";
import type { ChatExample, Example, PreferenceExample, TokenExample } from "./example.ts";
import { linkCalls, messagesAt, type Row, toolsAt, variablesOf, type Weighted } from "./row-fields.ts";

type Sides = Pick<PreferenceExample, "prompt" | "chosen" | "rejected">;

const LAYOUTS = `"messages"; "prompt" and "completion"; "chosen" and "rejected"; "preferred_output"; or "token_ids"`;

export function examplesIn(text: JsonText, place: string, now: number): Example[] {
  const body: unknown = JSON.parse(text);
  if (!isObject(body)) throw new Error("a row must be a JSON object.");
  const row = { body, source: new JsonSource(text) };
  const has = (key: string): boolean => body[key] != null;
  if (has("token_ids")) return [tokenExample(row, place)];
  if (has("traces") || has("nodes")) {
    const traces = importEpisode(text, body).filter(({ info, nodes }) => nodes.length > 0 && !whyUntrained(info));
    return traces.map((trace) => ({ kind: "trace", place, trace }));
  }

  const toolsPath = has("preferred_output") ? ["input", "tools"] : ["tools"];
  const context = { place, tools: toolsAt(row, toolsPath), variables: variablesOf(row), now };
  if (has("chosen") || has("rejected") || has("preferred_output")) {
    const sides = has("preferred_output") ? openAiSides(row) : trlSides(row);
    for (const side of [sides.chosen, sides.rejected]) linkCalls([...sides.prompt, ...side]);
    const question = typeof body.question === "string" ? body.question : undefined;
    return [{ kind: "preference", ...context, ...sides, question }];
  }
  if (has("messages")) return [{ ...context, ...chatOf(messagesAt(row, ["messages"])) }];
  if (has("prompt") && has("completion")) return [{ ...context, ...chatOf(promptAndCompletion(row)) }];
  if (has("request")) return [{ kind: "trace", place, trace: exchangeTrace(text, body, now) }];
  throw new Error(`a row needs ${LAYOUTS}. This one has ${JSON.stringify(Object.keys(body))}.`);
}

function plain(list: Weighted[]): Message[] {
  return list.map(({ message }) => message);
}

function chatOf(list: Weighted[]): Pick<ChatExample, "kind" | "messages" | "untrained"> {
  const messages = plain(list);
  linkCalls(messages);
  return { kind: "chat", messages, untrained: [...list.keys()].filter((index) => !list[index]!.trained) };
}

function promptAndCompletion(row: Row): Weighted[] {
  if (row.body.label === false) throw new Error("its label is false, so its completion is not one to imitate.");
  const prompt = messagesAt(row, ["prompt"], "user").map(({ message }) => ({ message, trained: false }));
  return [...prompt, ...messagesAt(row, ["completion"], "assistant")];
}

function openAiSides(row: Row): Sides {
  return {
    prompt: plain(messagesAt(row, ["input", "messages"])),
    chosen: plain(messagesAt(row, ["preferred_output"])),
    rejected: plain(messagesAt(row, ["non_preferred_output"])),
  };
}

function trlSides(row: Row): Sides {
  const chosen = plain(messagesAt(row, ["chosen"], "assistant"));
  const rejected = plain(messagesAt(row, ["rejected"], "assistant"));
  if (chosen[0]!.role === "assistant") return { prompt: plain(messagesAt(row, ["prompt"], "user")), chosen, rejected };
  // Each side is a whole conversation, so the prompt is what they share, short of their last messages.
  const most = Math.min(chosen.length, rejected.length) - 1;
  let shared = 0;
  while (shared < most && sameTurn(chosen[shared]!, rejected[shared]!)) shared++;
  if (chosen[shared]!.role !== "assistant" || rejected[shared]!.role !== "assistant") {
    throw new Error(`chosen and rejected must share a prompt, but they part at message ${shared}, which is no reply.`);
  }
  return { prompt: chosen.slice(0, shared), chosen: chosen.slice(shared), rejected: rejected.slice(shared) };
}

function sameTurn(a: Message, b: Message): boolean {
  return messageKey(a) === messageKey(b) && a.reasoning === b.reasoning;
}

const floats = z.array(z.number().nullable()).transform((list) => Float32Array.from(list, (value) => value ?? NaN));

const SAMPLE_ROW = z.object({
  model: z.string().nullish(),
  token_ids: z.array(z.uint32()),
  mask: z.array(z.literal([true, false, 0, 1])),
  logprobs: floats,
  advantages: floats.nullish(),
  trace: z.string().nullish(),
  task: z.string().nullish(),
  sampling_mask: z.array(z.array(z.int()).nullable()).nullish(),
  routed_experts: z.object({ data: z.string(), shape: z.array(z.int()), dtype: z.enum(["uint8", "uint16"]) }).nullish(),
  calls: z
    .array(
      z.object({
        id: z.string().optional(),
        start: z.int(),
        end: z.int(),
        finish_reason: z.string().nullish(),
      }),
    )
    .default([]),
});

function tokenExample({ body }: Row, place: string): TokenExample {
  const { data: row, error } = SAMPLE_ROW.safeParse(body);
  if (!row) throw new Error(`${issuesOf(error)}.`);
  const routed = row.routed_experts ?? undefined;
  return {
    kind: "tokens",
    place,
    model: row.model ?? undefined,
    tokens: Uint32Array.from(row.token_ids),
    mask: Uint8Array.from(row.mask, Number),
    logprobs: row.logprobs,
    advantages: row.advantages ?? undefined,
    trace: row.trace ?? undefined,
    task: row.task ?? undefined,
    calls: row.calls.map(({ id, start, end, finish_reason }) => ({
      id,
      start,
      end,
      finishReason: finish_reason ?? undefined,
    })),
    routing: routed && {
      shape: routed.shape,
      length: Buffer.byteLength(routed.data, "base64") / (routed.dtype === "uint16" ? 2 : 1),
    },
    samplingMask: row.sampling_mask ?? undefined,
  };
}

// Scoring a given reply, and completing plain text. Neither is recorded, so neither can get feedback.
import { type Context, Hono } from "hono";
import { streamSSE } from "hono/streaming";
import { z } from "zod";
import { DIALECTS } from "../../dialects/dialects.ts";
import { openAiError } from "../../dialects/errors.ts";
import type { SampleRequest } from "../../engines/sampler.ts";
import { asCallError } from "../../gateway/call.ts";
import { permitOf, readBody } from "../../gateway/http.ts";
import type { TokenModel } from "../../gateway/model.ts";
import { checkCounts } from "../../gateway/request-limits.ts";
import { chooseTarget } from "../../gateway/target.ts";
import { templateVariables, tokenCap } from "../../gateway/token-settings.ts";
import { canTrain, encodeReplyTo, queryOf } from "../../learn/sequences.ts";
import { MarkerReader } from "../../render/parse/marks.ts";
import { sum } from "../../trace/arithmetic.ts";
import { CallError } from "../../trace/errors.ts";
import { newId } from "../../trace/ids.ts";
import { cacheSaltOf } from "../../trace/permit.ts";
import { checked, jsonBody, jsonOf } from "../json-body.ts";
import type { Service } from "../service.ts";
import { UNPROCESSABLE } from "./errors.ts";

const ScoreBody = z.object({ model: z.string(), messages: z.array(z.unknown()).min(1), completion: z.string() });

const CompletionBody = z.object({
  model: z.string().default(""),
  prompt: z.string().min(1),
  max_tokens: z.int().min(1).nullish(),
  temperature: z.number().min(0).nullish(),
  top_p: z.number().positive().max(1).nullish(),
  seed: z.int().nullish(),
  stop: z.union([z.string().min(1), z.array(z.string().min(1)).max(100)]).nullish(),
  stream: z.boolean().nullish(),
  n: z.literal(1).nullish(),
  echo: z.literal(false).nullish(),
});

/** Some more text, and with the last of it why it ended. */
interface Piece {
  text: string;
  finishReason: "stop" | "length" | null;
  tokens: number;
}

export function textRoutes({ store, model, rules, servedAdapter }: Service): Hono {
  const routes = new Hono();

  function refuseWithHooks(c: Context): void {
    if (!rules.hooks) return;
    throw new CallError("unauthorized", `${c.req.path} is off, since this server's hooks would not see it.`, {
      status: 403,
    });
  }

  routes.post("/v1/score", async (c) => {
    refuseWithHooks(c);
    const json = await jsonOf(c, UNPROCESSABLE);
    const body = checked(json, ScoreBody, UNPROCESSABLE);
    if (!canTrain(model)) throw new CallError("invalid_request", "This engine cannot score a given reply.");
    const { request } = DIALECTS.chat.readRequest(await readBody(c), () => undefined);
    checkCounts(request);
    const { version } = chooseTarget(store, model, body.model, servedAdapter, permitOf(c));
    const conversation = { ...request, variables: templateVariables(model, request), now: Date.now() };
    const { prompt, reply } = await encodeReplyTo(model, body.completion, conversation);
    tokenCap(model, prompt.length + reply.length - 1);
    const [scores] = await model.learner.score([queryOf(prompt, reply)], { version });
    return c.json({
      logprobs: [...scores!.logprobs],
      tokens: Array.from(reply, (token) => model.renderer.tokenizer.decode([token])),
      prompt_tokens: prompt.length,
      completion_tokens: reply.length,
      logprob_sum: sum(scores!.logprobs),
    });
  });

  routes.post("/v1/completions", async (c) => {
    refuseWithHooks(c);
    const body = await jsonBody(c, CompletionBody, UNPROCESSABLE);
    if (model.kind === "relay") throw new CallError("invalid_request", "A relay does not complete plain text.");
    const prompt = await model.renderer.tokenizer.encode(body.prompt);
    const { overrides = {} } = rules;
    const pieces = piecesOf(model, {
      prompt,
      version: chooseTarget(store, model, body.model, servedAdapter, permitOf(c)).version,
      maxTokens: tokenCap(model, prompt.length, overrides.maxTokens ?? body.max_tokens ?? undefined),
      temperature: overrides.temperature ?? body.temperature ?? 1,
      topP: overrides.topP ?? body.top_p ?? 1,
      topK: overrides.topK ?? 0,
      minP: overrides.minP ?? 0,
      seed: body.seed ?? undefined,
      stopTokens: model.renderer.stopTokens,
      stopStrings: [body.stop ?? []].flat(),
      cacheSalt: cacheSaltOf(permitOf(c).keyName),
      signal: c.req.raw.signal,
    });
    const head = { id: `cmpl-${newId()}`, object: "text_completion", created: Math.floor(Date.now() / 1000) };
    const bodyOf = ({ text, finishReason, tokens }: Piece): object => ({
      ...head,
      model: body.model || model.name,
      choices: [{ index: 0, text, logprobs: null, finish_reason: finishReason }],
      usage: finishReason && {
        prompt_tokens: prompt.length,
        completion_tokens: tokens,
        total_tokens: prompt.length + tokens,
      },
    });
    if (body.stream) return streamed(c, pieces, bodyOf);
    const all: Piece[] = [];
    for await (const piece of pieces) all.push(piece);
    return c.json(bodyOf({ ...all.at(-1)!, text: all.map(({ text }) => text).join("") }));
  });

  return routes;
}

function streamed(c: Context, pieces: AsyncIterable<Piece>, bodyOf: (piece: Piece) => object): Response {
  return streamSSE(c, async (stream) => {
    try {
      for await (const piece of pieces) await stream.writeSSE({ data: JSON.stringify(bodyOf(piece)) });
      await stream.writeSSE({ data: "[DONE]" });
    } catch (error) {
      await stream.writeSSE({ data: JSON.stringify({ error: openAiError(asCallError(error)) }) });
    }
  });
}

async function* piecesOf(model: TokenModel, request: SampleRequest & { stopStrings: string[] }): AsyncGenerator<Piece> {
  const spell = model.renderer.tokenizer.decodeStream();
  const unsent = new MarkerReader();
  let tokens = 0;
  for await (const event of model.sampler.sample(request)) {
    if (event.type === "end") return yield { text: unsent.rest(), finishReason: event.finishReason, tokens };
    tokens += event.tokens.length;
    for (const token of event.tokens) if (!request.stopTokens.includes(token)) unsent.add(spell(token));
    const { text, marker } = unsent.next(request.stopStrings);
    if (marker !== undefined) return yield { text, finishReason: "stop", tokens };
    if (text !== "") yield { text, finishReason: null, tokens };
  }
  throw new CallError("provider", "The engine's reply broke off before its end.");
}

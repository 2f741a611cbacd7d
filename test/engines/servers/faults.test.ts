import { once } from "node:events";
import type { ServerResponse } from "node:http";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { bodyWithIds } from "../../../src/engines/servers/wire.ts";
import { type Wire, writeEvents } from "../../support/fake-token-server.ts";
import { sampleRequest } from "../sampler-contract.ts";
import { ENGINES, openFake, PROMPT } from "./open-fake.ts";

const failure = (message: RegExp, kind = "provider") => ({ kind, message: expect.stringMatching(message) });

/** Changes one chunk in place. */
const editing = (index: number, edit: (chunk: Wire) => void) => (chunks: Wire[]) => {
  edit(chunks.at(index));
  return chunks;
};

const SET_LOGPROB = {
  vllm: (chunk: Wire, logprob: unknown) => Object.assign(chunk.choices[0].logprobs.content[0], { logprob }),
  sglang: (chunk: Wire, logprob: unknown) => chunk.meta_info.output_token_logprobs.at(-1).splice(0, 1, logprob),
  llamacpp: (chunk: Wire, logprob: unknown) => Object.assign(chunk.completion_probabilities[0], { logprob }),
};

const OVERFLOW = {
  vllm: "The decoder prompt (length 300) is longer than the maximum model length of 256.",
  sglang: "Requested token count exceeds the model's maximum context length.",
  llamacpp: "request (300 tokens) exceeds the available context size (256 tokens), try increasing it",
};

describe.each(ENGINES)("%s", (engine) => {
  test("a token is passed on before the next exists, and leaving the loop hangs up", async () => {
    const { fake, sampler } = await openFake({ engine });
    let closed: Promise<unknown> | undefined;
    fake.options.respond = (response, chunks) => {
      closed = once(response, "close");
      writeEvents(response, chunks.slice(0, 1));
    };
    for await (const event of sampler.sample(sampleRequest(PROMPT))) {
      expect(event).toMatchObject({ type: "tokens", tokens: { length: 1 } });
      break;
    }
    await closed;
  });

  test("aborting in the middle of a stream cancels the call", async () => {
    const { fake, sampler } = await openFake({ engine });
    fake.options.respond = (response, chunks) => writeEvents(response, chunks.slice(0, 1));
    const controller = new AbortController();
    const read = async () => {
      for await (const _ of sampler.sample(sampleRequest(PROMPT, { signal: controller.signal }))) controller.abort();
    };
    await expect(read()).rejects.toMatchObject({ kind: "cancelled" });
  });

  test("a stream that ends early is an error, however politely it ends", async () => {
    const { fake, run } = await openFake({ engine });
    fake.options.tamper = (chunks) => chunks.slice(0, 2);
    await expect(run()).rejects.toMatchObject(failure(/ended before it was finished/));
    fake.options.respond = (response: ServerResponse, chunks) => {
      writeEvents(response, chunks);
      response.socket!.end();
    };
    await expect(run()).rejects.toMatchObject(failure(/connection .* failed/));
  });

  test("an error inside a stream keeps its status and loses the key", async () => {
    const { fake, run } = await openFake({ engine }, { apiKey: "sk-secret-1234" });
    fake.options.tamper = (chunks) => [chunks[0], { error: { message: "No memory for sk-secret-1234", code: 503 } }];
    await expect(run()).rejects.toMatchObject({ kind: "provider", status: 503, message: "No memory for [key]" });
  });

  test("the server's own overflow, as a status or an event, is a context_length error", async () => {
    const { fake, run } = await openFake({ engine });
    const error = { message: OVERFLOW[engine], code: 400 };
    fake.options.tamper = () => [{ error }];
    await expect(run()).rejects.toMatchObject({ kind: "context_length", status: 400 });
    fake.options.respond = (response) => response.writeHead(400).end(JSON.stringify({ error }));
    await expect(run()).rejects.toMatchObject({ kind: "context_length", status: 400 });
  });

  test("a floor, a null or a logit in place of a logprob is an error", async () => {
    const { fake, run } = await openFake({ engine });
    for (const value of [-9999, -3.4028235e38, null, 12.5]) {
      fake.options.tamper = editing(1, (chunk) => SET_LOGPROB[engine](chunk, value));
      await expect(run()).rejects.toMatchObject(failure(/no real logprob/));
    }
  });

  test("a reply is cut to the room that the prompt leaves", async () => {
    const { run } = await openFake({ engine, contextLength: 30 });
    const reply = await run({ prompt: new Uint32Array(27).fill(97), maxTokens: 1000 });
    expect(reply).toMatchObject({ finishReason: "length", tokens: { length: 3 } });
  });

  test("a schema reaches the server as it was written", async () => {
    const { fake, run } = await openFake({ engine });
    const jsonSchema = '{"properties":{"b":{"minimum":1.0},"2":{},"1":{}}}';
    await run({ jsonSchema });
    expect(fake.requests[0]!.text).toContain(engine === "llamacpp" ? jsonSchema : JSON.stringify(jsonSchema));
  });
});

test.each<[(typeof ENGINES)[number], string, number, (chunk: Wire) => unknown, RegExp]>([
  ["vllm", "a token without a logprob", 1, (c) => c.choices[0].token_ids.push(5), /1 logprobs for 2 tokens/],
  ["vllm", "another token's logprob", 1, (c) => c.choices[0].token_ids.fill(5), /logprob of another/],
  ["vllm", "an abort", -2, (c) => Object.assign(c.choices[0], { finish_reason: "abort" }), /cut short: abort/],
  ["sglang", "a token without a logprob", -1, (c) => c.meta_info.completion_tokens++, /logprobs for 7 tokens/],
  ["sglang", "another token's logprob", 1, (c) => c.output_ids.fill(5), /logprob of another/],
  ["sglang", "a shortened prompt", 0, (c) => c.meta_info.prompt_tokens--, /cut the prompt from 5 tokens to 4/],
  [
    "sglang",
    "an abort",
    -1,
    (c) => Object.assign(c.meta_info.finish_reason, { type: "abort", message: "Aborted" }),
    /Aborted/,
  ],
  [
    "llamacpp",
    "a drafted token's logprob of 0",
    1,
    (c) => Object.assign(c.completion_probabilities[0], { logprob: 0, top_logprobs: [] }),
    /turn off speculation/,
  ],
])("%s: %s is an error", async (engine, _, index, edit, message) => {
  const { fake, run } = await openFake({ engine });
  fake.options.tamper = editing(index, edit);
  await expect(run()).rejects.toThrow(message);
});

test("older builds of vLLM, which spell an id as token_id:N, give the same reply", async () => {
  const { fake, run } = await openFake({ engine: "vllm" });
  const current = await run({ topLogprobs: 2 });
  fake.options.tamper = (chunks) =>
    JSON.parse(JSON.stringify(chunks).replace(/"token_id":(\d+)/g, '"token":"token_id:$1"'));
  expect(await run({ topLogprobs: 2 })).toMatchObject({ tokens: current.tokens, alternatives: current.alternatives });
});

test("prompt ids that SGLang puts before the completion are not taken for sampled ones", async () => {
  const { fake, run } = await openFake({ engine: "sglang" });
  const { tokens } = await run();
  fake.options.tamper = (chunks) => chunks.map((chunk) => ({ ...chunk, output_ids: [...PROMPT, ...chunk.output_ids] }));
  expect((await run()).tokens).toEqual(tokens);
});

test("ids are written as JSON.stringify writes them", () => {
  const id = fc.oneof({ arbitrary: fc.nat(2 ** 20 - 1), weight: 50 }, fc.nat(2 ** 32 - 1));
  const property = fc.property(fc.array(id), (ids) => {
    expect(bodyWithIds("ids", Uint32Array.from(ids), { n: 1 })).toBe(JSON.stringify({ ids, n: 1 }));
  });
  fc.assert(property, { seed: 1 });
});

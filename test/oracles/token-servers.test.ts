// Our clients against vLLM's and SGLang's own code: their classes validate each request, refusing unknown fields,
// and their reply writers answer it. Only the model is scripted.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Sampler } from "../../src/engines/sampler.ts";
import { openTokenServer } from "../../src/engines/servers/token-server.ts";
import { collect, sampleRequest } from "../engines/sampler-contract.ts";
import { pythonEnv, pythonIn } from "../support/python.ts";
import { scratchFolder } from "../support/scratch.ts";
import { writeTinyAdapter, writeTinyModel } from "../support/tiny-model.ts";
import { toyTokenizer } from "../support/toy-model.ts";

const wheels = fileURLToPath(new URL("../../.cache/server-wheels/", import.meta.url));
const config = { num_hidden_layers: 3, num_experts_per_tok: 2 };
const model = { model: "scripted", tokenizer: toyTokenizer, config };
const PROMPT = [1, 2, 3, 4];
const SCHEMA = '{"type":"object"}';

const SHARED_NAMES = {
  temperature: 0.5,
  top_k: 5,
  top_p: 0.9,
  min_p: 0.1,
  frequency_penalty: 0.25,
  presence_penalty: -0.5,
  repetition_penalty: 1.5,
  logit_bias: { 7: -2 },
  stop: ["END"],
  stop_token_ids: [99],
};
const OWN_NAMES = {
  vllm: { max_tokens: 9, seed: 11, structured_outputs: { json: SCHEMA } },
  sglang: { max_new_tokens: 9, sampling_seed: 11, json_schema: SCHEMA },
};

describe.each([
  { engine: "vllm", flags: [] },
  { engine: "sglang", flags: [] },
  { engine: "sglang", flags: ["--incremental-streaming-output"] },
] as const)("$engine $flags", ({ engine, flags }) => {
  let url: string;
  let sampler: Sampler;
  let stop: () => void;

  beforeAll(async () => {
    const script = fileURLToPath(new URL(`${engine}-server.py`, import.meta.url));
    const wheel = join(wheels, readdirSync(wheels).find((name) => name.startsWith(engine))!);
    const child = spawn(pythonIn(), [script, wheel, ...flags], {
      env: pythonEnv,
      stdio: ["ignore", "pipe", "inherit"],
    });
    stop = () => child.kill();
    url = String(await Promise.race([once(child.stdout, "data"), once(child, "exit")])).trim();
    sampler = await openTokenServer({ ...model, engine, urls: [url], routing: true, samplingMasks: true });
  });
  afterAll(async () => {
    stop();
    await sampler?.close();
  });

  test("its context length is read", () => expect(sampler.contextLength).toBe(64));

  test("a request with no settings is valid, and ends at the cap", async () => {
    const reply = await collect(sampler, sampleRequest(PROMPT, { maxTokens: 2 }));
    expect(reply).toMatchObject({ tokens: [97, 98], finishReason: "length" });
  });

  test.each([true, false])("every setting is understood and all of the reply is read (stream: %s)", async (stream) => {
    const request = sampleRequest(PROMPT, {
      stream,
      maxTokens: 9,
      temperature: 0.5,
      topK: 5,
      topP: 0.9,
      minP: 0.1,
      frequencyPenalty: 0.25,
      presencePenalty: -0.5,
      repetitionPenalty: 1.5,
      logitBias: { 7: -2 },
      seed: 11,
      topLogprobs: 2,
      stopTokens: [99],
      stopStrings: ["END"],
      jsonSchema: SCHEMA,
      cacheSalt: "team/policy@2",
      routingFrom: 3,
    });
    const reply = await collect(sampler, request);
    const understood = await (await fetch(`${url}/last`)).json();
    expect(understood).toMatchObject({ ...SHARED_NAMES, ...OWN_NAMES[engine], cache_salt: expect.any(String) });

    const tokens = [97, 98, 99];
    expect(reply).toMatchObject({
      tokens,
      logprobs: tokens.map((token) => -token / 128),
      alternatives: tokens.map((id) => [0, 1].map((rank) => ({ token: id + rank, logprob: -id / 128 - rank }))),
      finishReason: "stop",
      cachedTokens: 2,
      samplingMask: { ids: Uint32Array.of(97, 98, 98, 99, 99, 100), counts: Uint32Array.of(2, 2, 2) },
    });
    expect(reply.routing).toMatchObject({ start: 3, layers: 3, topK: 2 });
    expect([...reply.routing!.experts]).toEqual(Array.from({ length: 18 }, (_, index) => 250 + index));
  });

  test("a version is loaded at its own scale, loaded again after a restart, and unloaded at the end", async () => {
    const get = async (path: string) => (await fetch(url + path)).json();
    const shape = { rank: 4, alpha: 6, rankStabilised: true };
    const version = await writeTinyAdapter(writeTinyModel(scratchFolder()), join(scratchFolder(), "1"), shape);
    const paired = await openTokenServer({ ...model, engine, urls: [url], paired: true });
    for (const stream of [true, false]) {
      await collect(paired, sampleRequest(PROMPT, { version, stream }));
      expect(await get("/last")).toMatchObject({ scale: 3 });
      await collect(paired, sampleRequest(PROMPT));
      expect(await get("/last")).toMatchObject({ scale: null });
      if (stream) await get("/restart");
    }
    expect(await get("/loaded")).toEqual([expect.stringMatching(/^turnloom-tiny-1-/)]);
    await paired.close();
    expect(await get("/loaded")).toEqual([]);
  });

  test("a value that the server's own checks refuse comes back as its error", async () => {
    await expect(collect(sampler, sampleRequest(PROMPT, { presencePenalty: 5 }))).rejects.toThrow(/\[-2, 2\]/);
  });
});

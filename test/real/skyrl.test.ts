// The tinker engine against a real SkyRL server, with the embedded engine on the same weights as the oracle.
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import type { Learner, Query } from "../../src/engines/learner.ts";
import type { SampledTokens, SampleEnd, Sampler } from "../../src/engines/sampler.ts";
import { fetchRemoteVersion } from "../../src/engines/tinker/download.ts";
import type { Engine } from "../../src/engines/tinker/engine.ts";
import { readPointer } from "../../src/engines/tinker/pointer.ts";
import { SamplingSession } from "../../src/engines/tinker/sampling-session.ts";
import { promptScores } from "../../src/engines/tinker/scoring.ts";
import { Server } from "../../src/engines/tinker/server.ts";
import { openModel } from "../../src/gateway/model.ts";
import type { TrainableModel } from "../../src/learn/sequences.ts";
import { hindsightBlock } from "../../src/learn/teacher-prompt.ts";
import type { TrainOptions } from "../../src/learn/train/options.ts";
import { findVersion } from "../../src/store/adapters.ts";
import { findSample } from "../../src/store/feedback.ts";
import { publishVersion } from "../../src/store/publish-version.ts";
import type { Version } from "../../src/trace/trace.ts";
import {
  ADAM,
  allLogprobs,
  describeLearner,
  queryFrom,
  saved,
  trainFor,
  versionAt,
} from "../engines/learner-contract.ts";
import { collect, describeSampler, expectClose, sampleRequest } from "../engines/sampler-contract.ts";
import { faultyServer } from "../engines/tinker/faulty-server.ts";
import { harness, letters } from "../learn/train/harness.ts";
import { turnloom } from "../support/cli.ts";
import { scriptedModel } from "../support/gateway.ts";
import { learningServer, QUICK } from "../support/learning-server.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startSkyrl } from "../support/skyrl.ts";
import { writeTinyModel } from "../support/tiny-model.ts";
import { tinyId, writeTinyTokenizer } from "../support/tiny-tokenizer.ts";

const root = mkdtempSync(join(tmpdir(), "turnloom-"));
const folder = join(root, "tiny");
writeTinyModel(folder, { vocabSize: tinyId("</tool_call>") + 1, layers: 1, config: { dtype: "float32" } });
writeTinyTokenizer(folder);
const skyrl = await startSkyrl(folder, join(root, "server"));

const connect = async (url = skyrl.url, onNotice?: (message: string) => void) =>
  (await openModel({ engine: "tinker", model: folder, urls: [url], onNotice })) as TrainableModel;
const opened = Promise.all([connect(), openModel({ model: folder }) as Promise<TrainableModel>]);
const [remote, local] = await opened.catch((error) => skyrl.stop().then(() => Promise.reject(error)));
afterAll(async () => {
  await Promise.all([remote.close(), local.close()]);
  await skyrl.stop();
  rmSync(root, { recursive: true });
});

const adam = { ...ADAM, weightDecay: 0 };
const shape = { rank: 16, alpha: 32, seed: 1 };
const queries = [queryFrom([5, 6, 7, 8, 20, 21, 22], 4), queryFrom([9, 6, 7], 1)];
const scoresUnder = async (learner: Learner, version?: Version) =>
  allLogprobs(await learner.score(queries, { version }));

async function openDraft(learner = remote.learner) {
  const draft = await learner.open(shape);
  onTestFinished(() => draft.close());
  return draft;
}

function fileOf(rows: object[]) {
  const path = join(scratchFolder(), "rows.jsonl");
  writeFileSync(path, rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
  return path;
}

async function checkpointsOf({ folder }: Version) {
  const run = readPointer(folder).state.split("/")[2];
  return (await (await fetch(`${skyrl.url}/api/v1/training_runs/${run}/checkpoints`)).json()).checkpoints;
}

describeLearner("SkyRL", { open: async () => remote.learner, adam, shape });
describeSampler("SkyRL", { open: async () => (await connect()).sampler, prompt: Uint32Array.of(3, 14, 15, 92) });

test("prompt logprobs, which SkyRL starts at the second token, are the embedded engine's", async () => {
  const server = await Server.connect({ url: skyrl.url, model: folder });
  onTestFinished(() => server.close());
  const sampler = await SamplingSession.open(await server.session(), { base_model: server.baseModel });
  const scores = await Promise.all(queries.map((query) => promptScores({ server } as Engine, sampler, query)));
  expectClose(allLogprobs(scores), await scoresUnder(local.learner), 1e-4);
});

test("a downloaded adapter gives the server's logprobs and reply here, and discarding it empties the server", async () => {
  const draft = await openDraft();
  await trainFor(3, draft, queries, adam);
  const version = await saved(draft);
  const copy = versionAt(join(scratchFolder(), "peft"));
  await fetchRemoteVersion(version.folder, copy.folder);
  const scores = await scoresUnder(remote.learner, version);
  expectClose(await scoresUnder(local.learner, copy), scores, 1e-4);
  expect(scores[0]! - (await scoresUnder(local.learner))[0]!).toBeGreaterThan(0.5);

  const there = await collect(remote.sampler, sampleRequest([5, 6, 7, 8], { version }));
  const here = await collect(local.sampler, sampleRequest([5, 6, 7, 8], { version: copy }));
  expect(there.tokens).toEqual(here.tokens);
  expectClose(there.logprobs, here.logprobs, 1e-4);

  expect(await checkpointsOf(version)).toHaveLength(1);
  await remote.learner.discard!(version);
  expect(await checkpointsOf(version)).toEqual([]);
});

test("sampling from an earlier version leaves the weights in training where they are", async () => {
  const draft = await openDraft();
  await trainFor(1, draft, queries, adam);
  const version = await saved(draft);
  await trainFor(2, draft, queries, adam);
  const before = await draft.score!(queries);
  await collect(remote.sampler, sampleRequest([5, 6], { version }));
  expect(await draft.score!(queries)).toEqual(before);
});

/** The embedded engine gets SkyRL's rollouts, so that both learn from the same ones. */
function sharedRollouts() {
  const drawn = new Map<string, (SampledTokens | SampleEnd)[]>();
  const sampler: Sampler = {
    ...remote.sampler,
    async *sample(request) {
      const key = `${request.seed} ${request.prompt}`;
      if (!drawn.has(key)) {
        const events = [];
        for await (const event of remote.sampler.sample(request)) events.push(event);
        drawn.set(key, events);
      }
      yield* drawn.get(key)!;
    },
  };
  return sampler;
}

describe("from the same weights, steps on SkyRL are the embedded engine's", () => {
  const pairs = () =>
    fileOf([0, 1, 2, 3].map((at) => ({ prompt: `n ${at}`, chosen: "yes".slice(at % 2), rejected: "no" })));
  const rewarded = () => letters({ rewards: { rank: ({ rollout }) => rollout } });
  const corrected = () => letters({ rewards: { right: () => ({ score: 0, feedback: "Say ok." }) } });

  test.each([
    ["sft", letters, {}],
    ["grpo", rewarded, { beta: 0.1, maxStaleness: 0 }],
    ["grpo", rewarded, { beta: 0.1, maxStaleness: 1 }],
    ["dpo", pairs, {}],
    ["orpo", pairs, {}],
    ["sdpo", corrected, {}],
  ] as const)("%s %#", async (method, source, own) => {
    const start = await saved(await openDraft());
    const [sampler, input] = [sharedRollouts(), source()];
    async function run(model: TrainableModel, more: Partial<TrainOptions>) {
      const { store, train, steps } = harness({ ...model, sampler });
      const save = async (to: string) =>
        model === local ? fetchRemoteVersion(start.folder, to) : (await openDraft()).save(to);
      await publishVersion(store, {
        adapter: "start",
        baseModel: model.name,
        replaces: undefined,
        origin: { lesson: "" },
        save,
      });
      const options = {
        method,
        from: "start",
        steps: 2,
        learningRate: 1e-3,
        maxGradNorm: 0,
        warmup: 0,
        ...own,
        ...more,
      };
      const result = await train(input, options);
      return { ...result, steps: steps(result), version: findVersion(store, result.adapter!, model.name)! };
    }
    const there = await run(remote, {});
    const here = await run(local, { teacherTopK: 0 });

    // The second loss is that of the weights after the first step. Later steps part ways a little, since SkyRL gives
    // the projections that it fuses one matrix A between them.
    expect(there.steps[0]!.gradNorm! / here.steps[0]!.gradNorm!).toBeCloseTo(1, 3);
    expect(there.steps.map(({ loss }) => loss)).toEqual(here.steps.map(({ loss }) => expect.closeTo(loss!, 3)));
    const base = await scoresUnder(local.learner);
    const moves = async (learner: Learner, version: Version) =>
      (await scoresUnder(learner, version)).map((logprob, at) => logprob - base[at]!);
    const expected = await moves(local.learner, here.version);
    expectClose(await moves(remote.learner, there.version), expected, 0.1 * Math.max(...expected.map(Math.abs)));
    expect(there.notes.some((note) => /sampled.token/.test(note))).toBe(method === "sdpo");
  });
});

test("SFT lowers the loss, and a run that is resumed has the losses of one that never stopped", async () => {
  const { train, steps } = harness(remote);
  const options = { method: "sft", steps: 6, checkpointEvery: 2, learningRate: 0.003 } as const;
  const losses = steps(await train(letters(), { ...options, adapter: "whole" })).map(({ loss }) => loss!);
  expect(losses.at(-1)).toBeLessThan(losses[0]! / 2);
  let taken = 0;
  function onProgress({ type }) {
    if (type === "step" && ++taken === 3) throw new Error("power cut");
  }
  await expect(train(letters(), { ...options, onProgress })).rejects.toThrow("power cut");
  const resumed = await train(letters(), { ...options, resume: true });
  expectClose(
    steps(resumed).map(({ loss }) => loss!),
    losses,
    1e-4,
  );
});

test("the command line trains and exports on SkyRL, and keeps the key out of its home and its output", async () => {
  const cwd = scratchFolder();
  const rows = [0, 1, 2, 3].map((at) => ({ prompt: `n ${at}`, completion: "ok" }));
  const options = { cwd, env: { TURNLOOM_ENGINE_KEY: "tml-never-stored", TURNLOOM_LEARNER_KEY: "tml-never-stored" } };
  const engine = ["--engine", "tinker", "--url", skyrl.url, "--model", folder];
  const training = [
    "--method",
    "sft",
    "--steps",
    "2",
    "--adapter",
    "mine",
    "--validate-every",
    "0",
    "--test-limit",
    "0",
  ];
  const trained = await turnloom(["train", fileOf(rows), ...training, ...engine, "--json"], options);
  expect(trained, trained.stderr).toMatchObject({ code: 0, stderr: expect.stringContaining("does not clip") });
  expect(JSON.parse(trained.stdout)).toMatchObject({ adapter: "mine@1", steps: 2 });
  const exported = await turnloom(["adapters", "export", "mine", "--out", "peft"], options);
  expect(exported.code, exported.stderr).toBe(0);
  const version = versionAt(join(cwd, ".turnloom", "adapters", "mine", "1"));
  expectClose(
    await scoresUnder(local.learner, versionAt(join(cwd, "peft"))),
    await scoresUnder(remote.learner, version),
    1e-4,
  );

  const files = readdirSync(cwd, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const written = files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), "latin1"));
  expect([trained.stderr, exported.stderr, ...written].join()).not.toContain("never-stored");
});

describe("both engines score the teacher's text that they report", () => {
  const BLOCK = hindsightBlock("Be brief.");
  const turn = (role: string, content: string) => `<|im_start|>${role}\n${content}<|im_end|>\n`;
  const call = '<tool_call>\n{"name": "add", "arguments": {}}\n</tool_call>';
  const cases = {
    "after a system prompt and an earlier turn": {
      script: ["One.", "Two."],
      first: {
        messages: [
          { role: "system", content: "Rules." },
          { role: "user", content: "A" },
        ],
      },
      next: () => ({ role: "user", content: "B" }),
      ending: turn("system", "Rules.") + turn("user", "A") + turn("assistant", "One.") + turn("user", `B\n\n${BLOCK}`),
    },
    "after a tool result": {
      script: [call, "Two."],
      first: { messages: [{ role: "user", content: "A" }], tools: [{ type: "function", function: { name: "add" } }] },
      next: ({ tool_calls }) => ({ role: "tool", content: "2", tool_call_id: tool_calls[0].id }),
      ending: turn("assistant", call) + turn("tool", "2") + turn("user", BLOCK),
    },
  };

  test.each(Object.entries(cases))("%s", async (_, { script, first, next, ending }) => {
    const advantages = [];
    for (const { learner, renderer } of [remote, local]) {
      const scored: Query[] = [];
      const score: Learner["score"] = (asked, options) => {
        scored.push(...asked);
        return learner.score(asked, options);
      };
      const model = { ...(await scriptedModel(script, { renderer })), learner: { ...learner, score } };
      const { reply, send, store } = await learningServer(model, { training: QUICK });
      const { message } = (await reply({ ...first, max_tokens: 99 })).choices[0];
      const messages = [...first.messages, message, next(message)];
      await reply({ ...first, messages });
      const prompt = messages.findLast(({ role }) => role === "user").content;
      const request = { lora_id: "default", prompt, response: "Two.", feedback: "Be brief." };
      const answer = await (await send({ requests: [request] })).json();

      const [text] = answer.distill_result.metadata.teacher_scored_texts;
      expect(text.slice(text.indexOf(ending))).toBe(`${ending}<|im_start|>assistant\nTwo.<|im_end|>`);
      expect(scored.map(({ tokens }) => renderer.tokenizer.decode(tokens))).toContain(text);
      advantages.push(findSample(store, answer.results[0].id)!.advantages);
    }
    expectClose(advantages[0], advantages[1], 1e-3);
  });
});

test("feedback on SkyRL's own reply makes the version that answers next, and says which loss it used", async () => {
  const { reply, give, read } = await learningServer(remote, { training: { ...QUICK, learning_rate: 0.01 } });
  const before = await reply({ logprobs: true, temperature: 0.7 });
  const result = await give(before.id);
  expect(result).toMatchObject({ status: "trained", version: 1 });
  const record = await read(result.id);
  expect(record.steps[0].mean_is_ratio).toBeCloseTo(1, 3);
  expect(JSON.stringify(record)).toMatch(/sampled.token/);
  expect((await reply({ logprobs: true, temperature: 0.7 })).choices[0].logprobs).not.toEqual(
    before.choices[0].logprobs,
  );
});

describe("no step is doubled or lost", () => {
  async function lesson(learner: Learner, midway = async () => {}) {
    const draft = await openDraft(learner);
    await trainFor(1, draft, queries, adam);
    await saved(draft);
    await trainFor(1, draft, queries.slice(1), adam);
    await midway();
    await trainFor(1, draft, queries.slice(0, 1), adam);
    const version = await saved(draft);
    await draft.close();
    return scoresUnder(learner, version);
  }

  test("where each kind of request arrives and its answer is lost, and a step's result is gone", async () => {
    const expected = await lesson(remote.learner);
    // The faults leave a model behind, and slots are few.
    await remote.close();
    const proxy = await faultyServer(async ({ method, route, headers, body }) => {
      const init = {
        method,
        headers: { "content-type": headers["content-type"]! },
        body: body.length > 0 ? body : undefined,
      };
      const answer = await fetch(`${skyrl.url}/api/v1/${route}`, init);
      const bytes = new Uint8Array(await answer.arrayBuffer());
      return {
        status: answer.status,
        headers: { "content-type": answer.headers.get("content-type") ?? "" },
        body: bytes,
      };
    });
    onTestFinished(proxy.close);
    const { learner, close } = await connect(proxy.url);
    onTestFinished(close);
    await (await learner.open(shape)).close();

    const faulted = new Set<string>();
    const routes = [
      "forward_backward",
      "optim_step",
      "save_weights",
      "load_weights",
      "create_model",
      "retrieve_future",
    ];
    let steps = 0;
    proxy.fault = async ({ route }, deliver) => {
      if (route === "optim_step") steps++;
      const name = route === "retrieve_future" && steps === 3 ? "gone" : route;
      if (!routes.includes(route) || faulted.has(name)) return undefined;
      faulted.add(name);
      await deliver();
      return name === "gone" ? { status: 410 } : "drop";
    };
    expectClose(await lesson(learner), expected, 1e-5);
    expect([...faulted].sort()).toEqual([...routes, "gone"].sort());
  });

  test("where the server is killed and started again", async () => {
    const notices: string[] = [];
    const { learner, close } = await connect(skyrl.url, (message) => notices.push(message));
    onTestFinished(close);
    const expected = await lesson(learner);
    expectClose(await lesson(learner, skyrl.restart), expected, 1e-5);
    expect(notices.join()).toMatch(/not loaded.*Rebuilding/s);
  });
});

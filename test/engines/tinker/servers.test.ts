import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { create } from "tar";
import { expect, onTestFinished, test, vi } from "vitest";
import { encodeSafetensors } from "../../../src/engines/embedded/safetensors.ts";
import { resolveAddress } from "../../../src/engines/tinker/address.ts";
import { chunksOf } from "../../../src/engines/tinker/chunks.ts";
import { backwardPass } from "../../../src/engines/tinker/datums.ts";
import { fetchRemoteVersion } from "../../../src/engines/tinker/download.ts";
import { passToJson } from "../../../src/engines/tinker/json.ts";
import { passToProtobuf } from "../../../src/engines/tinker/protobuf.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { randomTensor } from "../../support/tiny-model.ts";
import { ADAM, allLogprobs, likelier, queryFrom, SHAPE, saved, trainFor, versionAt } from "../learner-contract.ts";
import { collect, expectClose, sampleRequest } from "../sampler-contract.ts";
import { fakeTinker, openFake, QUICK_RETRIES } from "./fake-tinker.ts";
import { faultyServer } from "./faulty-server.ts";

const queries = [queryFrom([5, 6, 7, 8], 2), queryFrom([5, 6, 9], 1), queryFrom([7, 8, 6, 5, 4], 1)];
const KEY = "tml-secret-key";

test("a server that takes means gets the gradient that one that sums does", async () => {
  const norms = [];
  for (const reduction of ["sum", "mean"] as const) {
    const draft = await (await openFake({ reduction })).learner.open(SHAPE);
    await draft.accumulate(queries, (logprobs) => logprobs.map((row) => row.map((_, at) => at - 0.5)));
    await draft.accumulate(queries.slice(1), likelier);
    norms.push((await draft.step(ADAM)).gradNorm);
  }
  expect(norms[1]).toBeCloseTo(norms[0]!, 5);
});

test("a server that reduces in any other way samples, and is refused for training", async () => {
  const { fake, learner, sampler } = await openFake({ reduction: "token-mean" });
  await expect(learner.open(SHAPE)).rejects.toThrow(/reduces a loss neither as a sum/);
  expect(fake.models.size).toBe(0);
  expect((await collect(sampler, sampleRequest([5]))).tokens).toHaveLength(6);
});

test("scores are the trainer's, wherever a server's prompt logprobs and top ids start", async () => {
  const tops = [];
  for (const firstRow of [0, 1] as const) {
    const { learner } = await openFake({ firstRow });
    const draft = await learner.open(SHAPE);
    await trainFor(1, draft, queries, { ...ADAM, learningRate: 0.5 });
    const scores = await learner.score(queries, { version: await saved(draft), topK: 2 });
    expectClose(allLogprobs(scores), allLogprobs(await draft.score!(queries)), 1e-6);
    expect(await draft.score!(queries, { topK: 2 })).toEqual(scores);
    const wide = queries.map((query, at) => ({ ...query, targets: scores[at]!.top!.ids }));
    expectClose(
      allLogprobs(await draft.score!(wide)),
      scores.flatMap(({ top }) => [...top!.logprobs]),
      1e-6,
    );
    tops.push(scores);
  }
  expect(tops[1]).toEqual(tops[0]);
});

test("a repeated query runs once, and a step is queued before its backward passes are awaited", async () => {
  const { fake, learner } = await openFake({ config: { fwdbwd_max_chunk_len: 1 } });
  const draft = await learner.open(SHAPE);
  await draft.accumulate([...queries, queries[0]!, queryFrom([5, 6, 9], 2)], likelier);
  fake.seen.length = 0;
  await draft.step(ADAM);
  const thrice = (route: string) => [route, route, route];
  expect(fake.seen.map(({ route }) => route)).toEqual([
    ...thrice("forward_backward"),
    "optim_step",
    "retrieve_future",
    ...thrice("retrieve_future"),
  ]);
});

test("chunks keep every datum in order, and stay under the limits as they are really encoded", () => {
  const place = { modelId: `${"f".repeat(36)}:train:1000`, seqId: 2 ** 30 };
  const lengths = fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 1, maxLength: 30 });
  const property = fc.property(lengths, fc.constantFrom("json", "protobuf"), (all, encoding) => {
    const sheets = all.map((length) => {
      const input = new Uint32Array(length).fill(9_999_999);
      return { input, targets: input, width: 1, slopes: new Float32Array(length).fill(1.2345678e-6) };
    });
    const pass = backwardPass(sheets, "mean");
    const chunks = chunksOf(pass, encoding, { datums: 7, bytes: 7000 });
    expect(chunks.flatMap(({ data }) => data).every((datum, at) => datum === pass.data[at])).toBe(true);
    expect(chunks.flatMap(({ data }) => data)).toHaveLength(all.length);
    for (const chunk of chunks) {
      const encoded = encoding === "json" ? JSON.stringify(passToJson(chunk, place)) : passToProtobuf(chunk, place);
      expect(chunk.data.length <= 7 && encoded.length <= 7000).toBe(true);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});

test("discarding a version, a save that fails and closing leave nothing on the server", async () => {
  const { fake, learner, sampler } = await openFake();
  const draft = await learner.open(SHAPE);
  const version = await saved(draft);
  await expect(draft.save(join(version.folder, "tinker.json", "below"))).rejects.toThrow("Cannot save");
  expect(fake.checkpoints.size).toBe(2);
  await learner.discard!(version);
  await sampler.close();
  expect([fake.checkpoints.size, fake.models.size, fake.notices]).toEqual([0, 0, []]);
});

test("heartbeats keep coming while nothing else happens", async () => {
  const { fake } = await openFake({}, { timing: { ...QUICK_RETRIES, heartbeat: 2 } });
  const beats = () => fake.seen.filter(({ route }) => route === "session_heartbeat").length;
  const before = beats();
  await vi.waitUntil(() => beats() > before + 2, { timeout: 30_000 });
});

test("a sample that is abandoned is cancelled on the server", async () => {
  const { fake, sampler } = await openFake();
  const leave = new AbortController();
  fake.fault = ({ route }) => (route === "retrieve_future" ? sleep(0, leave.abort()) : undefined);
  await expect(collect(sampler, sampleRequest([5], { signal: leave.signal }))).rejects.toThrow("cancelled");
  await vi.waitUntil(() => fake.seen.some(({ route }) => route === "cancel_future"), { timeout: 30_000 });
});

test("the key is traded for tokens, renewed when refused, and neither is in a version or an error", async () => {
  const fake = await fakeTinker({ config: { pjwt_auth_enabled: true } });
  onTestFinished(fake.close);
  const tokens: string[] = [];
  let valid: string | undefined;
  fake.fault = ({ route, headers }) => {
    const given = headers["x-api-key"];
    const wanted = ["auth/token", "client/config"].includes(route) ? KEY : valid;
    if (given !== wanted) return { status: 401, body: { detail: `${given} is not valid` } };
    if (route !== "auth/token") return undefined;
    const claims = { exp: Date.now() / 1000 + 3600, number: tokens.length };
    valid = `head.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.signature`;
    tokens.push(valid);
    return { body: { jwt: valid } };
  };
  await expect(fake.open({ apiKey: "tml-wrong-key" })).rejects.toThrow(/\[key\] is not valid.*TURNLOOM_ENGINE_KEY/);

  const { learner, sampler } = await fake.open({ apiKey: KEY, url: `${fake.url}/api/v1/` });
  onTestFinished(sampler.close);
  valid = undefined;
  const { folder } = await saved(await learner.open(SHAPE));
  expect(tokens).toHaveLength(2);
  expect(readFileSync(join(folder, "tinker.json"), "utf8")).not.toMatch(/secret|signature/);
  fake.fault = () => ({ status: 403, body: { detail: `${KEY} and ${valid} are barred` } });
  await expect(learner.score(queries)).rejects.toThrow("[key] and [key] are barred");
});

test("the official SDK's key goes only to the official SDK's server", () => {
  const env = { TINKER_API_KEY: KEY, TINKER_BASE_URL: "http://127.0.0.1:1/" };
  expect(resolveAddress({}, env)).toEqual({ url: "http://127.0.0.1:1", apiKey: KEY });
  expect(resolveAddress({ url: "http://127.0.0.1:2" }, env).apiKey).toBeUndefined();
  expect(resolveAddress({ url: "http://127.0.0.1:2" }, { TINKER_API_KEY: KEY }).apiKey).toBeUndefined();
  expect(() => resolveAddress({}, {})).toThrow("TINKER_API_KEY");
});

test("a wrong model, a lone projection, a local adapter and a stopped server are refused by name", async () => {
  const { fake, learner } = await openFake();
  await expect(fake.open({ model: "other/model" })).rejects.toThrow(/does not run other\/model.*toy\/bigram/);
  await expect(learner.open({ ...SHAPE, targets: ["q_proj"] })).rejects.toThrow(/all four attention projections/);
  await expect(learner.open(versionAt(scratchFolder()))).rejects.toThrow("was not trained on a Tinker server");
  fake.close();
  await expect(fake.open()).rejects.toMatchObject({ name: "UsageError", message: expect.stringContaining(fake.url) });
});

test.each(["an archive", "single files"])("a version is fetched from %s, and the key stays home", async (form) => {
  const source = scratchFolder();
  const name = "base_model.model.model.layers.0.mlp.up_proj.lora_A.weight";
  const weights = Buffer.concat(encodeSafetensors(new Map([[name, randomTensor([2, 3], 1, 1)]])));
  writeFileSync(join(source, "adapter_model.safetensors"), weights);
  writeFileSync(join(source, "adapter_config.json"), JSON.stringify({ r: 2, lora_alpha: 32, target_modules: null }));
  writeFileSync(join(source, "notes.txt"), "Not wanted.");
  const files = readdirSync(source);
  await create({ cwd: source, prefix: "checkpoint", file: join(source, "archive") }, files);
  const bucket = await faultyServer(({ route }) => ({ body: readFileSync(join(source, route)) }));
  onTestFinished(bucket.close);

  const { fake, learner } = await openFake();
  const { folder } = await saved(await learner.open(SHAPE));
  fake.fault = ({ route }) => {
    const urls = Object.fromEntries(files.map((file) => [file, `${bucket.url}/${file}`]));
    if (route.endsWith("external_weights_urls")) return { body: { urls } };
    const redirects = route.endsWith("/archive") && form === "an archive";
    return redirects ? { status: 302, headers: { location: `${bucket.url}/archive` } } : undefined;
  };
  const destination = join(scratchFolder(), "peft");
  await fetchRemoteVersion(folder, destination, { apiKey: KEY });
  expect(readdirSync(destination)).toEqual(["adapter_config.json", "adapter_model.safetensors"]);
  expect(readFileSync(join(destination, "adapter_model.safetensors"))).toEqual(weights);
  expect(JSON.parse(readFileSync(join(destination, "adapter_config.json"), "utf8")).target_modules).toEqual([
    "up_proj",
  ]);
  expect(JSON.stringify(bucket.seen)).not.toContain(KEY);
  expect(fake.checkpoints.size).toBe(2);
});

test("SkyRL's JAX back end gets no Adam settings that would spoil its other adapters", async () => {
  const fake = await fakeTinker({ firstRow: 1, reduction: "mean", old: true });
  onTestFinished(fake.close);
  fake.fault = async (_, deliver) => {
    const answer = await deliver();
    return { ...answer, body: { ...answer.body, future_id: "0" } };
  };
  async function draftIn(torch_dtype: string) {
    const { learner, sampler } = await fake.open({ config: { torch_dtype } });
    onTestFinished(sampler.close);
    return learner.open(SHAPE);
  }
  await expect(draftIn("float16")).rejects.toThrow("cannot train a float16 model");
  const draft = await draftIn("bfloat16");
  await expect(trainFor(1, draft, queries)).rejects.toThrow("weight decay");
  await trainFor(2, draft, queries, { ...ADAM, weightDecay: 0, beta2: 0.999 });
  const { body } = fake.seen.findLast(({ route }) => route === "optim_step")!;
  expect(JSON.parse(String(body)).adam_params).toMatchObject({ beta1: 0.9, beta2: 255 / 256 });
  expect(fake.notices).toEqual([expect.stringContaining("does not clip"), expect.stringContaining("capped at 0.996")]);
});

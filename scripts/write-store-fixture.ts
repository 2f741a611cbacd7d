// Writes test/fixtures/stores/schema-N.tar.gz: a small home folder as this release makes it, and what it must give back.
// Run it when the schema's version goes up. The archive of a version that has been released is never written again.
//   node --import ./scripts/run-typescript.mjs scripts/write-store-fixture.ts
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { create } from "tar";
import { openEmbedded } from "../src/engines/embedded/embedded.ts";
import { defineEnv } from "../src/envs/env.ts";
import { evaluate } from "../src/envs/evaluate.ts";
import type { TrainableModel } from "../src/learn/sequences.ts";
import { train } from "../src/learn/train/train.ts";
import { loadRenderer } from "../src/render/load-renderer.ts";
import { indexSlice } from "../src/server/dashboard/text-index.ts";
import { serveModel } from "../src/server/serve.ts";
import { backUp } from "../src/store/backup.ts";
import { createKey } from "../src/store/keys.ts";
import { MIGRATIONS } from "../src/store/schema.ts";
import { openStore } from "../src/store/store.ts";
import { CallError } from "../src/trace/errors.ts";
import { writeTrainableModel } from "../test/support/trainable-model.ts";

const ARCHIVES = "test/fixtures/stores";

const scratch = mkdtempSync(join(tmpdir(), "turnloom-"));
const folder = await writeTrainableModel(join(scratch, "tiny"));
const engines = await openEmbedded(folder, { threads: 1, baseModel: "tiny" });
const model: TrainableModel = {
  kind: "tokens",
  name: "tiny",
  renderer: await loadRenderer(folder),
  ...engines,
  variables: {},
  bridge: true,
  close: engines.sampler.close,
};
const store = openStore(join(scratch, "home"));
const { key } = createKey(store, { name: "owner", scopes: ["admin"] });
const training = { teacher_reply_weight: 0, anchor_weight: 0, learning_rate: 0.003 };
/** Feedback stays pending while its engine is down. */
let isDown = false;
const open: TrainableModel["learner"]["open"] = (from) =>
  isDown ? Promise.reject(new CallError("provider", "The engine is down.")) : model.learner.open(from);
const server = await serveModel(store, { ...model, learner: { ...model.learner, open } }, { training });

async function post(path: string, body: object, headers: object = {}) {
  const response = await fetch(`${server.url}/v1/${path}`, {
    method: "POST",
    headers: { authorization: `Bearer ${key}`, "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** One call, and what came back. */
async function ask(messages: object[]) {
  const request = { model: "bot", messages, user: "ada", max_tokens: 6, seed: 2, logprobs: true };
  const { id, choices, usage } = await post("chat/completions", request);
  return { id, request, message: choices[0].message, logprobs: choices[0].logprobs.content, usage };
}

await post("lora/init", { lora_id: "bot", lora_r: 4, target_modules: ["q_proj", "down_proj"] });
// Long enough to be stored as large messages are.
const system = { role: "system", content: "Be brief about Zoë's weaving. ".repeat(40) };
const first = await ask([system, { role: "user", content: "What is a heddle?" }]);
const second = await ask([...first.request.messages, first.message, { role: "user", content: "And a reed?" }]);
await post("rewards", { id: second.id, reward: 0.5 });
const trained = await post("feedback", { id: first.id, feedback: "Say hello." }, { "idempotency-key": "first" });
if (trained.version !== 1) throw new Error(`The feedback made no version: ${JSON.stringify(trained)}`);
const byAdapter = await ask([{ role: "user", content: "Hi" }]);
isDown = true;
const pending = await post("feedback", { id: byAdapter.id, feedback: "Shorter." });
await server.close();

const env = defineEnv({
  name: "greet",
  tasks: [{ id: 1 }, { id: 2 }],
  split: () => "train",
  prompt: ({ id }) => `n ${id}`,
  settings: { maxTokens: 4 },
  rewards: { first: ({ rollout }) => Number(rollout === 0) },
});
const { run } = await evaluate(env, { home: store, model, rollouts: 2, split: "train" });
const brief = { steps: 1, batchSize: 1, groupSize: 2, rank: 1, validateEvery: 0, testLimit: 0 };
const job = await train(env, { home: store, model, method: "grpo", ...brief });
while (await indexSlice(store));

const release = join(scratch, "release");
const { traces } = await backUp(store, join(release, "home"));
const feedback = { trained: trained.id, pending: pending.id };
const expected = { key, traces, calls: { first, second, byAdapter }, feedback, run, training: job.training };
writeFileSync(join(release, "expected.json"), JSON.stringify(expected, null, 2));
mkdirSync(ARCHIVES, { recursive: true });
const file = join(ARCHIVES, `schema-${MIGRATIONS.length}.tar.gz`);
await create({ file, cwd: release, gzip: true, portable: true, noMtime: true }, ["home", "expected.json"]);

store.close();
await model.close();
rmSync(scratch, { recursive: true });
console.log(`Wrote ${file}`);

// The requests here are shaped as those of CLaaS's OpenClaw plugin, its eval runner and its set-up script.
import { unzipSync } from "fflate";
import OpenAI from "openai";
import { expect, test } from "vitest";
import { findFeedback } from "../../src/store/feedback.ts";
import { findCall } from "../../src/store/traces.ts";
import { post, scriptedModel } from "../support/gateway.ts";
import { learningServer, QUICK } from "../support/learning-server.ts";
import { tinyTrainableModel } from "../support/trainable-model.ts";

const model = await tinyTrainableModel();
const LORA = "openclaw/assistant-latest";
const orchestration = { sleep_before: true, wake_after: true, wake_on_failure: true, sleep_level: 1 };
const item = (prompt: string, response: string, more = {}) => ({
  lora_id: LORA,
  prompt,
  response,
  feedback: "Shorter.",
  training: {},
  ...more,
});
const user = (content: unknown) => ({ role: "user", content });
const system = (content: string) => ({ role: "system", content });
/** Random weights say visible text only when pushed to. */
const letters = Object.fromEntries([...(await model.renderer.encodeText("abcdefgh"))].map((token) => [token, 30]));

test("the plugin's batch of four gets an answer that it can read, and the next chat has the new weights", async () => {
  const { url, send, init, store } = await learningServer(model);
  expect(await (await init("openclaw/assistant")).json()).toEqual({ lora_id: "openclaw/assistant-init" });
  const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: "sk-local" });
  async function chat(text: string) {
    const messages = [{ role: "user" as const, content: [{ type: "text" as const, text: `[Mon 09:00] ${text}` }] }];
    const request = {
      model: "openclaw-assistant-latest",
      messages,
      max_completion_tokens: 6,
      store: false,
      logit_bias: letters,
    };
    return openai.chat.completions
      .stream({ ...request, stream_options: { include_usage: true } })
      .finalChatCompletion();
  }
  const prompts = ["One", "Two", "Three", "Four"];
  const requests = await Promise.all(
    prompts.map(async (text) => item(text, (await chat(text)).choices[0]!.message.content!)),
  );

  const response = await send({ requests, orchestration });
  const result = await response.json();
  expect(response.status).toBe(200);
  expect(result).toMatchObject({
    status: "ok",
    lora_id: LORA,
    batch_size: 4,
    version: 1,
    timing_ms: { total: expect.any(Number) },
  });
  const figures = ["total_loss", "distill_loss", "kl_reg", "mean_is_ratio", "clip_fraction", "grad_norm"];
  expect(result.distill_result.metadata).toMatchObject({
    ...Object.fromEntries(figures.map((name) => [name, expect.any(Number)])),
    batch_size: 4,
    tokens_processed: 24,
    teacher_scored_texts: prompts.map((text) => expect.stringMatching(`${text}\\s+=== HINDSIGHT`)),
  });
  expect(findCall(store, (await chat("Five")).id).call.version).toEqual({ adapter: "openclaw-assistant", number: 1 });
  expect(await (await fetch(`${url}/v1/dashboard?per_page=1&page=4`)).text()).toMatch(/&lt;\|im_start\|&gt;.*Newer/s);
});

test("a batch with an unknown reply trains the rest, and a refusal is a 200 with no null where a number is read", async () => {
  const { reply, send, init } = await learningServer(model, { training: QUICK });
  await init("openclaw/assistant");
  const said = (await reply({ logit_bias: letters })).choices[0].message.content;
  const partial = await (
    await send({ requests: [item("Hi", "never said"), item("Hi", `<think>Hm.</think> ${said}\n`)] })
  ).json();
  expect(partial).toMatchObject({ status: "ok", results: [{ status: "failed" }, { status: "trained" }] });

  const response = await send({ requests: [item("Hi", said, { training: { learning_rate: 1e30, unknown: 1 } })] });
  const refused = await response.json();
  expect([response.status, refused.status, refused.verdict.passed]).toEqual([200, "refused", false]);
  expect(refused.distill_result.metadata.total_loss).toEqual(expect.any(Number));
});

test("a reply is found by its prompt and text, and is a conflict only where their contexts differ", async () => {
  const { chat, send, store } = await learningServer(await scriptedModel(["OK."]));
  const first = await chat({ messages: [user("Wash up")] });
  await chat({ messages: [user("Wash up, now")] });
  await chat({ messages: [user("Sit")] });
  const again = await chat({ messages: [user("Sit")] });
  await chat({ messages: [system("A"), user("Go")], user: "ann" });
  const bos = await chat({ messages: [system("B"), user("Go")], user: "bo" });
  const about = (prompt: string, more = {}) =>
    send({ requests: [item(prompt, "OK.", { lora_id: "default" })], ...more });
  const found = async (prompt: string, more = {}) =>
    findFeedback(store, (await (await about(prompt, more)).json()).results[0].id)?.call;
  expect([await found("Wash up"), await found("Sit"), await found("Go", { user: "bo" })]).toEqual([first, again, bos]);
  expect([(await about("Go")).status, (await about("Fly")).status]).toEqual([409, 404]);
});

test.each([
  [{}, 422],
  [{ requests: [] }, 422],
  [{ requests: [item("Hi", "")] }, 422],
  [{ requests: [item("Hi", "OK.", { training: { alpha: 2 } })] }, 422],
  [{ requests: [item("Hi", "OK.", { training: { teacher_top_k: 5 } })] }, 422],
  [{ requests: [item("Hi", "OK.")], orchestration: { sleep_level: 3 } }, 422],
  [{ requests: [item("Hi", "OK."), item("Hi", "OK.", { lora_id: "other" })] }, 400],
  [{ requests: [item("Hi", "OK."), item("Hi", "OK.", { training: { alpha: 1 } })] }, 400],
  [{ requests: [item("Hi", "OK.")] }, 404],
])("batch %# is refused with CLaaS's status and a detail", async (body, status) => {
  const response = await (await learningServer(model)).send(body);
  expect([response.status, await response.json()]).toMatchObject([status, { detail: expect.any(String) }]);
});

test("adapters are made, listed, exported, reset and deleted by their ids", async () => {
  const { url, init, chat, reply, give, store } = await learningServer(model, { training: QUICK });
  const get = (path: string, method = "GET") => fetch(`${url}/v1/${path}`, { method });
  const exported = async () =>
    unzipSync(new Uint8Array(await (await get("lora/export?lora_id=a/b-latest")).arrayBuffer()));
  await init("a/b", { lora_r: 4, lora_alpha: 8, target_modules: ["q_proj"], base_model: "tiny" });
  await init("c-latest");
  const refusals = [
    init("d", { base_model: "Qwen/Qwen3-8B" }),
    init("d", { lora_r: 2 }),
    init("../d"),
    init("a-b"),
    get("lora/export?lora_id=d"),
  ];
  expect((await Promise.all(refusals)).map(({ status }) => status)).toEqual([403, 422, 422, 409, 404]);
  expect(await (await get("lora?prefix=a/")).json()).toEqual({ loras: ["a/b-init", "a/b-latest"] });

  const fresh = await exported();
  await give(await chat({ model: "a-b-init" }));
  const trained = await exported();
  expect(JSON.parse(Buffer.from(trained["adapter_config.json"]!).toString())).toMatchObject({
    r: 4,
    target_modules: ["q_proj"],
  });
  expect(trained["adapter_model.safetensors"]).not.toEqual(fresh["adapter_model.safetensors"]);
  await init("a/b");
  expect(findCall(store, await chat({ model: "a/b-latest" })).call).not.toHaveProperty("version");

  const deleted = async (id: string) => (await (await get(`lora?lora_id=${id}`, "DELETE")).json()).deleted;
  expect([await deleted("c-latest"), await deleted("a/b-init"), await deleted("a/b-init")]).toEqual([
    true,
    true,
    false,
  ]);
  expect(await (await get("lora")).json()).toEqual({ loras: ["c-init"] });
  expect((await reply({ model: "a-b-latest" })).error.message).toMatch(/deleted/);
});

test("a score is that of the same tokens when they were sampled", async () => {
  const { url, reply, store } = await learningServer(model);
  const replies = await Promise.all(Array.from({ length: 24 }, (_, seed) => reply({ seed, max_tokens: 1 })));
  const { id, choices, usage } = replies.find(({ choices }) => /^\w$/.test(choices[0].message.content));
  const { trace, call } = findCall(store, id);
  const scored = async (completion: string) =>
    (await post(`${url}/v1/score`, { model: "tiny", messages: [user("Hi")], completion })).json();
  const { logprobs, logprob_sum, prompt_tokens, completion_tokens } = await scored(choices[0].message.content);
  expect([prompt_tokens, completion_tokens]).toEqual([usage.prompt_tokens, 2]);
  expect(logprobs[0]).toBeCloseTo(trace.nodes[call.node]!.logprobs[0]!, 4);
  expect(logprob_sum).toBeCloseTo(logprobs[0] + logprobs[1]);
});

test("a plain completion stops at a stop string, streamed or not, and says when it was cut short", async () => {
  const scripted = await scriptedModel(["one, two; three"]);
  const { url } = await learningServer(scripted);
  const { completions } = new OpenAI({ baseURL: `${url}/v1`, apiKey: "any" });
  const request = { model: "any", prompt: "Count:", stop: ["; t"] };
  expect((await completions.create(request)).choices).toMatchObject([{ text: "one, two", finish_reason: "stop" }]);
  expect(scripted.renderer.tokenizer.decode(scripted.seen[0]!.prompt)).toBe("Count:");
  const pieces: string[] = [];
  for await (const { choices } of await completions.create({ ...request, stream: true })) pieces.push(choices[0]!.text);
  expect([pieces.join(""), pieces.length > 1]).toEqual(["one, two", true]);
  expect((await completions.create({ ...request, max_tokens: 2 })).choices[0]!.finish_reason).toBe("length");
});

test.each([
  ["health", 200],
  ["eval", 200],
  ["eval?results_dir=/etc", 400],
  ["dashboard?per_page=201", 422],
])("GET /v1/%s gives %i", async (path, status) => {
  expect((await fetch(`${(await learningServer(model)).url}/v1/${path}`)).status).toBe(status);
});

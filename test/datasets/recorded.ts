import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type ExportFormat, exportTraces } from "../../src/datasets/export.ts";
import { importFile } from "../../src/datasets/import.ts";
import type { Traffic } from "../../src/datasets/training-data/traffic.ts";
import { defineEnv } from "../../src/envs/env.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { openModel } from "../../src/gateway/model.ts";
import type { Store } from "../../src/store/store.ts";
import { loadHead, saveInfo } from "../../src/store/traces.ts";
import { CALL_TEXT, chat, send, system, user } from "../gateway/chat.ts";
import { startFakeProvider } from "../support/fake-provider.ts";
import { scratchStore, scriptedModel, startGateway } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";

/** `1.0`, a large integer and integer-like keys do not survive JSON.parse. */
export const SCHEMA = '{"type":"object","properties":{"2":{"maximum":1.0},"1":{"const":12345678901234567890}}}';

export const exported = (store: Store, format: ExportFormat, selection?: Traffic) =>
  [...exportTraces(store, format, selection).lines].join("");

export const rowsOf = (text: string) =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

export function fileOf(text: string | Uint8Array) {
  const file = join(scratchFolder(), "data");
  writeFileSync(file, text);
  return file;
}

export async function imported(text: string) {
  const store = scratchStore();
  await importFile(store, fileOf(text));
  return store;
}

/** A store with the traces `forked` and `relayed`, and an eval with a judge, a simulated user and two failures. */
export async function recordedStore() {
  const store = scratchStore();
  await recordForks(store);
  await recordRelay(store);
  return { store, run: await recordEval(store) };
}

async function recordForks(store: Store) {
  const model = await scriptedModel([CALL_TEXT, "Three.", "Drei.", "Other."], {
    supports: ["routing", "samplingMasks"],
    end({ prompt, routingFrom: start = 0 }, tokens) {
      const experts = new Uint16Array((prompt.length + tokens.length - 1 - start) * 2).map((_, at) => 250 + at);
      const samplingMask = { ids: tokens, counts: tokens.map(() => 1) };
      return { samplingMask, routing: { experts, layers: 2, topK: 1, start } };
    },
  });
  const url = `${(await startGateway(model, { store })).url}/t/forked`;
  async function ask(messages: object[]) {
    const rest = { model: "any", messages, temperature: 0.7, chat_template_kwargs: { tone: null }, stop: ["END"] };
    const tools = `[{"type":"function","function":{"name":"add","parameters":${SCHEMA}}}]`;
    const body = `{"tools":${tools},${JSON.stringify(rest).slice(1)}`;
    return (await (await send(url, {}, { body })).json()).choices[0];
  }
  const start = [system("Be brief."), { ...user("1 + 2?"), name: "ann" }];
  const { message } = await ask(start);
  const history = [...start, message, { role: "tool", tool_call_id: message.tool_calls[0].id, content: "3" }];
  await ask(history);
  await ask(history);
  await chat(url, start);
  const { info, calls } = loadHead(store, "forked")!;
  const rewards = { right: { score: 0.5, weight: 2, call: `call-${calls}` } };
  await store.commit(() => saveInfo(store, { ...info, tags: ["nightly"], owner: "ann", task: "sum", rewards }));
}

async function recordRelay(store: Store) {
  const provider = await startFakeProvider(["A cat.", { http: { status: 429, body: { error: { message: "Slow" } } } }]);
  const model = await openModel({ engine: "openai", urls: [`${provider.url}/v1`] });
  const url = `${(await startGateway(model, { store })).url}/t/relayed`;
  const content = [
    { type: "text", text: "What is this?" },
    { type: "image_url", image_url: { url: "data:image/png;base64,AAAA" } },
    { type: "input_audio", input_audio: { data: "AAAA", format: "wav" } },
  ];
  const { message } = await chat(url, [{ role: "user", content }]);
  await send(url, { messages: [{ role: "user", content }, message, user("Sure?")] });
}

async function recordEval(home: Store) {
  const model = await scriptedModel(["Paris"]);
  const env = defineEnv({
    name: "capitals",
    // verifiers has other types for these keys.
    tasks: [1, 2, 3].map((id) => ({ id, timeout: "soon" })),
    agents: { user: {} },
    async agent(episode) {
      if (episode.task.id === 3) throw new Error("Failed before any call.");
      await episode.agent("user").chat("Ask something.");
      const { message } = await episode.chat("The capital of France?");
      if (episode.task.id === 2) throw new Error("Failed after a call.");
      return message.content as string;
    },
    rewards: { judged: async ({ judge, answer }) => (await judge("The capital of France?")) === answer },
  });
  return (await evaluate(env, { home, model, retries: 0, concurrency: 1 })).run;
}

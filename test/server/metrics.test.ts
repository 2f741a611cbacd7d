import { expect, test } from "vitest";
import { CallError } from "../../src/trace/errors.ts";
import { chat, chunksOf, send, user } from "../gateway/chat.ts";
import { scriptedModel } from "../support/gateway.ts";
import { learningServer } from "../support/learning-server.ts";

async function scrape(url: string) {
  const response = await fetch(`${url}/metrics`);
  expect(response.headers.get("content-type")).toMatch(/^text\/plain; version=0\.0\.4/);
  const lines = (await response.text()).split("\n").filter((line) => /^\w/.test(line));
  return Object.fromEntries(lines.map((line) => [line.replace(/ \S+$/, ""), Number(line.split(" ").at(-1))]));
}

test("requests, calls and tokens are counted, a failure inside a stream included", async () => {
  const beforeToken = (index: number) =>
    index === 1 && model.seen.length === 2 && Promise.reject(new CallError("provider", "No."));
  const model = await scriptedModel(["Hello"], { beforeToken });
  const { url } = await learningServer(model);
  await chat(url, [user("Hi")]);
  await chunksOf(await send(url, { messages: [user("Hi")], stream: true }));
  await send(url, { messages: "none" });
  expect(await scrape(url)).toMatchObject({
    'turnloom_http_requests_total{route="POST /v1/chat/completions",status="200"}': 2,
    'turnloom_http_requests_total{route="POST /v1/chat/completions",status="400"}': 1,
    'turnloom_http_request_seconds_count{route="POST /v1/chat/completions"}': 3,
    'turnloom_calls_total{outcome="ok"}': 1,
    'turnloom_calls_total{outcome="provider"}': 1,
    turnloom_first_token_seconds_count: 1,
    turnloom_prompt_tokens_total: model.seen[0]!.prompt.length,
    turnloom_completion_tokens_total: model.seen[0]!.sampled.length,
    turnloom_http_open_requests: 1,
    process_resident_memory_bytes: expect.any(Number),
  });
});

test("nothing that a caller chooses makes a new series", async () => {
  const { url } = await learningServer(await scriptedModel(["Hello"]));
  async function seriesAfterVisitBy(name: string) {
    await chat(`${url}/t/${name}`, [user(name)], { model: name, user: name });
    for (const path of [`/${name}`, `/v1/traces/${name}`, `/v1/models?${name}`]) await (await fetch(url + path)).text();
    return Object.keys(await scrape(url)).filter((series) => series.startsWith("turnloom_"));
  }
  await scrape(url);
  expect(await seriesAfterVisitBy("first")).toEqual(await seriesAfterVisitBy("second"));
});

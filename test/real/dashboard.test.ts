// The built dashboard in Chromium. `npm run build` first.

import { buffer } from "node:stream/consumers";
import axe from "axe-core";
import { unzipSync } from "fflate";
import type { Page } from "playwright-core";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { evaluate } from "../../src/envs/evaluate.ts";
import { serve, serveModel } from "../../src/server/serve.ts";
import { addFeedback } from "../../src/store/feedback.ts";
import { createKey, revokeKey } from "../../src/store/keys.ts";
import { saveTrace } from "../../src/store/traces.ts";
import { saveStep, saveTraining } from "../../src/store/trainings.ts";
import { CALL_TEXT, chat, TOOLS, user } from "../gateway/chat.ts";
import { launchChromium } from "../support/browser.ts";
import { relayModel, scratchStore, scriptedModel, startGateway } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";

const browser = await launchChromium();
afterAll(() => browser.close());

/** `faults` gathers console errors and requests to other hosts. */
async function visit(url: string, options = {}) {
  const page = await browser.newPage({ baseURL: url, reducedMotion: "reduce", ...options });
  onTestFinished(() => page.close());
  page.setDefaultTimeout(300_000);
  const faults: string[] = [];
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => new URL(request.url()).origin !== url && faults.push(request.url()));
  await page.addInitScript(axe.source);
  return { page, faults };
}

async function expectAccessible(page: Page) {
  const { violations } = await page.evaluate<axe.AxeResults>('axe.run({ resultTypes: ["violations"] })');
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  expect(serious.map(({ id, nodes }) => `${page.url()} ${id}: ${nodes[0].html}`)).toEqual([]);
  expect(await page.evaluate("document.documentElement.scrollWidth - innerWidth"), page.url()).toBeLessThanOrEqual(0);
}

test("a newcomer teaches the default model the suggested lesson, looks inside it, and rolls it back", async () => {
  const { url, close } = await serve({ home: scratchFolder() });
  onTestFinished(close);
  const { page, faults } = await visit(url);
  const serving = (name: string) => page.locator("[data-serving]", { hasText: name }).waitFor();
  const open = (name: string) => page.getByRole("link", { name, exact: true }).click();

  await page.goto("/");
  await serving("base model");
  await expectAccessible(page);
  await page.getByRole("button", { name: /^Start by asking/ }).click();
  await page.getByLabel("Feedback on this reply").press("Enter");
  await page.locator(".learning:not(.pending)").waitFor();
  expect(await page.locator(".learning").innerText()).toContain("saved as default@1");
  await serving("default@1");
  await page.locator(".streaming").first().waitFor({ state: "detached" });
  const fresh = page.locator(".contrast", { hasText: "New question" });
  expect(await fresh.locator("[data-side=before]").innerText()).not.toContain("Ada");
  expect(await fresh.locator("[data-side=after]").innerText()).toContain("Ada");
  await expectAccessible(page);

  await open("See the update");
  expect(await page.locator("[data-teacher-text] mark").innerText()).toMatch(/HINDSIGHT[\s\S]*Your name is Ada\./);
  await expectAccessible(page);

  await open("See the tokens");
  await page.getByRole("heading", { name: "Tokens" }).waitFor();
  expect(await page.locator(".blocks .special").first().innerText()).toBe("<|im_start|>");
  expect(await page.locator(".blocks .lowered").count()).toBeGreaterThan(0);
  await page.getByRole("slider").press("ArrowRight");
  expect(await page.locator(".inspector").innerText()).toMatch(/" name"[\s\S]*logprob[\s\S]*advantage/);
  await expectAccessible(page);

  await open("Adapters");
  const downloading = page.waitForEvent("download");
  await page.getByRole("button", { name: "Download default@1 as PEFT" }).click();
  const zip = unzipSync(await buffer(await (await downloading).createReadStream()));
  expect(Object.keys(zip)).toContain("default-1/adapter_model.safetensors");
  await expectAccessible(page);
  await page.getByRole("button", { name: "Roll back" }).click();
  await serving("base model");
  await page.getByRole("button", { name: "Use default@1" }).click();
  await serving("default@1");

  await open("Chat");
  await page.getByRole("button", { name: "Undo" }).click();
  await serving("base model");
  await page.getByRole("button", { name: "New chat" }).click();
  await page.getByLabel("Message").fill("What is your name?");
  await page.keyboard.press("Enter");
  await page.locator(".reply-links").waitFor();
  expect(await page.locator(".turn > .message-body").innerText()).not.toContain("Ada");
  expect(faults).toEqual([]);
});

test("on a phone in the dark, every view shows empty, full and failed, and markup stays text", async () => {
  const markup = '<img src="http://127.0.0.1:9/x" onerror="document.title=1"><b>bold</b>';
  let turn = 0;
  const [store, model] = [
    scratchStore(),
    await scriptedModel((prompt) => (prompt.includes("tools") ? CALL_TEXT : `reply ${turn++ % 2}`)),
  ];
  const { url, close } = await serveModel(store, model, { learn: false });
  onTestFinished(close);
  const { page, faults } = await visit(url, { colorScheme: "dark", viewport: { width: 375, height: 740 } });
  async function see(path: string, text: string | RegExp) {
    await page.goto(path);
    await page.locator("main").getByText(text).first().waitFor();
    await page.locator(".skeleton").waitFor({ state: "detached" });
    expect(await page.locator("main img, main b").count()).toBe(0);
  }

  await see("/tokens", "Nothing is recorded yet");
  await see("/feedback", "No feedback yet");
  await see("/runs", "No runs yet");
  await see("/adapters", "No adapter yet");
  await see("/traces", "Nothing is recorded yet");
  const { id: call } = await chat(`${url}/t/marked`, [user(markup)], { tools: TOOLS });
  await chat(`${url}/t/marked`, [user(markup)], { tools: TOOLS });
  // The list is live, so this comes without a reload.
  await page.getByRole("link", { name: markup }).waitFor();

  const tasks = [
    { id: 1, question: markup },
    { id: 2, question: "Two?" },
  ];
  const env = {
    name: "toy",
    tasks,
    prompt: ({ question }) => question,
    rewards: { odd: ({ answer }) => Number(answer.endsWith("1")) },
  };
  const play = async () => (await evaluate(env, { home: store, model, rollouts: 2, concurrency: 1 })).run;
  const [first, second] = [await play(), await play()];
  await store.commit(() => {
    const times = { startedAt: 0, updatedAt: 0, seconds: { training: 1, evaluation: 0 } };
    const names = { id: "training", method: "sft", input: "toy", baseModel: "tiny", adapter: "toy" };
    saveTraining(store, {
      ...times,
      ...names,
      status: "running",
      config: {},
      skipped: { too_long: 2 },
      validations: [],
    });
    for (const step of [1, 2]) saveStep(store, "training", { step, loss: 1 / step, tokens: 1, skipped: {} });
    // With only the fields that the first feedback records had.
    addFeedback(store, {
      id: "old",
      status: "trained",
      trace: "marked",
      call,
      text: markup,
      adapter: "default",
      createdAt: 0,
    });
  });

  for (const [path, text] of [
    ["/traces?q=bold", markup],
    ["/traces/marked", "The same prompt was answered again"],
    ["/tokens/marked", "<tool_call>"],
    ["/feedback/old", markup],
    ["/runs", "SFT on toy"],
    ["/runs/training", "too long"],
    [`/runs/${first}`, markup],
    [`/runs/${first}?tab=pairs`, /^Chosen/],
    [`/compare?baseline=${first}&candidate=${second}&show=all`, markup],
  ] as const) {
    await see(path, text);
    await expectAccessible(page);
  }
  const routing = { experts: new Uint16Array(2 * 45_000).fill(300, -1), layers: 1, topK: 2 };
  const arrays = {
    tokens: new Uint32Array(45_000).fill(97).fill(122, -1),
    logprobs: new Float32Array(30_000).fill(-7, -1),
  };
  const node = { ...arrays, routing, model: "tiny", message: user(""), sampled: true, createdAt: 0 };
  await store.commit(() => saveTrace(store, { info: { id: "long", startedAt: 0 }, nodes: [node], calls: [] }));
  await page.goto("/tokens/long");
  await page.locator('[aria-valuemax="44999"]').press("End");
  await page.getByText("0 300").waitFor();
  expect(await page.locator(".inspector").innerText()).toMatch(/"z"[\s\S]*44,999[\s\S]*−7/);
  expect(await page.locator(".blocks span").count()).toBeLessThan(5000);
  expect(faults).toEqual([]);

  await see("/traces/missing", 'No reply or trace has the id "missing".');
  await expect(page.evaluate('document.body.innerHTML = "<b>"')).rejects.toThrow("TrustedHTML");
  await close();
  await page.getByRole("alert").getByText("The server does not answer").first().waitFor();
});

test("through a relay, the chat streams, stores feedback, and shows a provider's error in the trace", async () => {
  const provider = await startGateway(
    await scriptedModel(["<think>\nHm.\n</think>\n\nHello."], { contextLength: 150 }),
  );
  const { url, close } = await serveModel(scratchStore(), relayModel("openai", `${provider.url}/v1`));
  onTestFinished(close);
  const { page } = await visit(url);
  async function send(label: string, text: string) {
    await page.getByLabel(label, { exact: true }).fill(text);
    await page.keyboard.press("Enter");
  }

  await page.goto("/");
  await send("Model", "tiny");
  await send("Message", "Hi");
  await send("Feedback on this reply", "Warmer, please.");
  await page.getByText("Stored, and not trained on").waitFor();
  expect(await page.locator(".turn > .message-body").innerText()).toMatch(/^Hm\.\s+Hello\.$/);
  await send("Message", "long ".repeat(100));
  await page.getByText("maximum context length").waitFor();
  await page.getByRole("link", { name: "Trace", exact: true }).click();
  await page.locator(".message.failed", { hasText: "maximum context length" }).waitFor();
  await expectAccessible(page);
});

test("with keys, it signs in with an admin's, and asks again once that is revoked", async () => {
  const store = scratchStore();
  const [admin, chatOnly] = (["admin", "chat"] as const).map((name) => createKey(store, { name, scopes: [name] }).key);
  const { url, close } = await serveModel(store, await scriptedModel(["Hello."]));
  onTestFinished(close);
  const { page, faults } = await visit(url);
  async function send(label: string, text: string) {
    await page.getByLabel(label, { exact: true }).fill(text);
    await page.keyboard.press("Enter");
  }

  await page.goto("/");
  await send("Admin key", "wr…ng");
  await page.getByRole("alert").getByText("unknown or has been revoked").waitFor();
  await expectAccessible(page);
  await send("Admin key", chatOnly);
  await page.getByRole("alert").getByText("the scope admin").waitFor();
  await send("Admin key", admin);
  await send("Message", "Hi");
  await page.getByRole("link", { name: "Trace", exact: true }).click();
  await page.reload();
  await page.getByText("Hello.").first().waitFor();

  await page.getByRole("button", { name: "Sign out" }).click();
  await send("Admin key", admin);
  await page.getByText("Hello.").first().waitFor();
  revokeKey(store, "admin");
  await page.getByLabel("Admin key").waitFor();
  expect(faults.filter((fault) => !/status of 40[13]/.test(fault))).toEqual([]);
});

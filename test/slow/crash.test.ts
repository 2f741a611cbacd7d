import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { streamKey, uniform } from "../../src/engines/embedded/random.ts";
import { findFeedback } from "../../src/store/feedback.ts";
import { openStore } from "../../src/store/store.ts";
import { findCall } from "../../src/store/traces.ts";
import { pathTo } from "../../src/trace/graph.ts";
import { textOf } from "../../src/trace/message.ts";
import { inCheckout } from "../envs/support.ts";
import { chat, chunksOf, send, textOfChunks, user } from "../gateway/chat.ts";
import { startServe } from "../support/cli.ts";
import { startFakeProvider } from "../support/fake-provider.ts";
import { post } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";

const KILLS = Number(process.env.KILLS ?? 100);
const AGENTS = 16;
const TURNS = 4;

/** Compiled code starts in a fraction of the time. It stays in the checkout, to find its dependencies. */
function compiledCommand() {
  mkdirSync(inCheckout(".cache"), { recursive: true });
  const folder = mkdtempSync(inCheckout(".cache/crash-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  cpSync(inCheckout("package.json"), join(folder, "package.json"));
  const tsc = [inCheckout("node_modules/typescript/bin/tsc"), "--noCheck", "--outDir", join(folder, "dist")];
  execFileSync(process.execPath, tsc, { cwd: inCheckout("") });
  return [process.execPath, join(folder, "dist/cli/main.js")];
}

test(`a server that is killed ${KILLS} times under load has every turn and feedback that it acknowledged`, async () => {
  const provider = await startFakeProvider(({ body }) => `Reply to ${body.messages.at(-1).content}`);
  const home = scratchFolder();
  const options = { cwd: home, command: compiledCommand() };
  const turns: { id: string; texts: string[] }[] = [];
  const remarks: { id: string; call: string; text: string }[] = [];
  // Conversations go on from one server to the next.
  const histories: { role: string; content: string }[][] = Array.from({ length: AGENTS }, () => []);
  let asked = 0;
  let interrupted = 0;

  async function streamedChat(url: string, messages: object[]) {
    const chunks = await chunksOf(await send(url, { messages, stream: true }));
    expect(chunks.at(-1).choices[0].finish_reason).toBe("stop");
    return { id: chunks[0].id, message: { content: textOfChunks(chunks) } };
  }

  async function takeTurn(url: string, agent: number) {
    const question = user(`question ${++asked} ${"and so on ".repeat(asked % 200)}`);
    const messages = [...histories[agent]!, question];
    const { id, message } = await (agent % 2 ? streamedChat : chat)(url, messages);
    messages.push({ role: "assistant", content: message.content });
    turns.push({ id, texts: messages.map(({ content }) => content) });
    histories[agent] = messages.length < 2 * TURNS ? messages : [];
    if (turns.length % 3 > 0) return;
    const text = `Remark on ${id}`;
    const response = await post(`${url}/v1/feedback`, { id, feedback: text });
    expect(response.status).toBe(200);
    remarks.push({ id: (await response.json()).id, call: id, text });
  }

  for (let kill = 0; kill < KILLS; kill++) {
    const { url, child } = await startServe(["--engine", "openai", "--url", provider.url, "--home", home], options);
    const exited = once(child, "exit");
    const random = (index: number) => uniform(streamKey(1, kill), index);
    const killAfter = turns.length + 10 + Math.floor(60 * random(0));
    const agents = histories.map(async (_, agent) => {
      try {
        while (!child.killed) {
          await takeTurn(url, agent);
          // Right on an acknowledgement, or at some point within the work that follows it.
          if (turns.length >= killAfter && kill % 2) void sleep(20 * random(1)).then(() => child.kill("SIGKILL"));
          else if (turns.length >= killAfter) child.kill("SIGKILL");
        }
      } catch (error) {
        // Only a broken connection is excused, and only after the kill.
        if (!child.killed || !(error instanceof TypeError)) throw error;
        interrupted += 1;
      }
    });
    await Promise.all(agents);
    expect(await exited).toEqual([null, "SIGKILL"]);
    provider.requests.length = 0;
  }

  const store = openStore(home);
  onTestFinished(() => store.close());
  expect(store.sql("PRAGMA integrity_check").all()).toEqual([{ integrity_check: "ok" }]);
  for (const { id, texts } of turns) {
    const { trace, call } = findCall(store, id);
    expect(pathTo(trace, call.node).map(({ message }) => textOf(message))).toEqual(texts);
  }
  for (const remark of remarks) expect(findFeedback(store, remark.id)).toMatchObject(remark);
  expect(interrupted).toBeGreaterThan(KILLS);
  expect(remarks.length).toBeGreaterThan(KILLS);
  console.log(`${turns.length} turns and ${remarks.length} remarks found; ${interrupted} requests were cut off.`);
}, 1_800_000);

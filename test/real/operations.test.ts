// The commands themselves, as a service manager and a nightly job would use them.
import { once } from "node:events";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { chat, chunksOf, gate, send, textOfChunks, user } from "../gateway/chat.ts";
import { startServe, TURNLOOM, turnloom } from "../support/cli.ts";
import { startFakeProvider } from "../support/fake-provider.ts";
import { post } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";

const relayTo = (url: string) => ["--engine", "openai", "--url", url];

test("SIGTERM lets a stream end, a second one cuts the rest short, and the log holds no key and no text", async () => {
  const rest = gate();
  const provider = await startFakeProvider(({ body }) => {
    if (body.model === "failing")
      return { http: { status: 500, body: { error: { message: "At: private question" } } } };
    const pause = body.model === "endless" ? new Promise(() => {}) : rest.opened;
    return { text: "private answer", beforeFrame: (index) => index > 0 && pause };
  });
  const options = { cwd: scratchFolder(), env: { OPENAI_API_KEY: "private-provider-key" } };
  const { url, child } = await startServe([...relayTo(provider.url), "--log-level", "info"], options);
  let log = "";
  child.stderr!.on("data", (data) => (log += data));
  const body = { messages: [user("private question")], stream: true, user: "private-user" };
  const ask = (model: string) => send(url, { ...body, model }, { headers: { authorization: "Bearer private-key" } });
  await ask("failing");
  await fetch(`${url}/v1/private-path?key=private`);
  const [finite, endless] = [await ask("finite"), await ask("endless")];

  const closed = once(child, "close");
  child.kill("SIGTERM");
  await vi.waitFor(async () => expect((await fetch(`${url}/health`)).status).toBe(503), 10_000);
  rest.open();
  expect(textOfChunks(await chunksOf(finite))).toBe("private answer");
  child.kill("SIGTERM");
  expect((await chunksOf(endless)).at(-1).error.message).toMatch(/server is stopping/);
  expect(await closed).toEqual([0, null]);

  expect(log).not.toContain("private");
  const lines = log
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(lines.filter(({ msg }) => msg !== "request")).toMatchObject([
    { level: "warn", msg: "call failed", kind: "provider", status: 500 },
    { level: "info", msg: "draining", open: 2 },
    { level: "info", msg: "call", finishReason: "stop" },
    { level: "warn", msg: "drain cut short", open: 1 },
    { msg: "call failed", kind: "cancelled", status: 503 },
  ]);
});

test("a busy server is backed up and pruned without an error, and the backup serves what it had", async () => {
  const provider = await startFakeProvider(["Hello"]);
  const cwd = scratchFolder();
  const report = async (...args: string[]) => JSON.parse((await turnloom([...args, "--json"], { cwd })).stdout);
  const { url } = await startServe(relayTo(provider.url), { cwd });
  const first = await chat(url, [user("Hi")]);
  const feedback = await (await post(`${url}/v1/feedback`, { id: first.id, feedback: "Shorter." })).json();
  let busy = true;
  const load = (async () => {
    while (busy) await Promise.all([chat(url, [user("Hi")]), new Promise((resolve) => setTimeout(resolve, 20))]);
  })();

  const backup = await report("backup", "copy");
  const pruned = await report("prune", "--older-than", "0h");
  busy = false;
  await load;
  expect(backup).toMatchObject({ folder: join(cwd, "copy"), feedback: 1, missing: [] });
  expect(pruned.traces).toBeGreaterThanOrEqual(backup.traces);
  expect((await fetch(`${url}/v1/traces/${first.id}`)).status).toBe(404);

  const restored = await startServe([...relayTo(provider.url), "--home", "copy"], { cwd });
  for (const path of [`traces/${first.id}`, `feedback/${feedback.id}`]) {
    expect((await fetch(`${restored.url}/v1/${path}`)).status).toBe(200);
  }
});

test.runIf(process.platform === "linux")("a server whose log is on a full disk goes on, and still stops", async () => {
  const provider = await startFakeProvider(["Hello"]);
  const options = { cwd: scratchFolder(), command: ["sh", "-c", 'exec "$@" 2>/dev/full', "sh", ...TURNLOOM] };
  const { url, child } = await startServe([...relayTo(provider.url), "--log-level", "info"], options);
  for (let count = 0; count < 3; count++) await chat(url, [user("Hi")]);
  child.kill("SIGTERM");
  expect(await once(child, "exit")).toEqual([0, null]);
});

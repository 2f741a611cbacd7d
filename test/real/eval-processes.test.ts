// What only real processes can show: a kill, a deadline, and the command line itself.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { command } from "../../src/envs/command.ts";
import { listRuns } from "../../src/store/runs.ts";
import { openStore } from "../../src/store/store.ts";
import { rewardOf } from "../../src/trace/graph.ts";
import { imported, rowsOf } from "../datasets/recorded.ts";
import { episodesOf, inCheckout, node, runAgent } from "../envs/support.ts";
import { turnloom } from "../support/cli.ts";
import { startFakeProvider } from "../support/fake-provider.ts";
import { scratchFolder } from "../support/scratch.ts";
import { listTraces } from "../support/traces.ts";

/** The command line, in a process that is killed if it outlives the test. */
function startCli(cwd: string, ...args: string[]) {
  const loader = new URL("../../scripts/run-typescript.mjs", import.meta.url).href;
  const child = spawn(process.execPath, ["--import", loader, inCheckout("src/cli/main.ts"), ...args], { cwd });
  onTestFinished(() => void child.kill("SIGKILL"));
  const ended = Promise.all([once(child, "close"), text(child.stdout), text(child.stderr)]);
  return { child, result: ended.then(([[code], stdout, stderr]) => ({ code, stdout, stderr })) };
}

test("an eval killed with SIGKILL resumes with no episode lost or repeated, and no orphan trace", async () => {
  const folder = scratchFolder();
  const source = `import { defineEnv } from "turnloom";
    export default defineEnv({
      name: "two-turns",
      tasks: Array.from({ length: 40 }, (_, id) => ({ id })),
      prompt: ({ id }) => "#" + id,
      user: (messages) => (messages.length < 3 ? "Again." : undefined),
      rewards: { id: ({ task }) => (console.log("noise"), task.id) },
    });`;
  writeFileSync(join(folder, "env.ts"), source);
  let killed = false;
  const provider = await startFakeProvider(({ text }) => {
    // In a second turn, so that an episode has left half a trace.
    if (!killed && text.includes("#20") && text.includes("Again.")) killed = first.child.kill("SIGKILL");
    return "ok";
  });
  const relay = ["--engine", "openai", "--url", `${provider.url}/v1`, "--model", "m", "--prices", "0,0,1000000"];
  const args = ["eval", "env.ts", ...relay, "--rollouts", "2"];
  const first = startCli(folder, ...args, "--concurrency", "5");
  expect((await first.result).code).toBeNull();

  const store = openStore(join(folder, ".turnloom"));
  onTestFinished(() => store.close());
  const [{ id: run }] = listRuns(store);
  const kept = episodesOf(store, run);
  expect(kept.length).toBeGreaterThan(20);
  expect(listTraces(store).length).toBeGreaterThan(kept.length);
  const callsBefore = provider.requests.length;

  const { code, stdout } = await startCli(folder, ...args, "--resume", "--json").result;
  expect([code, JSON.parse(stdout)]).toMatchObject([0, { run, episodes: 80, errors: 0, retried: 0, reward: 19.5 }]);
  const { usage } = JSON.parse(stdout);
  expect(usage.cost).toBe(usage.completionTokens);
  expect(provider.requests.length - callsBefore).toBe(2 * (80 - kept.length));
  const episodes = episodesOf(store, run);
  expect(episodes).toEqual(expect.arrayContaining(kept));
  const traces = listTraces(store);
  expect(traces.map(({ info }) => info.id).sort()).toEqual(episodes.map(({ traces }) => traces.main).sort());
  for (const { info } of traces) expect(rewardOf(info)).toBe(Number(info.task));
});

test.each([
  ["at the deadline, though it has left the process group", "setInterval(() => {}, 1000)", true, /Timed out/],
  ["when the command exits", "child.on('message', () => process.exit())", false, undefined],
])("a command's child is ended %s", async (_, ending, detached, message) => {
  // The child holds a connection open for as long as it lives.
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const hungUp = once(server, "connection").then(([socket]) => once(socket.resume(), "close"));
  const child = `net.connect(${server.address().port}, "127.0.0.1", () => process.send("up"))`;
  const source = `const child = child_process.spawn(process.execPath, ["-e", process.argv[1]],
    { detached: ${detached}, stdio: ["ignore", "inherit", "inherit", "ipc"] }); ${ending}`;
  const [{ error }] = await runAgent({ agent: command(node(source, child)) }, { timeout: detached ? 3 : 60 });
  expect(error?.message).toEqual(message && expect.stringMatching(message));
  await hungUp;
});

test("export refuses a home that does not exist, and reports on the file that it wrote", async () => {
  const cwd = scratchFolder();
  const missing = await turnloom(["export", "--out", "rows.jsonl"], { cwd });
  expect(missing).toMatchObject({ code: 2, stderr: expect.stringContaining("Nothing is recorded") });
  expect(existsSync(join(cwd, ".turnloom"))).toBe(false);

  const { home } = await imported('{"messages":[{"role":"user","content":"Hi"}]}');
  const args = ["export", "--home", home, "--format", "verifiers", "--out", "rows.jsonl", "--json"];
  expect(JSON.parse((await turnloom(args, { cwd })).stdout)).toMatchObject({ rows: 1, skipped: {} });
  expect(readdirSync(cwd)).toEqual(["rows.jsonl"]);
  expect(rowsOf(readFileSync(join(cwd, "rows.jsonl"), "utf8"))).toHaveLength(1);
});

import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openStore } from "../../src/store/store.ts";
import { chat, user } from "../gateway/chat.ts";
import { startServe, turnloom } from "../support/cli.ts";
import { scratchFolder } from "../support/scratch.ts";
import { writeTinyModel } from "../support/tiny-model.ts";
import { writeTinyTokenizer } from "../support/tiny-tokenizer.ts";
import { listTraces } from "../support/traces.ts";

async function project(files: Record<string, string> = {}) {
  const cwd = scratchFolder();
  await writeTinyModel(join(cwd, "tiny"), writeTinyTokenizer(join(cwd, "tiny")));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
  return cwd;
}

function tracesIn(cwd: string) {
  const store = openStore(join(cwd, ".turnloom"));
  const traces = listTraces(store);
  store.close();
  return traces;
}

test("serve takes flags from turnloom.toml and hooks from a file, and a killed server has every acknowledged turn", async () => {
  const cwd = await project({
    "turnloom.toml":
      '\uFEFFmodel = "tiny"\r\ntop_k = 9\r\n[serve]\r\nmax-tokens = 3\r\ntop-p = 0.5\r\nvar = { enable_thinking = false }\r\n',
    "hooks.ts": "export const request = (request) => ({ ...request, settings: { ...request.settings, seed: 5 } });",
  });
  const { url, child } = await startServe(["--top-p", "0.9", "--hooks", "hooks.ts"], { cwd });
  const replies = await Promise.all(["a", "b", "c"].map((text) => chat(url, [user(text)])));
  child.kill("SIGKILL");
  await once(child, "exit");

  const calls = tracesIn(cwd).flatMap((trace) => trace.calls);
  expect(calls.map(({ id }) => id).toSorted()).toEqual(replies.map(({ id }) => id).toSorted());
  expect(calls[0]).toMatchObject({
    settings: { maxTokens: 3, topK: 9, topP: 0.9, seed: 5 },
    variables: { enable_thinking: false },
  });
});

test("run records an agent as one trace, and ends with its exit code", async () => {
  const cwd = await project({
    "agent.mjs": `
      for (const content of ["a", "b"]) {
        const body = JSON.stringify({ model: "gpt", max_tokens: 2, messages: [{ role: "user", content }] });
        await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body });
      }
      console.log("the agent's own output", process.env.OPENAI_API_KEY);
      process.exit(3);`,
  });
  const args = ["run", "--model", "tiny", "--json", "--tag", "x", "--", process.execPath, "agent.mjs"];
  const { code, stdout, stderr } = await turnloom(args, { cwd, env: { OPENAI_API_KEY: "sk-private" } });
  expect([code, JSON.parse(stdout)]).toMatchObject([3, { calls: 2, branches: 2, exitCode: 3 }]);
  expect(stderr).toContain("the agent's own output turnloom");
  expect(tracesIn(cwd)).toMatchObject([{ info: { tags: ["x"], endedAt: expect.any(Number) } }]);
});

test.each([
  { args: ["serve", "--port", "many"], says: "--port" },
  { args: ["serve", "--model", "no such folder"], says: "neither a folder" },
  { args: ["serve", "--engine", "vllm"], says: "needs --url" },
  { args: ["serve"], config: "prot = 1", says: 'no command has a flag "prot"' },
  { args: ["serve"], config: 'engine = "gpu"', says: 'engine = "gpu" is invalid' },
])("a wrong call exits with 2 and says why: %j", async ({ args, config, says }) => {
  const cwd = scratchFolder();
  if (config) writeFileSync(join(cwd, "turnloom.toml"), config);
  expect(await turnloom(args, { cwd })).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(says) });
});

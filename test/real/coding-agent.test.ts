import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { samplesOf } from "../../src/datasets/samples.ts";
import { loadRenderer } from "../../src/render/load-renderer.ts";
import { loadTrace } from "../../src/store/traces.ts";
import { callOf } from "../envs/support.ts";
import { turnloom } from "../support/cli.ts";
import { startFakeTokenServer } from "../support/fake-token-server.ts";
import { scratchStore } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";
import { writeTinyModel } from "../support/tiny-model.ts";
import { writeTinyTokenizer } from "../support/tiny-tokenizer.ts";

const inAgents = (path: string) => fileURLToPath(new URL(`agents/${path}`, import.meta.url));

const PI = [inAgents("node_modules/.bin/pi"), "-e", inAgents("pi-gateway.js"), "--no-session", "-p"];
const PI_OFFLINE = { PI_OFFLINE: "1", PI_TELEMETRY: "0", PI_SKIP_VERSION_CHECK: "1" };

/** A vLLM stand-in that gives these replies in turn, and the flags that choose it. */
async function scriptedEngine(replies: string[]) {
  const folder = scratchFolder();
  await writeTinyModel(folder, writeTinyTokenizer(folder));
  const { tokenizer, stopTokens } = await loadRenderer(folder);
  const scripts = await Promise.all(replies.map(async (reply) => [...(await tokenizer.encode(reply)), stopTokens[0]]));
  const prompts: number[][] = [];
  const server = await startFakeTokenServer({
    engine: "vllm",
    contextLength: 200_000,
    decode: (ids) => tokenizer.decode(Uint32Array.from(ids)),
    favour(context) {
      const prompt = server.requests.at(-1)!.body.token_ids;
      // The gateway's checks at start have short prompts.
      if (prompt.length < 1000) return undefined;
      if (prompts.at(-1) !== prompt) prompts.push(prompt);
      return scripts[prompts.length - 1]?.[context.length - prompt.length] ?? stopTokens[0];
    },
  });
  onTestFinished(server.close);
  return {
    flags: ["--engine", "vllm", "--url", server.url, "--model", folder, "--temperature", "0"],
    prompts,
    scripts,
  };
}

async function record(flags: string[], agent: string[], env: Record<string, string>) {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, "sum.js"), "console.log(40 - 2);\n");
  const store = scratchStore();
  const { code, stdout, stderr } = await turnloom(["run", "--json", "--home", store.home, ...flags, "--", ...agent], {
    cwd,
    env,
  });
  expect(code, stderr).toBe(0);
  const summary = JSON.parse(stdout);
  return { summary, trace: loadTrace(store, summary.trace)!, cwd, stderr };
}

function recordPi(flags: string[], args: string[]) {
  expect(existsSync(PI[0]), "Run: npm ci --ignore-scripts --prefix test/real/agents").toBe(true);
  return record(flags, [...PI, ...args], { ...PI_OFFLINE, PI_CODING_AGENT_DIR: scratchFolder() });
}

function expectOneExactBranch({ summary, trace }, { prompts, scripts }) {
  expect(summary).toMatchObject({ calls: scripts.length, errors: 0, branches: 1 });
  expect(summary.forks).toEqual({});
  const [{ tokens, mask }] = samplesOf(trace).samples;
  for (const prompt of prompts) expect([...tokens.subarray(0, prompt.length)]).toEqual(prompt);
  expect([...tokens].filter((_, at) => mask[at])).toEqual(scripts.flat());
}

test.each(["chat", "responses", "messages"])(
  "pi fixes a file over %s, and is recorded as one branch",
  async (model) => {
    const engine = await scriptedEngine([
      `<think>\nI should look first.\n</think>\n\nReading it.\n${callOf("read", { path: "sum.js" })}`,
      callOf("edit", { path: "sum.js", edits: [{ oldText: "40 - 2", newText: "40 + 2" }] }),
      `${callOf("bash", { command: "node sum.js" })}\n${callOf("read", { path: "missing.js" })}`,
      "<think>\nIt works.\n</think>\n\nFixed. ",
      callOf("write", { path: "NOTES.md", content: "Café: fixed.\n" }),
      "Noted.",
    ]);
    const run = await recordPi(engine.flags, ["--model", `turnloom/${model}`, "Fix sum.js.", "Write a note."]);
    expectOneExactBranch(run, engine);
    expect(readFileSync(join(run.cwd, "sum.js"), "utf8")).toBe("console.log(40 + 2);\n");
    expect(readFileSync(join(run.cwd, "NOTES.md"), "utf8")).toBe("Café: fixed.\n");
    expect(run.trace.nodes.map(({ message }) => message.content)).toContain("42\n");
  },
);

test("two turns of pi on the embedded model are one branch", async () => {
  const args = ["--model", "turnloom/chat", "--thinking", "off", "--tools", "read", "Say hello.", "Say goodbye."];
  const { summary, trace } = await recordPi(["--temperature", "0", "--max-tokens", "8"], args);
  expect(summary).toMatchObject({ calls: 2, errors: 0, branches: 1 });
  expect(samplesOf(trace).samples[0].calls).toHaveLength(2);
});

test("Codex runs commands over Responses, and is recorded as one branch", async () => {
  const engine = await scriptedEngine([
    `<think>\nI should look first.\n</think>\n\nReading it.\n${callOf("exec_command", { cmd: "cat sum.js" })}`,
    callOf("exec_command", { cmd: "echo fixed > NOTES.md" }),
    "Done.",
  ]);
  const home = scratchFolder();
  writeFileSync(join(home, "config.toml"), readFileSync(inAgents("codex-config.toml")));
  const command = `"$0" exec --strict-config --skip-git-repo-check --sandbox workspace-write \
    -c model_providers.turnloom.base_url="$OPENAI_BASE_URL" "Leave a note."`;
  const run = await record(engine.flags, ["sh", "-c", command, inAgents("node_modules/.bin/codex")], {
    CODEX_HOME: home,
  });
  expectOneExactBranch(run, engine);
  expect(readFileSync(join(run.cwd, "NOTES.md"), "utf8")).toBe("fixed\n");
});

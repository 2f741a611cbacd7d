import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { command } from "../../src/envs/command.ts";
import { defineEnv } from "../../src/envs/env.ts";
import { evaluate } from "../../src/envs/evaluate.ts";
import { tool } from "../../src/envs/tool.ts";
import { scratchStore, scriptedModel } from "../support/gateway.ts";
import { episodesOf, numbered } from "./support.ts";

const node = (source: string, ...args: string[]) => [process.execPath, "-e", source, ...args];

async function runAgent(change, options = {}) {
  const home = scratchStore();
  const env = defineEnv({
    name: "c",
    tasks: numbered(1),
    prompt: () => "$(hi); é",
    rewards: { done: () => 1 },
    ...change,
  });
  const { run } = await evaluate(env, { home, model: await scriptedModel(["ok"]), ...options });
  return episodesOf(home, run);
}

test("a command gets its prompt as text, a scratch folder, and none of our secrets", async () => {
  vi.stubEnv("OPENAI_API_KEY", "sk-real");
  vi.stubEnv("OTHER_SECRET", "sk-real");
  onTestFinished(() => void vi.unstubAllEnvs());
  const source = `fs.copyFileSync("in.txt", "out.txt");
    console.log(JSON.stringify({ input: fs.readFileSync(0, "utf8"), cwd: process.cwd(), env: process.env }))`;
  const agent = command(node(source), {
    env: { EXTRA: "1" },
    before: (folder) => writeFileSync(join(folder, "in.txt"), "seed"),
    after: (folder, { data }) => Object.assign(data, { out: readFileSync(join(folder, "out.txt"), "utf8") }),
  });
  const [{ answer, data }] = await runAgent({ agent });
  const { input, cwd, env } = JSON.parse(answer);
  expect([input, data.out, env.EXTRA, existsSync(cwd)]).toEqual(["$(hi); é", "seed", "1", false]);
  expect(answer).not.toContain("sk-real");
  expect(env.OPENAI_BASE_URL).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/v1$/);
});

test.each([
  [node("console.error('no good'); process.exit(3)"), /exit code 3\. no good/],
  [["no-such-program-here"], /no-such-program-here ENOENT/],
  [node("const flood = () => process.stdout.write('x'.repeat(1e6), flood); flood()"), /wrote more than/],
])("a command that fails is the agent's fault, and says why", async (argv, message) => {
  const [{ error }] = await runAgent({ agent: command(argv) });
  expect(error).toEqual({ blame: "agent", message: expect.stringMatching(message) });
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

test("the MCP server lists the declared tools, checks arguments, and keeps episodes apart", async () => {
  const mine = tool({
    name: "mine",
    description: "Multiplies the task's id.",
    parameters: z.object({ by: z.int().describe("A factor.") }),
    run: ({ by }, { task }) => task.id * by,
  });
  async function agent({ mcpURL, apiKey, data }) {
    const client = new Client({ name: "test", version: "1" });
    const requestInit = { headers: { authorization: `Bearer ${apiKey}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL(mcpURL), { requestInit }));
    data.schema = (await client.listTools()).tools[0].inputSchema;
    data.refused = (await client.callTool({ name: "mine", arguments: { by: "x" } })).isError;
    data.keyless = (await fetch(mcpURL, { method: "POST" })).status;
    const { content } = await client.callTool({ name: "mine", arguments: { by: 10 } });
    await client.close();
    return content[0].text;
  }
  const episodes = await runAgent({ tasks: numbered(3), tools: [mine], agent });
  expect(episodes.map(({ answer }) => answer)).toEqual(["0", "10", "20"]);
  expect(episodes[0].data).toEqual({ schema: JSON.parse(mine.definition.parameters!), refused: true, keyless: 401 });
});

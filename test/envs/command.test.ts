import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { command } from "../../src/envs/command.ts";
import { tool } from "../../src/envs/tool.ts";
import { node, numbered, runAgent } from "./support.ts";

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

// The program that command-agent.ts runs: a task on standard input, tools from an MCP server, the answer on standard
// output. It needs: npm install openai @modelcontextprotocol/sdk
import { text } from "node:stream/consumers";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import OpenAI from "openai";

const { TURNLOOM_MCP_URL, TURNLOOM_MODEL, OPENAI_API_KEY } = process.env;

const mcp = new Client({ name: "mcp-agent", version: "1" });
const requestInit = { headers: { authorization: `Bearer ${OPENAI_API_KEY}` } };
await mcp.connect(new StreamableHTTPClientTransport(new URL(TURNLOOM_MCP_URL), { requestInit }));
const tools = (await mcp.listTools()).tools.map(({ name, description, inputSchema }) => ({
  type: "function",
  function: { name, description, parameters: inputSchema },
}));

const openai = new OpenAI();
const messages = [{ role: "user", content: await text(process.stdin) }];
for (;;) {
  const { message } = (await openai.chat.completions.create({ model: TURNLOOM_MODEL, messages, tools })).choices[0];
  messages.push(message);
  if (!message.tool_calls?.length) break;
  for (const { id, function: call } of message.tool_calls) {
    const { content } = await mcp.callTool({ name: call.name, arguments: JSON.parse(call.arguments) });
    messages.push({ role: "tool", tool_call_id: id, content: content[0].text });
  }
}
console.log(messages.at(-1).content ?? "");
await mcp.close();

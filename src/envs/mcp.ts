// One MCP server for a whole run. An agent's key says which episode a request belongs to.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";
import type { EnvTool, ToolResult } from "./tool.ts";

export interface ToolHost {
  readonly tools: readonly EnvTool[];
  runTool(name: string, args: unknown): Promise<ToolResult>;
}

// Each server would otherwise build its own, which takes longer than the request.
const jsonSchemaValidator = new AjvJsonSchemaValidator();

export async function serveTools(hosts: ReadonlyMap<string, ToolHost>): Promise<{ url: string; close(): void }> {
  const http = createServer((request, response) => {
    const host = hosts.get(request.headers.authorization?.replace(/^Bearer /i, "") ?? "");
    if (!host) response.writeHead(401).end("Send the running episode's apiKey as a bearer token.");
    // Nothing is ever pushed, so there is no stream to open and no session to delete.
    else if (request.method !== "POST") response.writeHead(405, { allow: "POST" }).end();
    else answer(host, request, response).catch((error) => response.destroy(error));
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`,
    close: () => http.close().closeAllConnections(),
  };
}

async function answer(host: ToolHost, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const server = new Server({ name: "turnloom", version: "1" }, { capabilities: { tools: {} }, jsonSchemaValidator });
  server.setRequestHandler(ListToolsRequestSchema, () => ({
    tools: host.tools.map(({ definition: { name, description, parameters } }) => ({
      name,
      description,
      inputSchema: JSON.parse(parameters!),
    })),
  }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }) => {
    const { text, refused } = await host.runTool(params.name, params.arguments ?? {});
    return { content: [{ type: "text", text }], isError: refused };
  });
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined, enableJsonResponse: true });
  response.on("close", () => void server.close());
  await server.connect(transport);
  await transport.handleRequest(request, response);
}

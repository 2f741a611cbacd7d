// llama-server speaks all three dialects, so it stands in for a provider here, with a real model behind it.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { Dialect } from "../../src/dialects/dialect.ts";
import { DIALECTS } from "../../src/dialects/dialects.ts";
import { openRelay, type RelayOptions } from "../../src/engines/relay.ts";
import type { Message } from "../../src/trace/message.ts";
import { readStream } from "../dialects/wire.ts";
import { startGateway } from "../support/gateway.ts";
import { startLlamaServer } from "../support/llama-server.ts";

let server: Awaited<ReturnType<typeof startLlamaServer>>;
beforeAll(async () => {
  server = await startLlamaServer();
});
afterAll(() => server.stop());

async function gatewayTo(engine: RelayOptions["engine"], dialect: Dialect) {
  const relay = openRelay({ engine, urls: [server.url], apiKey: "unused" });
  onTestFinished(relay.close);
  const { url, traces } = await startGateway({ kind: "relay", name: undefined, relay, close: relay.close });
  function send(messages: Message[], stream: boolean) {
    const request = { model: "smol", messages, tools: [], variables: {}, settings: { temperature: 0, maxTokens: 24 } };
    return fetch(`${url}/v1${dialect.path}`, { method: "POST", body: dialect.writeRequest(request, stream) });
  }
  return { send, traces };
}

describe.each(["openai", "anthropic"] as const)("the %s relay to llama-server", (engine) => {
  test.each(Object.values(DIALECTS))(
    "records a $name conversation, streamed and not, as one branch",
    async (dialect) => {
      const { send, traces } = await gatewayTo(engine, dialect);
      const messages: Message[] = [{ role: "user", content: "What is the capital of France?" }];
      const first = readStream(dialect, await (await send(messages, true)).text()).reply!;
      expect(first.message.content).toContain("Paris");
      messages.push(first.message, { role: "user", content: "What is the capital of Italy?" });
      const second = dialect.readReply(await (await send(messages, false)).text());
      expect(second.message.content).toContain("Rome");

      expect(traces()).toHaveLength(1);
      const { nodes, calls } = traces()[0]!;
      expect(nodes.map(({ parent }) => parent)).toEqual([undefined, 0, 1, 2]);
      expect(calls).toMatchObject([first, second].map(({ id, usage }) => ({ id, usage })));
      expect(calls[0]!.usage!.promptTokens).toBeGreaterThan(10);
      expect(calls[1]!.usage!.promptTokens).toBeGreaterThan(calls[0]!.usage!.promptTokens);
    },
  );

  test.each(Object.values(DIALECTS))("ends a trace cleanly at an overlong $name prompt", async (dialect) => {
    const { send, traces } = await gatewayTo(engine, dialect);
    const response = await send([{ role: "user", content: "word ".repeat(3000) }], true);
    expect(response.status).toBe(400);
    expect(traces()).toMatchObject([{ info: { stopReason: "context_length" }, nodes: [] }]);
  });
});

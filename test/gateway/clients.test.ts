import { describe, expect, onTestFinished, test } from "vitest";
import { openRelay, type RelayOptions } from "../../src/engines/relay.ts";
import { pathTo } from "../../src/trace/graph.ts";
import type { Trace } from "../../src/trace/trace.ts";
import { startFakeProvider } from "../support/fake-provider.ts";
import { FAKE_USAGE } from "../support/fake-provider-wire.ts";
import { scriptedModel, startGateway } from "../support/gateway.ts";
import { CLIENTS } from "./clients.ts";

const toolCalls = ['{"a":1.0,"b":2}', '{"b":4,"a":3}'].map((text) => ({ name: "add", arguments: text }));
const TURNS = [
  { reasoning: "Two sums.", text: "On it.", toolCalls },
  { reasoning: "Both are in.", text: "3 and 7." },
  { text: "De rien 😀" },
];
const ANSWERS = ["3 and 7.", "De rien 😀"];

/** The same turns, as the tiny template spells them. */
const LINES = TURNS.map(({ reasoning, text, toolCalls = [] }) => {
  const calls = toolCalls.map((call) => `\n<tool_call>\n{"name": "add", "arguments": ${call.arguments}}\n</tool_call>`);
  return (reasoning ? `<think>\n${reasoning}\n</think>\n\n` : "") + text + calls.join("");
});

const CASES = Object.keys(CLIENTS).flatMap((client) => [false, true].map((stream) => ({ client, stream })));

function expectOneBranch(traces: Trace[]) {
  expect(traces).toHaveLength(1);
  const { nodes, calls } = traces[0]!;
  const said = [
    "Be brief.",
    "Add 1 and 2, then 3 and 4.",
    "On it.",
    "sum=3",
    "sum=7",
    "3 and 7.",
    "Thanks.",
    "De rien 😀",
  ];
  expect(nodes.map(({ message }) => message.content)).toEqual(said);
  expect(nodes.map(({ parent }) => parent)).toEqual([undefined, 0, 1, 2, 3, 4, 5, 6]);
  expect(calls.map(({ node }) => node)).toEqual([2, 5, 7]);
  expect(calls.map(({ finishReason }) => finishReason)).toEqual(["tool_calls", "stop", "stop"]);
  expect(nodes[2]!.message.reasoning).toBe("Two sums.");
}

describe("over a token engine", () => {
  async function record(client: string, stream: boolean) {
    const model = await scriptedModel(LINES);
    const { url, traces } = await startGateway(model);
    expect(await CLIENTS[client]!(url, stream)).toEqual(ANSWERS);
    expectOneBranch(traces());
    const tokens = pathTo(traces()[0]!, 7).flatMap((node) => [...node.tokens]);
    expect(tokens).toEqual([...model.seen[2]!.prompt, ...model.seen[2]!.sampled]);
    return tokens;
  }

  let reference: number[] | undefined;

  test.each(CASES)(
    "$client (stream: $stream) makes one branch, with the same token ids as every other",
    async ({ client, stream }) => {
      reference ??= await record("openai Chat", false);
      expect(await record(client, stream)).toEqual(reference);
    },
  );
});

async function relayed(engine: RelayOptions["engine"], without?: string[]) {
  const { url, requests } = await startFakeProvider(TURNS, { without });
  const relay = openRelay({ engine, urls: [url], apiKey: "sk-provider" });
  onTestFinished(relay.close);
  return { requests, ...(await startGateway({ kind: "relay", name: "big", relay, close: relay.close })) };
}

describe.each(["openai", "anthropic"] as const)("over the %s relay", (engine) => {
  test.each(CASES)("$client (stream: $stream) makes one branch", async ({ client, stream }) => {
    const { url, traces, requests } = await relayed(engine);
    expect(await CLIENTS[client]!(url, stream)).toEqual(ANSWERS);
    expectOneBranch(traces());
    for (const { usage } of traces()[0]!.calls) expect(usage).toEqual(FAKE_USAGE);
    expect(requests.map(({ body }) => body.model)).toEqual(["big", "big", "big"]);
    // Anthropic wants the thinking behind a tool call back, whichever dialect the caller speaks.
    if (engine === "anthropic") expect(requests[1]!.text).toContain('"signature":"signed-');
  });
});

test.each(["openai Responses with previous_response_id", "ai Responses"])(
  "%s works over a server that has only Chat",
  async (client) => {
    const { url, traces } = await relayed("openai", ["/v1/responses"]);
    expect(await CLIENTS[client]!(url, true)).toEqual(ANSWERS);
    expectOneBranch(traces());
  },
);

import fc from "fast-check";
import { expect, test } from "vitest";
import { sampleRow, samplesOf } from "../../src/datasets/samples.ts";
import { findCall } from "../../src/store/traces.ts";
import { leavesOf, pathTo, tokensOf } from "../../src/trace/graph.ts";
import type { Message } from "../../src/trace/message.ts";
import { summaryOf } from "../../src/trace/summary.ts";
import { scriptedModel, startGateway } from "../support/gateway.ts";
import { tinyId } from "../support/tiny-tokenizer.ts";
import { CALL_TEXT, chat, system, TOOLS, user } from "./chat.ts";

const END = tinyId("<|im_end|>");

test("sampled ids that would re-encode as one token stay two in the next prompt, on one branch", async () => {
  const model = await scriptedModel([[tinyId("hel"), tinyId("lo"), END]]);
  const { url, traces } = await startGateway(model);
  const first = await chat(url, [user("hi")]);
  expect(first.message.content).toBe("hello");
  await chat(url, [user("hi"), first.message, user("again")]);

  const [one, two] = model.seen;
  expect(two.prompt.slice(0, one.prompt.length + 3)).toEqual([...one.prompt, ...one.sampled]);
  const [trace, ...others] = traces();
  expect(others).toEqual([]);
  expect(samplesOf(trace).samples.map(({ tokens }) => [...tokens])).toEqual([[...two.prompt, ...two.sampled]]);
});

test.each([
  { bridge: true, branches: 1, forks: {} },
  { bridge: false, branches: 2, forks: { token_drift: 1 } },
])("reasoning that the template erases: bridge $bridge", async ({ bridge, branches, forks }) => {
  const model = Object.assign(await scriptedModel(["<think>\nhmm\n</think>\n\nYes."]), { bridge });
  const { url, traces } = await startGateway(model);
  const first = await chat(url, [user("a")]);
  await chat(url, [user("a"), first.message, user("b")]);

  expect(model.renderer.tokenizer.decode(model.seen[1].prompt).includes("hmm")).toBe(bridge);
  expect(summaryOf(traces()[0])).toMatchObject({ branches, forks });
  const trained = samplesOf(traces()[0]).samples.flatMap(({ tokens, calls }) =>
    calls.map(({ start, end }) => ({ prompt: [...tokens.slice(0, start)], sampled: [...tokens.slice(start, end)] })),
  );
  expect(trained).toEqual(model.seen.map(({ prompt, sampled }) => ({ prompt, sampled })));
});

test("history without its reasoning, with re-serialised arguments, is the same turn", async () => {
  const model = await scriptedModel([`<think>\nhmm\n</think>\n\n${CALL_TEXT}`, "3"]);
  const { url, traces } = await startGateway(model);
  const [call] = (await chat(url, [user("sum")], { tools: TOOLS })).message.tool_calls;
  const resent = {
    role: "assistant",
    tool_calls: [{ ...call, function: { name: "add", arguments: '{"a":1,"b":2}' } }],
  };
  await chat(url, [user("sum"), resent, { role: "tool", tool_call_id: call.id, content: "3" }], { tools: TOOLS });
  expect(traces().map(summaryOf)).toMatchObject([{ calls: 2, branches: 1 }]);
  expect(model.renderer.tokenizer.decode(model.seen[1].prompt)).toContain(`hmm\n</think>\n\n${CALL_TEXT}`);
});

test("sub-agents, compaction, resampling and changed tools or variables are branches, each with its cause", async () => {
  const { url, traces } = await startGateway(await scriptedModel(["ok"]));
  const named = `${url}/t/job-1`;
  const main = [system("main"), user("a")];
  await chat(named, main);
  await chat(named, main);
  await chat(named, [system("helper"), user("b")]);
  await chat(named, [system("main"), user("summary")]);
  await chat(named, main, { tools: TOOLS });
  await chat(named, main, { chat_template_kwargs: { enable_thinking: false } });
  const [trace] = traces();
  expect(trace.info.id).toBe("job-1");
  expect(trace.nodes.flatMap((node) => node.fork?.cause ?? [])).toEqual([
    "resampled",
    "new_message",
    "new_message",
    "tools_changed",
    "variables_changed",
  ]);
  expect(trace.calls.at(-1)!.variables).toEqual({ enable_thinking: false });
});

test("concurrent calls on a new prefix store it once", async () => {
  const model = await scriptedModel(["a", "b", "c", "d"], {
    beforeToken: () => new Promise((go) => setTimeout(go, 5)),
  });
  const { url, traces } = await startGateway(model);
  await Promise.all([1, 2, 3, 4].map(() => chat(`${url}/t/one`, [system("s"), user("q")])));
  const [{ nodes, calls }] = traces();
  expect(nodes.map((node) => node.parent)).toEqual([undefined, 0, 1, 1, 1, 1]);
  expect(calls.map((call) => call.node)).toEqual([2, 3, 4, 5]);
});

test("unnamed conversations never merge: not across users, keys, or replies that look alike", async () => {
  const { url, traces } = await startGateway(await scriptedModel(["OK."]));
  const history = [user("hi"), { role: "assistant", content: "OK." }, user("more")];
  await chat(url, [user("hi")], { user: "ann" });
  await chat(url, history, { user: "bob" });
  await chat(url, history, { user: "ann" }, { headers: { authorization: "Bearer other" } });
  await chat(url, history, { user: "ann" });
  await chat(url, [user("hi")], { user: "ann" });
  await chat(url, history, { user: "ann" });
  expect(traces().map(({ info, calls, nodes }) => [info.owner, calls.length, nodes[0].fork?.cause])).toEqual([
    ["ann", 2, undefined],
    ["bob", 1, "unknown_history"],
    ["ann", 1, "unknown_history"],
    ["ann", 1, undefined],
    ["ann", 1, "ambiguous_history"],
  ]);
});

test("a conversation goes on from its sampled ids after a restart, but never on another model's", async () => {
  const model = await scriptedModel([[tinyId("hel"), tinyId("lo"), END]]);
  const { url, store, traces } = await startGateway(model);
  const history = [user("hi"), (await chat(url, [user("hi")])).message, user("more")];
  await chat((await startGateway(model, { store })).url, history);
  expect(model.seen[1].prompt).toContain(tinyId("hel"));
  await chat(`${(await startGateway({ ...model, name: "other" }, { store })).url}/t/${traces()[0].info.id}`, history);
  expect(model.seen[2].prompt).not.toContain(tinyId("hel"));
  expect(traces().map(summaryOf)).toMatchObject([{ calls: 3, forks: { model_changed: 1 } }]);
});

test("two gateways on one store take turns on a trace", async () => {
  const model = await scriptedModel(["ok"]);
  const one = await startGateway(model);
  const two = await startGateway(model, { store: one.store });
  const messages: object[] = [];
  for (const { url } of [one, two, one]) {
    messages.push(user("next"));
    messages.push((await chat(`${url}/t/shared`, messages)).message);
  }
  expect(one.traces().map(summaryOf)).toMatchObject([{ calls: 3, branches: 1 }]);
});

test("for random conversations, forks and cut-offs, each stored path is that call's prompt and completion", async () => {
  const lines = ["hello", "<think>\nwhy\n</think>\n\nso", CALL_TEXT, `wait\n${CALL_TEXT}`, "né 🙂 STOP more", ""];
  let line = "";
  const model = await scriptedModel(() => line);
  const { gateway, store } = await startGateway(model);
  const step = fc.record({
    from: fc.nat(),
    said: fc.constantFrom("a", "<|im_end|>", "é"),
    line: fc.constantFrom(...lines),
    maxTokens: fc.option(fc.integer({ min: 1, max: 30 }), { nil: undefined }),
    bridge: fc.boolean(),
  });
  const property = fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 6 }), async (steps) => {
    const rollout = gateway.openRollout();
    const histories: Message[][] = [[]];
    let sampledTokens = 0;
    for (const { from, said, maxTokens, ...next } of steps) {
      line = next.line;
      model.bridge = next.bridge;
      const history = histories[from % histories.length];
      const results = (history.at(-1)?.toolCalls ?? []).map(({ id }) => ({
        role: "tool",
        toolCallId: id,
        content: said,
      }));
      const messages = [...history, ...(results.length > 0 ? results : [user(said)])];
      const reply = await rollout.chat({ messages, tools: [{ name: "add" }], settings: { maxTokens, stop: ["STOP"] } });
      histories.push([...messages, reply.message]);
      const { trace, call } = findCall(store, reply.id);
      const { prompt, sampled } = model.seen.at(-1)!;
      expect([...tokensOf(pathTo(trace, call.node))]).toEqual([...prompt, ...sampled]);
      sampledTokens += sampled.length;
    }
    const trace = await rollout.close();
    const { samples } = samplesOf(trace);
    expect(samples.length).toBe(leavesOf(trace).length);
    expect(samples.flatMap(({ mask }) => [...mask]).filter(Boolean).length).toBe(sampledTokens);
  });
  await fc.assert(property, { seed: 2, numRuns: 100 });
});

function routedModel(expertOf: (turn: number) => number | undefined) {
  let turn = 0;
  return scriptedModel(["ab"], {
    supports: ["routing", "samplingMasks"],
    end({ prompt, routingFrom: start = 0 }, tokens) {
      const expert = expertOf(turn++);
      const samplingMask = { ids: tokens, counts: tokens.map(() => 1) };
      if (expert === undefined) return { samplingMask };
      const experts = new (expert > 255 ? Uint16Array : Uint8Array)((prompt.length + tokens.length - 1 - start) * 2);
      return { samplingMask, routing: { experts: experts.fill(expert), layers: 2, topK: 1, start } };
    },
  });
}

async function twoTurns(url: string) {
  await chat(url, [user("a"), (await chat(url, [user("a")])).message, user("b")]);
}

test("expert 300 corrects a uint8 placeholder, survives the store and the export, and leaves other traces alone", async () => {
  const model = await routedModel((turn) => [7, 7, 300][turn]);
  const { url, traces } = await startGateway(model);
  await chat(`${url}/t/other`, [user("a")]);
  await twoTurns(`${url}/t/corrected`);

  const [other, corrected] = traces().map((trace) =>
    JSON.parse(JSON.stringify(sampleRow(trace, samplesOf(trace).samples[0]))),
  );
  const firstTurn = other.token_ids.length;
  const length = corrected.token_ids.length;
  expect(corrected.routed_experts).toMatchObject({ shape: [length, 2, 1], dtype: "uint16" });
  const experts = new Uint16Array(Uint8Array.from(Buffer.from(corrected.routed_experts.data, "base64")).buffer);
  expect([...experts]).toEqual([
    ...Array(2 * (firstTurn - 1)).fill(7),
    ...Array(2 * (length - firstTurn + 1)).fill(300),
  ]);
  expect([...Buffer.from(other.routed_experts.data, "base64")]).toEqual(Array(2 * firstTurn).fill(7));
  expect(corrected.sampling_mask).toEqual(corrected.token_ids.map((id, at) => (corrected.mask[at] ? [id] : null)));
});

test("a reply without the routing that is required is flagged, and its branch exports none", async () => {
  const { url, traces } = await startGateway(await routedModel((turn) => [7][turn]));
  await twoTurns(url);
  const [trace] = traces();
  expect(trace.calls.map((call) => call.flags)).toEqual([undefined, ["routing_missing"]]);
  expect(samplesOf(trace).samples.map((sample) => sample.routing)).toEqual([undefined]);
});

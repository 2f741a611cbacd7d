import fc from "fast-check";
import { expect, test } from "vitest";
import { samplesOf } from "../../src/datasets/samples.ts";
import { newTrace, pathTo, tokensOf } from "../../src/trace/graph.ts";
import { BEFORE_ROOT, lastSampled, longestMatch } from "../../src/trace/match.ts";
import type { Message } from "../../src/trace/message.ts";
import { placeTurn, type Turn } from "../../src/trace/place.ts";
import { routingOf } from "../../src/trace/routing.ts";
import { timeSplit } from "../../src/trace/timing.ts";
import type { Call, Trace } from "../../src/trace/trace.ts";

const user = (content: string): Message => ({ role: "user", content });
const assistant = (content: string): Message => ({ role: "assistant", content });

/** A toy template: a role token, then one token a character. */
const spell = ({ role, content }: Message) => [role === "user" ? 1 : 2, ...Buffer.from(content as string)];

/** The expert that a token goes to depends on all before it, as in a real model. */
function trueRouting(tokens: ArrayLike<number>) {
  let state = 7;
  return Array.from(tokens, (token) => (state = (state * 31 + token) % 401));
}

function turnFor(trace: Trace, messages: Message[], reply: string, sampled: number[], bridge = true) {
  const prompt = { messages, model: "toy" };
  const kept = bridge ? lastSampled(trace, longestMatch(trace, prompt)) : BEFORE_ROOT;
  const tokens = kept.node === undefined ? [] : [...tokensOf(pathTo(trace, kept.node))];
  const ends = messages.slice(kept.messages).map((message) => tokens.push(...spell(message)));
  tokens.push(2);
  const start = Math.max(0, kept.tokens - 1);
  const rows = trueRouting([...tokens, ...sampled]).slice(start, -1);
  const experts = Math.max(...rows) > 255 ? Uint16Array.from(rows) : Uint8Array.from(rows);
  const turn: Turn = {
    prompt,
    promptTokens: { tokens: Uint32Array.from(tokens), kept, ends },
    completion: {
      message: assistant(reply),
      tokens: Uint32Array.from(sampled),
      logprobs: Float32Array.from(sampled, (token) => -token),
      routing: { experts, layers: 1, topK: 1, start },
    },
  };
  return { turn, whole: [...tokens, ...sampled], sampled };
}

function commit(trace: Trace, turn: Turn) {
  const { nodes, correction } = placeTurn(trace, turn, 0);
  trace.nodes.push(...nodes);
  if (correction) trace.nodes[correction.node]!.routing = correction.routing;
  return trace.nodes.length - 1;
}

const step = fc.record({
  from: fc.nat(),
  dropped: fc.nat(2),
  said: fc.array(fc.constantFrom("a", "b", "cc"), { minLength: 1, maxLength: 2 }),
  reply: fc.constantFrom("x", "yy"),
  // Drifting ids spell the same reply another way.
  drifts: fc.boolean(),
  bridge: fc.boolean(),
});

test("over random forks and concurrent calls, paths hold what was seen, tokens train once, and routing lines up", () => {
  fc.assert(
    fc.property(fc.array(fc.array(step, { minLength: 1, maxLength: 3 }), { maxLength: 8 }), (rounds) => {
      const trace = newTrace({ id: "t", startedAt: 0 });
      const histories: Message[][] = [[]];
      const made: { node: number; whole: number[]; sampled: number[] }[] = [];
      for (const concurrent of rounds) {
        const turns = concurrent.map(({ from, dropped, said, reply, drifts, bridge }) => {
          const history = histories[from % histories.length]!;
          const messages = [...history.slice(0, history.length - dropped), ...said.map(user)];
          const sampled = drifts ? [900, reply.length] : [...Buffer.from(reply)];
          return { ...turnFor(trace, messages, reply, sampled, bridge), history: [...messages, assistant(reply)] };
        });
        for (const { turn, whole, sampled, history } of turns) {
          made.push({ node: commit(trace, turn), whole, sampled });
          histories.push(history);
        }
      }

      for (const { node, whole } of made) {
        const path = pathTo(trace, node);
        expect([...tokensOf(path)]).toEqual(whole);
        // Only the last sampled token of all may still hold a placeholder.
        expect([...routingOf(path)!.experts].slice(0, -1)).toEqual(trueRouting(whole).slice(0, -1));
      }
      const trained = samplesOf(trace).samples.flatMap(({ tokens, mask, logprobs }) =>
        [...tokens].filter((token, index) => mask[index] === 1 && logprobs[index] === -token),
      );
      expect(trained.toSorted()).toEqual(made.flatMap(({ sampled }) => sampled).toSorted());
      for (const [index, node] of trace.nodes.entries()) {
        const hasElder = trace.nodes.slice(0, index).some((other) => other.parent === node.parent);
        expect(node.fork !== undefined).toBe(hasElder);
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("a re-render that changes a reply's ids forks at the first one that differs", () => {
  const trace = newTrace({ id: "t", startedAt: 0 });
  commit(trace, turnFor(trace, [user("a")], "xy", [120, 900]).turn);
  commit(trace, turnFor(trace, [user("a"), assistant("xy"), user("b")], "z", [122], false).turn);
  expect(trace.nodes.map(({ parent, sampled }) => [parent, sampled])).toEqual([
    [undefined, false],
    [0, true],
    [0, false],
    [2, false],
    [3, true],
  ]);
  expect(trace.nodes[2]!.fork).toMatchObject({ cause: "token_drift", atToken: 4 });
});

test("a conversation stays on its own reply when a newer one has the same text", () => {
  const trace = newTrace({ id: "t", startedAt: 0 });
  const second = [user("a"), assistant("x"), user("b")];
  commit(trace, turnFor(trace, [user("a")], "x", [900]).turn);
  commit(trace, turnFor(trace, second, "y", [121]).turn);
  commit(trace, turnFor(trace, [user("a")], "x", [901]).turn);
  const { whole } = turnFor(trace, [...second, assistant("y"), user("c")], "z", [122]);
  expect(whole).toContain(900);
  expect(whole).not.toContain(901);
});

test("overlapping calls count once towards the model's time", () => {
  const calls = [
    [150, 300],
    [110, 200],
    [160, 170],
    [400, 450],
  ].map(([startedAt, endedAt]) => ({ startedAt, endedAt }) as Call);
  const trace = { info: { id: "t", startedAt: 100, endedAt: 500 }, nodes: [], calls };
  expect(timeSplit(trace)).toEqual({ modelMs: 240, harnessMs: 160 });
});

import { expect, test } from "vitest";
import { z } from "zod";
import type { Query } from "../../../src/engines/learner.ts";
import { tool } from "../../../src/envs/tool.ts";
import { findVersion } from "../../../src/store/adapters.ts";
import { mean, sum } from "../../../src/trace/arithmetic.ts";
import { callOf } from "../../envs/support.ts";
import { scriptedModel } from "../../support/gateway.ts";
import { tinyTrainableModel } from "../../support/trainable-model.ts";
import { harness, letters } from "./harness.ts";

const tiny = await tinyTrainableModel();
const decode = (tokens: Uint32Array) => tiny.renderer.tokenizer.decode(tokens);

const ONE_GROUP = { method: "sdpo", steps: 1, batchSize: 1, groupSize: 2 } as const;
const failing = letters({ rewards: { right: () => ({ score: 0, feedback: "no such column: nmae" }) } });

/** Notes what the teacher is asked. */
function watched(plain = tiny) {
  const all = harness(plain);
  const asked: { query: Query; topK?: number; version?: number }[] = [];
  all.model.learner.score = (queries, options) => {
    const hinted = queries.filter(({ tokens }) => decode(tokens).includes("HINDSIGHT"));
    asked.push(...hinted.map((query) => ({ query, topK: options?.topK, version: options?.version?.number })));
    return plain.learner.score(queries, options);
  };
  return { ...all, asked };
}

test("steps bring the student's distribution nearer to that of the teacher, who has read the feedback", async () => {
  const { train, asked, passes, store, steps } = watched();
  const result = await train(failing, { ...ONE_GROUP, steps: 8, limit: 1, groupSize: 4, learningRate: 0.003 });
  const [student, teacher] = [passes[0]!.queries[0]!, asked[0]!.query];
  expect(decode(teacher.tokens)).toContain("no such column: nmae");
  expect(decode(student.tokens)).not.toContain("nmae");

  const [{ top }] = await tiny.learner.score([teacher], { topK: 20 });
  async function divergence(version) {
    const [{ logprobs }] = await tiny.learner.score([{ ...student, targets: top!.ids }], { version });
    return sum(top!.logprobs.map((logprob, at) => Math.exp(logprob) * (logprob - logprobs[at]!)));
  }
  expect(await divergence(findVersion(store, result.adapter!, tiny.name))).toBeLessThan(await divergence(undefined));
  expect(mean(steps(result).map(({ logprobGap }) => logprobGap!))).toBeLessThan(1e-4);
  expect(result.notes).toEqual([]);
});

test("with no top-k scores it says so, and moves each sampled token towards the teacher's logprob", async () => {
  const { train, asked, passes } = watched({ ...tiny, learner: { ...tiny.learner, maxTopK: 0 } });
  const { notes } = await train(failing, { ...ONE_GROUP, groupSize: 1 });
  expect(notes.join()).toContain("sampled-token loss");
  const { queries, gradients } = passes[0]!;
  expect([asked[0]!.topK, ...queries.map(({ targets }) => targets)]).toEqual([undefined, undefined]);
  const [student, teacher] = await tiny.learner.score([queries[0]!, asked[0]!.query]);
  const gaps = Array.from(student!.logprobs, (logprob, at) => logprob - teacher!.logprobs[at]!);
  expect([...gradients[0]!]).toEqual(gaps.map((gap) => expect.closeTo(gap / gaps.length, 4)));
});

test.each([
  ["start", [undefined, undefined]],
  ["current", [undefined, 1]],
] as const)("the %s teacher has those weights", async (teacher, versions) => {
  const { train, asked } = watched();
  await train(failing, { ...ONE_GROUP, steps: 2, groupSize: 1, teacher });
  expect(asked.map(({ version }) => version)).toEqual(versions);
});

test("a rollout with neither feedback nor a successful sibling is counted, and not trained on", async () => {
  const silent = letters({ rewards: { right: () => 0 } });
  await expect(harness(tiny).train(silent, ONE_GROUP)).rejects.toThrow("2 no_hindsight");
});

test.each([
  ["auto", 'Call look with {"key":"good"}\nResult: found good\nright', "not there"],
  ["feedback", "not there", "good"],
] as const)(
  "in a tool conversation, %s hindsight comes before each turn's own ids",
  async (hindsight, told, untold) => {
    const script = [callOf("look", { key: "good" }), "right", callOf("look", { key: "bad" }), "wrong"];
    const { sampler } = await scriptedModel(script);
    const { train, asked, passes, trainedText } = watched({ ...tiny, sampler });
    const look = tool({
      name: "look",
      description: "Looks.",
      parameters: z.object({ key: z.string() }),
      run: ({ key }) => `found ${key}`,
    });
    const env = letters({
      settings: { maxTokens: 100 },
      tools: [look],
      rewards: { right: ({ answer }) => answer === "right" || { score: 0, feedback: "not there" } },
    });
    const { skipped } = await train(env, { ...ONE_GROUP, hindsight, concurrency: 1, teacherTopK: 0 });
    expect(skipped).toEqual({ solved: 1 });

    const students = passes.flatMap(({ queries }) => queries);
    expect(students.map(trainedText)).toEqual(script.slice(2).map((reply) => `${reply}<|im_end|>`));
    expect(asked.map(({ query }) => trainedText(query))).toEqual(students.map(trainedText));
    for (const [at, { query }] of asked.entries()) {
      const text = decode(query.tokens);
      expect(text).toContain(told);
      expect(text).not.toContain(untold);
      const block =
        at === 0 ? /\n\n=== HINDSIGHT.*?(?=<\|im_end)/s : /<\|im_start\|>user\n=== HINDSIGHT.*?<\|im_end\|>\n/s;
      expect(text.replace(block, "")).toBe(decode(students[at]!.tokens));
    }
  },
);

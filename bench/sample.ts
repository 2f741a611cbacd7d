// Tokens a second from the base model, beside transformers and llama-server.
import { openEmbedded } from "../src/engines/embedded/embedded.ts";
import type { Learner, Query } from "../src/engines/learner.ts";
import { queryOf } from "../src/learn/sequences.ts";
import { type BenchModel, type Choice, casesOf, fastestRound, modelsOf, randomIds } from "./engine-cases.ts";
import { passFlops, shareRow, stepBytes } from "./machine.ts";
import type { Row } from "./row.ts";
import {
  MOST_AGENTS,
  type Peer,
  type Play,
  playOn,
  type Work,
  withLlamaServers,
  withTransformers,
} from "./sample-sides.ts";

interface Case {
  label: string;
  agents: number;
  turns: number;
  systemTokens: number;
  inputTokens: number;
  replyTokens: number;
}

const PATIENCE_SECONDS = 6;
const BATCH = { turns: 1, systemTokens: 0, inputTokens: 16, replyTokens: 96 };
const CASES: Record<string, Case> = {
  "batch-1": { label: "batch 1", agents: 1, ...BATCH },
  "batch-8": { label: "batch 8", agents: MOST_AGENTS, ...BATCH },
  agents: {
    label: "8 agents, 5 turns, 1,000 shared tokens",
    agents: MOST_AGENTS,
    turns: 5,
    systemTokens: 1000,
    inputTokens: 40,
    replyTokens: 24,
  },
};
/** Played greedily. It also warms a side up. */
const CHECK: Case = { label: "check", agents: MOST_AGENTS, turns: 2, systemTokens: 24, inputTokens: 4, replyTokens: 4 };
/** How far below our likeliest token's logprob a greedy token's may be. */
const TOLERANCES = { fp32: 0.01, bf16: 0.5 };

export async function run(choice: Choice = {}): Promise<Row[]> {
  const cases = casesOf(choice, CASES);
  const rows: Row[] = [];
  for await (const model of modelsOf(choice)) {
    const { sampler, learner } = await openEmbedded(model.folder);
    try {
      rows.push(...(await compare(model, learner, playOn(sampler), cases)));
    } finally {
      await sampler.close();
    }
  }
  return rows;
}

async function compare(model: BenchModel, learner: Learner, play: Play, cases: Case[]): Promise<Row[]> {
  async function measure(side: Peer): Promise<{ name: string; seconds: number }[]> {
    await checkGreedy(learner, side);
    const times = [];
    for (const one of cases)
      times.push({ name: side.name, ...(await fastestRound(PATIENCE_SECONDS, (round) => time(side, one, round))) });
    return times;
  }
  const ours = await measure({ name: "Turnloom", precision: "fp32", play });
  const transformers = await withTransformers(model.folder, measure);
  const servers = await withLlamaServers(model.folder, measure);

  const rows: Row[] = [];
  for (const [at, one] of cases.entries()) {
    const { seconds } = ours[at]!;
    const tokens = one.agents * one.turns * one.replyTokens;
    const server = servers.map((times) => times[at]!).sort((a, b) => a.seconds - b.seconds)[0]!;
    for (const peer of [transformers[at]!, server]) {
      rows.push({
        name: "sample",
        case: `${model.label}, ${one.label}`,
        peer: peer.name,
        ours: tokens / seconds,
        theirs: tokens / peer.seconds,
        unit: "tokens/s",
        ratio: peer.seconds / seconds,
      });
    }
    const row = rows.at(-1)!;
    const flops = passFlops(model.architecture, conversations(workOf(one, 0)), 0, "forward");
    const bytes = one.turns * one.replyTokens * stepBytes(model.architecture);
    rows.push(await shareRow(row, "bytes", bytes, seconds), await shareRow(row, "flops", flops, seconds));
  }
  return rows;
}

/** No two cases or rounds share a token, and they sample at temperature 1, so no side gains from having seen them. */
function workOf(one: Case, round: number): Work {
  let key = 1000 * (100 * Object.values(CASES).indexOf(one) + round);
  const system = randomIds(key++, one.systemTokens);
  const inputs = Array.from({ length: one.agents }, () =>
    Array.from({ length: one.turns }, () => randomIds(key++, one.inputTokens)),
  );
  return { system, inputs, replyTokens: one.replyTokens, temperature: 1 };
}

async function time({ name, play }: Peer, one: Case, round: number): Promise<{ seconds: number }> {
  const work = workOf(one, round);
  const start = performance.now();
  const replies = await play(work);
  const seconds = (performance.now() - start) / 1000;
  const [made, wanted] = [replies.flat().length, one.agents * one.turns * one.replyTokens];
  if (made !== wanted) throw new Error(`${name} made ${made} tokens instead of ${wanted}.`);
  return { seconds };
}

/** A query for each reply, after its whole history. Without `replies`, they are all id 0. */
function conversations({ system, inputs, replyTokens }: Work, replies: number[][] = []): Query[] {
  return inputs.flatMap((own, agent) => {
    const history = [...system];
    return own.map((input, turn) => {
      const reply = Uint32Array.from(
        { length: replyTokens },
        (_, at) => replies[agent]?.[turn * replyTokens + at] ?? 0,
      );
      const query = queryOf(Uint32Array.from([...history, ...input]), reply);
      history.push(...input, ...reply);
      return query;
    });
  });
}

/** Greedy replies part for good at a near tie, so each token is judged after the side's own tokens before it. */
async function checkGreedy(learner: Learner, { name, precision, play }: Peer): Promise<void> {
  const work = { ...workOf(CHECK, 0), temperature: 0 };
  const scores = await learner.score(conversations(work, await play(work)), { topK: 1 });
  const gap = Math.max(
    ...scores.flatMap(({ logprobs, top }) => [...logprobs.map((own, at) => top!.logprobs[at]! - own)]),
  );
  if (!(gap < TOLERANCES[precision])) throw new Error(`A greedy token of ${name} is ${gap} nats below our likeliest.`);
}

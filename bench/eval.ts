// Episodes a second on a three-turn tool task against a stub model, beside verifiers' eval; and a long run's memory.
import { join } from "node:path";
import type { Job, Outcome } from "./eval-job.ts";
import { type Command, inCheckout, type Program, verifiersCommand, withProgram, withScratch } from "./programs.ts";
import { withStub } from "./raw-http.ts";
import { median, type Row } from "./row.ts";
import { chatResponse } from "./stub-models.ts";

const TURNS = 3;
const ROUNDS = 3;
const EPISODES = 1000;
const TRIAL_EPISODES = 200;
const WARM_UP_SECONDS = 3;
const CONCURRENCIES = [2, 4, 8, 16, 32, 64];
const LONG_RUN: Job = { episodes: 100_000, concurrency: 64 };

/** Adds the question's three numbers with two calls to the tool, so a right answer needs the tool's real results. */
function addUp(_path: string, body: () => string): string {
  const { messages }: { messages: { role: string; content: string }[] } = JSON.parse(body());
  const [first, ...rest] = messages[1]!.content.match(/\d+/g)!;
  const results = messages.filter(({ role }) => role === "tool");
  const [sum, next] = [results.at(-1)?.content ?? first, rest[results.length]];
  if (next === undefined) return chatResponse({ content: sum });
  return chatResponse({ content: "", call: { name: "add", arguments: `{"a": ${sum}, "b": ${next}}` } });
}

export async function run(): Promise<Row[]> {
  return withScratch((scratch) =>
    withStub(addUp, async (url) => {
      const turnloom = (home: string): Command => ({
        name: "Turnloom",
        file: process.execPath,
        args: [...process.execArgv, inCheckout("bench/eval-job.ts"), `${url}/v1`, join(scratch, home)],
      });
      const verifiers = verifiersCommand("sums.py", scratch, `${url}/v1`, join(scratch, "outputs"));
      const speed = await withProgram(turnloom("speed"), (ours) =>
        withProgram(verifiers, (theirs) => compare(ours, theirs)),
      );
      return [speed, ...(await withProgram(turnloom("memory"), longRun))];
    }),
  );
}

async function runChecked(program: Program, job: Job): Promise<Outcome & { rate: number }> {
  const outcome = await program.ask<Outcome>(job);
  const { correct, calls, seconds } = outcome;
  if (correct !== job.episodes || calls !== TURNS * job.episodes) {
    throw new Error(`${job.episodes} episodes gave ${correct} right answers in ${calls} calls.`);
  }
  return { ...outcome, rate: job.episodes / seconds };
}

/** Warms the program up, and then tries each number. */
async function bestJob(program: Program): Promise<Job> {
  for (let seconds = 0; seconds < WARM_UP_SECONDS; ) {
    seconds += (await runChecked(program, { episodes: TRIAL_EPISODES, concurrency: 8 })).seconds;
  }
  const rates: number[] = [];
  for (const concurrency of CONCURRENCIES) {
    rates.push((await runChecked(program, { episodes: TRIAL_EPISODES, concurrency })).rate);
  }
  return { episodes: EPISODES, concurrency: CONCURRENCIES[rates.indexOf(Math.max(...rates))]! };
}

async function compare(ours: Program, theirs: Program): Promise<Row> {
  const jobs = { ours: await bestJob(ours), theirs: await bestJob(theirs) };
  const rates = { ours: [] as number[], theirs: [] as number[] };
  for (let round = 0; round < ROUNDS; round++) {
    rates.ours.push((await runChecked(ours, jobs.ours)).rate);
    rates.theirs.push((await runChecked(theirs, jobs.theirs)).rate);
  }
  return {
    name: "eval",
    case: `three turns with a tool, ${jobs.ours.concurrency} at once`,
    peer: `verifiers, in-process harness, ${jobs.theirs.concurrency} at once`,
    ours: median(rates.ours),
    theirs: median(rates.theirs),
    unit: "episodes/s",
    ratio: median(rates.ours) / median(rates.theirs),
  };
}

async function longRun(program: Program): Promise<Row[]> {
  const { rate, peakBytes } = await runChecked(program, LONG_RUN);
  const alone = { name: "eval", peer: null, theirs: null, ratio: null };
  return [
    { ...alone, case: "one run of 100,000 episodes", ours: rate, unit: "episodes/s" },
    { ...alone, case: "peak memory after 10,000 of them", ours: peakBytes[0]! / 1e6, unit: "MB" },
    { ...alone, case: "peak memory after all 100,000", ours: peakBytes.at(-1)! / 1e6, unit: "MB" },
  ];
}

// The three-turn task for the built package's `evaluate`: eval-job.ts STUB_URL HOME.
// Each line of JSON on standard input asks for one run, and one on standard output gives its outcome.
import { createInterface } from "node:readline";
import { peakBytesOf } from "./peak-memory.ts";
import { STUB_MODEL, STUB_USAGE } from "./stub-models.ts";

export interface Job {
  episodes: number;
  concurrency: number;
}

export interface Outcome {
  seconds: number;
  correct: number;
  /** Recorded model calls. */
  calls: number;
  /** The process's peak resident memory so far, after each tenth of the episodes. Only Turnloom gives it. */
  peakBytes: number[];
}

const built = new URL("../dist/index.js", import.meta.url).href;
const { defineEnv, evaluate, tool, z }: typeof import("../src/index.ts") = await import(built);
const [url, home] = process.argv.slice(2) as [string, string];

const add = tool({
  name: "add",
  description: "Adds two numbers.",
  parameters: z.object({ a: z.number(), b: z.number() }),
  run: ({ a, b }) => a + b,
});

async function runJob({ episodes, concurrency }: Job): Promise<Outcome> {
  const env = defineEnv({
    name: "sums",
    *tasks() {
      for (let n = 0; n < episodes; n++) yield { prompt: `What is ${n} + ${n + 1} + ${n + 2}?`, total: 3 * n + 3 };
    },
    system: "Use the tool, and answer with a number.",
    prompt: (task) => task.prompt,
    tools: [add],
    rewards: { correct: ({ task, answer }) => answer === String(task.total) },
  });
  const peakBytes: number[] = [];
  const start = performance.now();
  const { scored, reward, usage } = await evaluate(env, {
    home,
    engine: "openai",
    urls: [url],
    model: STUB_MODEL,
    concurrency,
    onProgress({ tally }) {
      if (tally.scored * 10 >= (peakBytes.length + 1) * episodes) peakBytes.push(peakBytesOf(process.pid));
    },
  });
  const seconds = (performance.now() - start) / 1000;
  return { seconds, correct: scored * (reward ?? 0), calls: usage.promptTokens / STUB_USAGE.prompt_tokens, peakBytes };
}

for await (const line of createInterface(process.stdin)) console.log(JSON.stringify(await runJob(JSON.parse(line))));

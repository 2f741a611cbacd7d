// How long the built command takes to print its help, and to give the first token of a model that is in the cache.
import { execFileSync } from "node:child_process";
import { modelFolder } from "../src/engines/hub.ts";
import { DEFAULT_MODEL } from "../src/gateway/model-choice.ts";
import { inCheckout, withProgram, withScratch } from "./programs.ts";
import { median, type Row } from "./row.ts";

const TURNLOOM = inCheckout("dist/cli/main.js");
const HELP_ROUNDS = 21;
const SERVE_ROUNDS = 5;

export async function run(): Promise<Row[]> {
  await modelFolder(DEFAULT_MODEL);
  const [bare, help, firstToken]: [number[], number[], number[]] = [[], [], []];
  for (let round = 0; round < HELP_ROUNDS; round++) {
    bare.push(millisecondsToExit("--eval", ""));
    help.push(millisecondsToExit(TURNLOOM, "--help"));
  }
  for (let round = 0; round < SERVE_ROUNDS; round++) firstToken.push(await withScratch(millisecondsToFirstToken));
  const alone = { name: "startup", peer: null, theirs: null, ratio: null, unit: "ms" };
  return [
    { ...alone, case: "Node with nothing to run", ours: median(bare) },
    { ...alone, case: "turnloom --help", ours: median(help) },
    { ...alone, case: "turnloom serve, to the default model's first token", ours: median(firstToken) },
  ];
}

function millisecondsToExit(...args: string[]): number {
  const start = performance.now();
  execFileSync(process.execPath, args);
  return performance.now() - start;
}

function millisecondsToFirstToken(home: string): Promise<number> {
  const start = performance.now();
  const args = [TURNLOOM, "serve", "--port", "0", "--home", home];
  return withProgram({ name: "turnloom serve", file: process.execPath, args }, async ({ nextLine }) => {
    const [url] = /http:\S+/.exec(await nextLine())!;
    const messages = [{ role: "user", content: "What is the capital of France?" }];
    const response = await fetch(`${url}/v1/chat/completions`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ model: "default", messages, max_tokens: 1, temperature: 0 }),
    });
    const reply = (await response.json()) as { usage?: { completion_tokens: number } };
    if (reply.usage?.completion_tokens !== 1) throw new Error(`No token came: ${JSON.stringify(reply)}`);
    return performance.now() - start;
  });
}

// Everything runs in this one process, from dist/, since the start of a process would hide how the work grows.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { writeTinyModel } from "../test/support/tiny-model.ts";
import { tinyId, writeTinyTokenizer } from "../test/support/tiny-tokenizer.ts";
import { type Command, closingCommands, openingCommands, writeInputs } from "./growth-commands.ts";
import { withRoutes } from "./growth-routes.ts";
import { withStub } from "./raw-http.ts";
import { median } from "./row.ts";
import { vllmStub } from "./stub-models.ts";

/** Milliseconds of CPU, by case. */
export type Times = Record<string, number>;

const ROUTE_REPEATS = 5;

const scratch = process.argv[2]!;
const model = join(scratch, "tiny");
writeTinyTokenizer(writeTinyModel(model, { vocabSize: tinyId("</tool_call>") + 1, contextLength: 8192 }));
const { loadRenderer }: typeof import("../src/render/load-renderer.ts") = await import(
  "../dist/render/load-renderer.js"
);
const { tokenizer, stopTokens } = await loadRenderer(model);

async function cpuTime(work: () => Promise<unknown>): Promise<number> {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

// A command that has run users' code ends the process a moment after it is done.
const { exit } = process;
process.exit = ((code) => code && exit(code)) as typeof exit;

let commands = 0;

/** With a stub server that says Yes and No in turn. */
function timeCommand([name, line]: Command): Promise<number> {
  const stubs = ["Yes", "No"].map((word) => vllmStub(tokenizer, [...Buffer.from(word), stopTokens[0]!]));
  let calls = 0;
  return withStub(
    (path, body) => stubs[calls++ % 2]!(path, body),
    async (url) => {
      const words = line()
        .replace("TINY", "--model ../tiny")
        .replace("STUB", `--model ../tiny --engine vllm --url ${url}`);
      process.argv.splice(2, Infinity, ...words.split(" "));
      // A new query runs the entry point again, with all that it imports already loaded.
      const time = await cpuTime(() => import(`../dist/cli/main.js?${commands++}`));
      if (process.exitCode) throw new Error(`${name} failed.`);
      return time;
    },
  );
}

async function timeAll(folder: string, scale: number): Promise<Times> {
  mkdirSync(join(scratch, folder));
  process.chdir(join(scratch, folder));
  writeInputs(scale);
  const times: Times = {};
  for (const command of openingCommands(scale)) times[command[0]] = await timeCommand(command);
  await withRoutes(scale, async (routes) => {
    for (const [name, send] of routes) {
      const repeats: number[] = [];
      while (repeats.length < ROUTE_REPEATS) repeats.push(await cpuTime(() => send(repeats.length)));
      times[name] = median(repeats);
    }
  });
  for (const command of closingCommands()) times[command[0]] = await timeCommand(command);
  return times;
}

await timeAll("warm-up", 1);
writeFileSync(join(scratch, "times.json"), JSON.stringify([await timeAll("usual", 1), await timeAll("tenfold", 10)]));
exit();

// npm run bench [-- NAME...] [--json] [--model NAME] [--case NAME]
import { fork } from "node:child_process";
import { once } from "node:events";
import { parseArgs } from "node:util";
import type { Choice } from "./engine-cases.ts";
import { inCheckout, runToEnd } from "./programs.ts";
import type { Row } from "./row.ts";

/** Each is a file here that exports `run`, with the parts of scripts/install-peers.sh that it needs. */
const BENCHMARKS: Record<string, string[]> = {
  update: ["transformers"],
  grpo: ["transformers"],
  feedback: ["transformers"],
  sample: ["transformers", "llama_cpp"],
  gateway: ["verifiers", "tokenizers"],
  "gateway-latency": ["portkey", "tokenizers"],
  eval: ["verifiers"],
  store: ["verifiers", "tokenizers"],
  render: ["transformers", "renderers", "tokenizers"],
  pairs: ["transformers"],
  dashboard: ["chromium"],
  startup: [],
  growth: [],
  soak: [],
};
const NAMES = Object.keys(BENCHMARKS);
/** It takes so long that it runs only when it is named. */
const ON_REQUEST = "soak";

const { values, positionals } = parseArgs({
  options: { json: { type: "boolean" }, model: { type: "string" }, case: { type: "string" } },
  allowPositionals: true,
});
const unknown = positionals.find((name) => !NAMES.includes(name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}". Choose from ${NAMES.join(", ")}.`);
  process.exit(2);
}
const asked = positionals.length > 0 ? positionals : NAMES.filter((name) => name !== ON_REQUEST);
const chosen = NAMES.filter((name) => asked.some((one) => name === one || name.startsWith(`${one}-`)));

const peers = new Set(chosen.flatMap((name) => BENCHMARKS[name]!));
if (peers.size > 0) runToEnd("bash", "scripts/install-peers.sh", ...peers);
runToEnd("npm", "run", "--silent", "build");

const rounded = (value: number | null): number | null => value && Number(value.toPrecision(3));
const readable = (row: Row): Row => ({
  ...row,
  ours: rounded(row.ours)!,
  theirs: rounded(row.theirs),
  ratio: rounded(row.ratio),
});

const choice: Choice = { model: values.model, case: values.case };
const rows: Row[] = [];
for (const name of chosen) {
  console.error(`Running ${name}`);
  const child = fork(inCheckout("bench/one-benchmark.ts"), [name, JSON.stringify(choice)]);
  child.on("message", (row: Row) => {
    rows.push(row);
    // A run is long, and one that is stopped should leave its figures.
    console.error(JSON.stringify(readable(row)));
  });
  const [code] = await once(child, "close");
  if (code === 0) continue;
  // The others take many minutes, and their figures are still good.
  console.error(`The benchmark ${name} failed.`);
  process.exitCode = 1;
}

if (values.json) console.log(JSON.stringify(rows, null, 2));
else console.table(rows.map(readable));

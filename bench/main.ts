// npm run bench [-- NAME...] [--json]
import { parseArgs } from "node:util";
import type { Row } from "./row.ts";

const NAMES = ["update", "feedback", "gateway", "eval", "pairs", "dashboard"];

const { values, positionals } = parseArgs({ options: { json: { type: "boolean" } }, allowPositionals: true });
const unknown = positionals.find((name) => !NAMES.includes(name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}". Choose from ${NAMES.join(", ")}.`);
  process.exit(2);
}

const rows: Row[] = [];
for (const name of positionals.length > 0 ? positionals : NAMES) {
  const benchmark: { run(): Promise<Row[]> } = await import(`./${name}.ts`);
  rows.push(...(await benchmark.run()));
}

const rounded = (value: number | null): number | null => value && Number(value.toPrecision(3));
if (values.json) console.log(JSON.stringify(rows, null, 2));
else
  console.table(
    rows.map((row) => ({ ...row, ours: rounded(row.ours), theirs: rounded(row.theirs), ratio: rounded(row.ratio) })),
  );

// one-benchmark.ts NAME CHOICE sends each row to its parent. A process that an earlier benchmark has grown by gigabytes
// is slow to start another, so each benchmark has its own.
import type { Choice } from "./engine-cases.ts";
import type { Row } from "./row.ts";

const [name, choice] = process.argv.slice(2) as [string, string];
const benchmark: { run(choice: Choice): Promise<Row[]> | AsyncIterable<Row> } = await import(`./${name}.ts`);
for await (const row of await benchmark.run(JSON.parse(choice))) await new Promise((sent) => process.send!(row, sent));

// Our side of the update benchmark, in a process of its own so that its peak memory is one case's:
// update-job.ts MODEL ADAPTER. Each line of JSON on standard input is a job, and each on standard output its outcome.
import { createInterface } from "node:readline";
import { openEmbedded } from "../src/engines/embedded/embedded.ts";
import { queriesOf, update } from "./update-work.ts";

const [model, folder] = process.argv.slice(2) as [string, string];
const { learner } = await openEmbedded(model);
const draft = await learner.open({ adapter: "bench", number: 1, folder });

for await (const line of createInterface(process.stdin)) {
  // A learning rate of 0 takes as long as any other, and leaves every round with the same loss to check.
  const outcome = await update(draft, queriesOf(JSON.parse(line).sequences), 0);
  console.log(JSON.stringify(outcome));
}

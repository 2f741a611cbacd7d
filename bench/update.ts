// Forward, backward and step on a group of replies to one prompt, beside transformers and PEFT.
import { join } from "node:path";
import { openEmbedded } from "../src/engines/embedded/embedded.ts";
import { modelFolder } from "../src/engines/hub.ts";
import type { Draft } from "../src/engines/learner.ts";
import { pythonEnv, pythonIn } from "../test/support/python.ts";
import { inCheckout, withProgram, withScratch } from "./programs.ts";
import { median, type Row } from "./row.ts";
import { type Job, LORA, type Outcome, randomIds, update } from "./update-job.ts";

const ROUNDS = 2;
const LONG_SEQUENCE = 8192;
/** A peer that would need longer than this for the group is timed on one sequence, which is an eighth of its work. */
const PATIENCE_SECONDS = 80;
const GROUP: Job = {
  sequences: Array.from({ length: 8 }, (_, reply) => [...randomIds(1, 640), ...randomIds(2 + reply, 128)]),
  scored: 128,
};
/** How far the peer's loss and gradient norm may be from ours, relatively. */
const PRECISIONS = [
  { name: "bf16", dtype: "bfloat16", loss: 0.03, gradNorm: 0.25 },
  { name: "fp32", dtype: "float32", loss: 1e-4, gradNorm: 1e-3 },
];

type Precision = (typeof PRECISIONS)[number];
type Peer = (job: Job, microBatch: number) => Promise<Outcome>;

const firstOf = (count: number): Job => ({ ...GROUP, sequences: GROUP.sequences.slice(0, count) });

export async function run(): Promise<Row[]> {
  const model = await modelFolder("HuggingFaceTB/SmolLM2-135M-Instruct");
  const group = await withScratch((scratch) => groupRows(model, join(scratch, "adapter")));
  return [...group, ...(await longSequenceRows(model))];
}

async function groupRows(model: string, adapter: string): Promise<Row[]> {
  const { sampler, learner } = await openEmbedded(model);
  // This step warms the engine up, and gives both sides an adapter that is not zero.
  const draft = await learner.open(LORA);
  await update(draft, GROUP, 1e-4);
  await draft.save(adapter);
  const rows: Row[] = [];
  for (const precision of PRECISIONS) {
    const args = [inCheckout("bench/peers/update.py"), model, adapter, precision.dtype];
    const row = await withProgram({ name: "PEFT", file: pythonIn(), args, env: pythonEnv }, (peer) =>
      compare(draft, (job, microBatch) => peer.ask({ ...job, microBatch }), precision),
    );
    rows.push(row);
  }
  await sampler.close();
  return rows;
}

async function compare(draft: Draft, peer: Peer, precision: Precision): Promise<Row> {
  const row = (label: string, ours: number, theirs: number): Row => ({
    name: "update",
    case: "135M, 640 shared + 8 × 128 tokens",
    peer: `transformers + PEFT, ${precision.name}, ${label}`,
    ours,
    theirs,
    unit: "s",
    ratio: theirs / ours,
  });

  await peer({ sequences: [randomIds(1, 16)], scored: 8 }, 1);
  const single = await peer(firstOf(1), 1);
  checkAgreement(await update(draft, firstOf(1)), single, precision);
  const estimate = single.seconds * GROUP.sequences.length;
  if (estimate > PATIENCE_SECONDS)
    return row("one sequence's time × 8", (await update(draft, GROUP)).seconds, estimate);

  const microBatch = await bestMicroBatch(peer);
  const [ours, theirs]: [number[], number[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    const outcomes = [await update(draft, GROUP), await peer(GROUP, microBatch)] as const;
    checkAgreement(...outcomes, precision);
    ours.push(outcomes[0].seconds);
    theirs.push(outcomes[1].seconds);
  }
  return row(`micro-batches of ${microBatch}`, median(ours), median(theirs));
}

/** Doubles the size for as long as that makes a sequence cheaper. */
async function bestMicroBatch(peer: Peer): Promise<number> {
  let best = { size: 1, secondsEach: Number.POSITIVE_INFINITY };
  for (let size = 1; size <= GROUP.sequences.length; size *= 2) {
    const secondsEach = (await peer(firstOf(size), size)).seconds / size;
    if (secondsEach >= best.secondsEach) break;
    best = { size, secondsEach };
  }
  return best.size;
}

function checkAgreement(ours: Outcome, theirs: Outcome, precision: Precision): void {
  for (const measure of ["loss", "gradNorm"] as const) {
    if (Math.abs(theirs[measure] / ours[measure] - 1) < precision[measure]) continue;
    throw new Error(`Our ${measure} is ${ours[measure]}, and in ${precision.name} the peer's is ${theirs[measure]}.`);
  }
}

/** In a process of its own, so that the peak is this job's alone. */
async function longSequenceRows(model: string): Promise<Row[]> {
  const args = [...process.execArgv, inCheckout("bench/update-job.ts"), model, String(LONG_SEQUENCE)];
  const printed = await withProgram({ name: "Turnloom", file: process.execPath, args }, (job) => job.nextLine());
  const { seconds, peakBytes } = JSON.parse(printed);
  const alone = { name: "update", peer: null, theirs: null, ratio: null };
  return [
    { ...alone, case: "135M, one sequence of 8,192 tokens", ours: seconds, unit: "s" },
    { ...alone, case: "135M, one sequence of 8,192 tokens, peak memory", ours: peakBytes / 1e9, unit: "GB" },
  ];
}

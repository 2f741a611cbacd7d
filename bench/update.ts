// Forward, backward and step, beside transformers and PEFT.
import { join } from "node:path";
import { trainingRows } from "../src/datasets/training-data/rows.ts";
import { evaluate } from "../src/envs/evaluate.ts";
import { loadPlayed } from "../src/envs/outcome.ts";
import { sqlEnv } from "../src/envs/sql/sql-env.ts";
import { maskedQuery } from "../src/learn/train/micro-batches.ts";
import { loadRenderer } from "../src/render/load-renderer.ts";
import { attemptsAt, listTasks } from "../src/store/runs.ts";
import { withStore } from "../src/store/with-store.ts";
import {
  type BenchModel,
  type Choice,
  casesOf,
  checkAgreement,
  fastestRound,
  modelsOf,
  type Precision,
  randomIds,
  torchCommand,
} from "./engine-cases.ts";
import { passFlops, shareRow } from "./machine.ts";
import { peakBytesOf } from "./peak-memory.ts";
import { inCheckout, type Program, withProgram, withScratch } from "./programs.ts";
import type { Row } from "./row.ts";
import { LORA, type Outcome, queriesOf, replyTo, type Sequence, WARM_UP, writeAdapter } from "./update-work.ts";

interface Case {
  label: string;
  sequences(model: BenchModel): Sequence[] | Promise<Sequence[]>;
}

interface PeerSettings {
  precision: Precision;
  microBatch: number;
  /** Whether it computes activations again, as it must where they do not fit in memory. */
  checkpointing: boolean;
}

type Measured = Outcome & { peakBytes: number };

const GROUP_SIZE = 8;
const PATIENCE_SECONDS = 20;

const group = (shared: number): Case => ({
  label: `${shared.toLocaleString("en")} shared + ${GROUP_SIZE} × 128 tokens`,
  sequences: () => Array.from({ length: GROUP_SIZE }, (_, at) => replyTo(randomIds(1, shared), randomIds(2 + at, 128))),
});
const unshared = (length: number): Case => ({
  label: `one sequence of ${length.toLocaleString("en")} tokens`,
  sequences: () => [replyTo(randomIds(1, 1), randomIds(2, length - 1))],
});

const CASES: Record<string, Case> = {
  "group-640": group(640),
  "group-2048": group(2048),
  sql: { label: `${GROUP_SIZE} recorded sql episodes`, sequences: sqlEpisodes },
  "512": unshared(512),
  "2048": unshared(2048),
  "8192": unshared(8192),
};

/** How far the peer's may be from ours, relatively. */
const TOLERANCES = { fp32: { loss: 1e-4, gradNorm: 1e-3 }, bf16: { loss: 0.03, gradNorm: 0.25 } };

export async function* run(choice: Choice = {}): AsyncGenerator<Row> {
  const cases = casesOf(choice, CASES);
  for await (const model of modelsOf(choice)) {
    for (const one of cases) yield* await withScratch((scratch) => compare(model, join(scratch, "adapter"), one));
  }
}

/** The sides take turns as processes, since both together would not fit in memory. */
async function compare(model: BenchModel, adapter: string, work: Case): Promise<Row[]> {
  await writeAdapter(model.folder, adapter);
  const sequences = await work.sequences(model);
  const args = [...process.execArgv, inCheckout("bench/update-job.ts"), model.folder, adapter];
  const ours = await withProgram({ name: "Turnloom", file: process.execPath, args }, async (job) => {
    // Memory is slow when it is first touched. In a group, the peer pays for that in its trial of micro-batches.
    await job.ask({ sequences: sequences.length > 1 ? sequences : WARM_UP });
    return measure(job, { sequences });
  });
  const theirs = await withProgram(torchCommand("update.py", model.folder, adapter), async (peer) => {
    const settings = await peer.ask<PeerSettings>({ sequences });
    return { ...settings, ...(await measure(peer, {})) };
  });
  for (const what of ["loss", "gradNorm"] as const) {
    checkAgreement(what, ours[what], theirs[what], TOLERANCES[theirs.precision][what]);
  }

  const settings = [theirs.precision, `micro-batches of ${theirs.microBatch}`];
  const peer = ["transformers + PEFT", ...settings, ...(theirs.checkpointing ? ["checkpointing"] : [])].join(", ");
  const row = (label: string, unit: string, figure: (side: Measured) => number): Row => ({
    name: "update",
    case: `${model.label}, ${label}`,
    peer,
    ours: figure(ours),
    theirs: figure(theirs),
    unit,
    ratio: figure(theirs) / figure(ours),
  });
  const time = row(work.label, "s", ({ seconds }) => seconds);
  const flops = passFlops(model.architecture, queriesOf(sequences), LORA.rank, "both ways");
  // In a group, the peer's trial of micro-batches would count towards its peak.
  const memory =
    sequences.length === 1 ? [row(`${work.label}, peak memory`, "GB", ({ peakBytes }) => peakBytes / 1e9)] : [];
  return [time, ...memory, await shareRow(time, "flops", flops, ours.seconds)];
}

function measure(side: Program, job: object): Promise<Measured> {
  return fastestRound(PATIENCE_SECONDS, async () => ({
    ...(await side.ask<Outcome>(job)),
    peakBytes: peakBytesOf(side.pid),
  }));
}

/** The gold policy's, through the environment's real tools. They share a system prompt, with loss on the tool calls. */
async function sqlEpisodes({ folder }: BenchModel): Promise<Sequence[]> {
  const model = { name: folder, renderer: await loadRenderer(folder), variables: {}, bridge: true };
  const traces = await withScratch((home) =>
    withStore(home, async (store) => {
      const { run } = await evaluate(sqlEnv, { home: store, policy: "gold", split: "train", limit: GROUP_SIZE });
      const records = [...listTasks(store, run)].flatMap((task) => attemptsAt(store, task));
      return records.flatMap((record) => Object.values(loadPlayed(store, record).traces));
    }),
  );
  const rows = await Promise.all(traces.map((trace) => trainingRows(model, { kind: "trace", place: "sql", trace })));
  const queries = rows.flat().map(maskedQuery);
  return queries.map(({ tokens, positions }) => ({ tokens: [...tokens], positions: [...positions] }));
}

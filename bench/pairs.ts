// `turnloom pairs` on a 1 GB rollouts file, beside a plain Python script that writes the same files.
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { pythonIn } from "../test/support/python.ts";
import { writeRollouts } from "./pairs-file.ts";
import { peakBytesIn } from "./peak-memory.ts";
import { inCheckout, withScratch } from "./programs.ts";
import { median, type Row } from "./row.ts";

const FILE_BYTES = 1e9;
const ROUNDS = 3;
const PRINT_PEAK = `data:text/javascript,import { readFileSync } from "node:fs";
  process.on("exit", () => console.log(readFileSync("/proc/self/status", "utf8")))`;

export async function run(): Promise<Row[]> {
  return withScratch(async (scratch) => {
    const [file, out] = [join(scratch, "rollouts.jsonl"), join(scratch, "pairs")];
    writeRollouts(file, FILE_BYTES);
    const turnloom = [
      process.execPath,
      "--import",
      PRINT_PEAK,
      inCheckout("dist/cli/main.js"),
      "pairs",
      file,
      "--out",
      out,
    ];
    const python = [pythonIn(), inCheckout("bench/peers/pairs.py"), file, out];
    const [ours, theirs]: [Outcome[], Outcome[]] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      ours.push(timed(turnloom, out, round === 0));
      theirs.push(timed(python, out, round === 0));
    }
    if (ours[0]!.digest !== theirs[0]!.digest) {
      throw new Error(`The two sides wrote different rows.\n${ours[0]!.digest}\n${theirs[0]!.digest}`);
    }
    const row = (label: string, unit: string, of: (outcomes: Outcome[]) => number): Row => ({
      name: "pairs",
      case: label,
      peer: "Python, json + pyarrow",
      ours: of(ours),
      theirs: of(theirs),
      unit,
      ratio: of(theirs) / of(ours),
    });
    return [
      row("1 GB of rollouts to JSONL and Arrow", "s", (outcomes) => median(outcomes.map(({ seconds }) => seconds))),
      row("1 GB of rollouts, peak memory", "MB", (outcomes) => Math.max(...outcomes.map(({ peakMb }) => peakMb))),
    ];
  });
}

interface Outcome {
  seconds: number;
  peakMb: number;
  digest?: string;
}

/** The command ends by printing its process's status. Its output is removed, so that the next has the disk to itself. */
function timed([program, ...args]: string[], out: string, withDigest: boolean): Outcome {
  const start = performance.now();
  const printed = execFileSync(program!, args, { encoding: "utf8" });
  const seconds = (performance.now() - start) / 1000;
  const peakMb = peakBytesIn(printed) / 1e6;
  const digest = withDigest
    ? execFileSync(pythonIn(), [inCheckout("bench/peers/pairs-digest.py"), out], { encoding: "utf8" })
    : undefined;
  rmSync(out, { recursive: true });
  return { seconds, peakMb, digest };
}

// The CPU time of each command and route at a usual size, and at ten times that. A ratio above 1 is better than linear.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Times } from "./growth-job.ts";
import { inCheckout, withScratch } from "./programs.ts";
import type { Row } from "./row.ts";

export function run(): Promise<Row[]> {
  return withScratch(async (scratch) => {
    const args = ["--import", inCheckout("scripts/run-typescript.mjs"), inCheckout("bench/growth-job.ts"), scratch];
    // What the commands print is shown only if one of them fails.
    execFileSync(process.execPath, args, { stdio: ["ignore", "ignore", "pipe"], maxBuffer: Infinity });
    const [usual, tenfold]: [Times, Times] = JSON.parse(readFileSync(join(scratch, "times.json"), "utf8"));
    return Object.entries(tenfold).map(([name, ours]) => ({
      name: "growth",
      case: `${name}, at 10×`,
      peer: "itself at 1×",
      ours,
      theirs: usual[name]!,
      unit: "CPU ms",
      ratio: (10 * usual[name]!) / ours,
    }));
  });
}

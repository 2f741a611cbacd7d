// The most that this machine gives in fp32, to ONNX Runtime or to torch, and the least that the engine's work needs.
import { availableParallelism } from "node:os";
import { type Architecture, shapeOf } from "../src/engines/embedded/architecture.ts";
import { PROJECTIONS } from "../src/engines/embedded/architectures/family.ts";
import { Graph } from "../src/engines/embedded/graph/graph.ts";
import { sizeOf, type Tensor, zeros } from "../src/engines/embedded/tensor.ts";
import { buildPrefixTree, distinctReadouts } from "../src/engines/embedded/training/prefix-tree.ts";
import type { Query } from "../src/engines/learner.ts";
import { sum } from "../src/trace/arithmetic.ts";
import { torchCommand } from "./engine-cases.ts";
import { withProgram } from "./programs.ts";
import type { Row } from "./row.ts";

/** A matrix product that stays in the processor's cache, and a matrix-vector product that cannot. */
const PROBES = {
  flops: { rows: 1536, inputs: 1536, outputs: 1536 },
  bytes: { rows: 1, inputs: 4096, outputs: 32_768 },
};
const TRIES = 8;
const UNITS = { flops: "GFLOPS", bytes: "GB/s" };

type Resource = keyof typeof PROBES;

const peaks = new Map<Resource, number>();

/** The share of the machine's peak that it took to use this much in so many seconds. */
export async function shareRow(row: Row, resource: Resource, amount: number, seconds: number): Promise<Row> {
  if (!peaks.has(resource)) peaks.set(resource, await peakOf(resource));
  const peak = peaks.get(resource)!;
  const label = `${row.case}, share of ${(peak / 1e9).toFixed(0)} ${UNITS[resource]}`;
  return {
    ...row,
    case: label,
    peer: null,
    ours: (100 * amount) / seconds / peak,
    theirs: null,
    unit: "%",
    ratio: null,
  };
}

async function peakOf(resource: Resource): Promise<number> {
  const probe = PROBES[resource];
  const amount = resource === "flops" ? 2 * sizeOf(Object.values(probe)) : 4 * probe.inputs * probe.outputs;
  const inTorch = await withProgram(torchCommand("machine.py"), (peer) => peer.ask<number>({ ...probe, tries: TRIES }));
  return amount / Math.min(inTorch, await secondsInOnnxRuntime(probe));
}

async function secondsInOnnxRuntime({ rows, inputs, outputs }: (typeof PROBES)[Resource]): Promise<number> {
  process.env.ORT_DISABLE_TELEMETRY = "1";
  const { native, Sessions } = await import("../src/engines/embedded/graph/sessions.ts");
  const sessions = new Sessions("cpu", availableParallelism(), { pass: (call) => call() });
  const graph = new Graph();
  const session = await sessions.open(graph.extract([graph.product(graph.input("x"), graph.input("weight"), "right")]));
  const ones = (...dims: number[]): Tensor => ({ dims, data: zeros(...dims).data.fill(1) });
  const feeds = { x: native(ones(rows, inputs)), weight: native(ones(outputs, inputs)) };
  let fastest = Number.POSITIVE_INFINITY;
  for (let attempt = 0; attempt < TRIES; attempt++) {
    const start = performance.now();
    await session.run(feeds);
    fastest = Math.min(fastest, (performance.now() - start) / 1000);
  }
  await sessions.release();
  return fastest;
}

/** What one step of sampling must read. */
export function stepBytes(architecture: Architecture): number {
  const { layers, vocabSize, hiddenSize } = architecture;
  const inLayer = sum(PROJECTIONS.map((projection) => sizeOf(shapeOf(architecture, projection))));
  return 4 * (layers * inLayer + vocabSize * hiddenSize);
}

/** The products that a pass cannot do without: each distinct token once, with nothing masked out or computed again. */
export function passFlops(
  architecture: Architecture,
  queries: readonly Query[],
  rank: number,
  pass: "forward" | "both ways",
): number {
  const { layers, vocabSize, hiddenSize, heads, headSize } = architecture;
  // Going back, a frozen weight takes one more product, and LoRA and attention two more for each of theirs.
  const [frozen, trained] = pass === "forward" ? [2, 2] : [4, 6];
  const flopsOf = (projections: readonly (typeof PROJECTIONS)[number][]): number =>
    sum(
      projections.map((projection) => {
        const [outputs, inputs] = shapeOf(architecture, projection);
        return frozen * outputs * inputs + trained * rank * (outputs + inputs);
      }),
    );
  const [inLayer, keysAndValues] = [flopsOf(PROJECTIONS), flopsOf(["k_proj", "v_proj"])];
  const tree = buildPrefixTree(queries);
  const readouts = new Set(distinctReadouts(tree));
  return sum(
    tree.positions.map((position, node) => {
      const layer = inLayer + 2 * trained * heads * headSize * (position + 1);
      return (layers - 1) * layer + (readouts.has(node) ? layer + frozen * vocabSize * hiddenSize : keysAndValues);
    }),
  );
}

// Servers reduce a loss in different ways and do not say which, so it is measured before the first step.
import { UsageError } from "../../trace/errors.ts";
import { backwardPass, forwardPass, type Reduction, type SheetGradient } from "./datums.ts";
import type { Origin } from "./origin.ts";
import { RemoteModel, STANDSTILL } from "./remote-model.ts";
import type { Server } from "./server.ts";

/** Loose enough for bfloat16. A wrong reduction is out by a fifth at the least. */
const TOLERANCE = 0.04;

function isClose(actual: number, expected: number): boolean {
  return Math.abs(actual / expected - 1) < TOLERANCE;
}

function gradientOn(tokens: Uint32Array, slopes: number[]): SheetGradient {
  const [input, targets] = [tokens.slice(0, slopes.length), tokens.slice(1, slopes.length + 1)];
  return { input, targets, width: 1, slopes: Float32Array.from(slopes) };
}

/** Where a server reports its loss, one forward pass shows whether that is a sum. */
async function reportsSum(model: RemoteModel, gradients: SheetGradient[]): Promise<boolean> {
  const { logprobs, metrics } = await model.forward({ ...forwardPass([]), data: backwardPass(gradients, "sum").data });
  const terms = gradients.flatMap(({ slopes }, sheet) => [...slopes].map((slope, at) => slope * logprobs[sheet]![at]!));
  const expected = terms.reduce((total, term) => total + term);
  return isClose(metrics["loss:sum"] ?? Number.NaN, expected);
}

/** Each sequence goes in a request of its own, which shows up a server that takes the mean of a request. */
async function normUnder(model: RemoteModel, gradients: SheetGradient[], reduction: Reduction): Promise<number> {
  const pass = backwardPass(gradients, reduction);
  const passes = pass.data.map((datum) => ({ ...pass, data: [datum] }));
  return (await model.step(passes, STANDSTILL)) ?? Number.NaN;
}

/** `model` is only read. `tokens` are any four or more. */
export async function measureReduction(
  server: Server,
  model: RemoteModel,
  { rank, targets }: Origin,
  tokens: Uint32Array,
): Promise<Reduction> {
  const once = [gradientOn(tokens, [-1, -1, -1])];
  const tenfold = [...once, ...[[-9], [0, -9], [0, 0, -9]].map((slopes) => gradientOn(tokens, slopes))];
  if (await reportsSum(model, tenfold)) return "sum";

  // Even a step that goes nowhere changes Adam's state, so these are taken on a model of their own.
  const scratch = await RemoteModel.open(server, { rank, targets, seed: 0 });
  try {
    for (const reduction of ["sum", "mean"] as const) {
      const unit = await normUnder(scratch, once, reduction);
      if (Number.isNaN(unit)) break;
      if (isClose(await normUnder(scratch, tenfold, reduction), 10 * unit)) return reduction;
    }
  } finally {
    await scratch.unload();
  }
  throw new UsageError(
    `The Tinker server at ${server.url} reduces a loss neither as a sum over tokens nor as a mean of each sequence's ` +
      "mean, or reports too little to tell. Its gradients could be wrong, so it can sample but not train.",
  );
}

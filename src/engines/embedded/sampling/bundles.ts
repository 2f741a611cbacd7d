// Attention for the rows that continue replies. They share the start of their context and little else, so a block
// would spend most of its work on keys that are masked out. In a bundle, all rows attend together to the slots that
// they have in common, and each attends alone to the rest of its own.
import { NO_PARENT, UNSEEN } from "../attention-blocks.ts";
import type { Feeds } from "../graph/runtime.ts";
import { comparePaths, sharedLength } from "../paths.ts";
import { zeros } from "../tensor.ts";

/** A row of the step, and the slots that it sees, from the first token to its own. */
interface Lane {
  row: number;
  path: Int32Array;
}

export interface Bundle {
  lanes: Lane[];
  /** How many slots every path starts with: never all of a path, and none for a row alone. */
  common: number;
  longest: number;
}

/** Measured, in nanoseconds for a layer of SmolLM2-135M. */
const COST = { bundle: 120_000, commonSlot: 250, commonSlotAndRow: 35, ownSlot: 300 };
/** Own keys are copied before they are used, and this many stay in the processor's cache. */
const MOST_OWN_SLOTS = 2048;

/** Each of `runs` lists rows that follow one another in a sequence, after its first token. They stay together. */
export function planBundles(runs: readonly number[][], slots: readonly number[], parents: Int32Array): Bundle[] {
  const alone = runs.map((rows): Bundle => {
    const path = pathTo(slots[rows.at(-1)!]!, parents);
    const common = path.length - rows.length;
    const lanes = rows.map((row, index) => ({ row, path: path.subarray(0, common + index + 1) }));
    return { lanes, common, longest: path.length };
  });
  const bundles: Bundle[] = [];
  for (const next of alone.sort((a, b) => comparePaths(a.lanes[0]!.path, b.lanes[0]!.path))) {
    const last = bundles.at(-1);
    const both = last && joined(last, next);
    if (both && ownSlotsOf(both) <= MOST_OWN_SLOTS && costOf(both) <= costOf(last) + costOf(next)) {
      bundles[bundles.length - 1] = both;
    } else bundles.push(next);
  }
  return bundles.map((bundle) => (bundle.lanes.length === 1 ? { ...bundle, common: 0 } : bundle));
}

function pathTo(slot: number, parents: Int32Array): Int32Array {
  const path: number[] = [];
  for (let at = slot; at !== NO_PARENT; at = parents[at]!) path.push(at);
  return Int32Array.from(path).reverse();
}

function joined(a: Bundle, b: Bundle): Bundle {
  return {
    lanes: [...a.lanes, ...b.lanes],
    common: Math.min(a.common, b.common, sharedLength(a.lanes[0]!.path, b.lanes[0]!.path)),
    longest: Math.max(a.longest, b.longest),
  };
}

/** Padding included. */
function ownSlotsOf({ lanes, common, longest }: Bundle): number {
  return lanes.length * (longest - common);
}

function costOf(bundle: Bundle): number {
  const ofCommon = bundle.common * (COST.commonSlot + COST.commonSlotAndRow * bundle.lanes.length);
  return COST.bundle + ofCommon + COST.ownSlot * ownSlotsOf(bundle);
}

/** The inputs of `bundleAttention` that say what each row sees. */
export function bundleFeeds({ lanes, common, longest }: Bundle): Feeds {
  const own = longest - common;
  const ownSlots = new Int32Array(own * lanes.length);
  const mask = zeros(lanes.length, 1, 1, own);
  for (const [lane, { path }] of lanes.entries()) {
    for (let at = 0; at < own; at++) ownSlots[at * lanes.length + lane] = path[Math.min(common + at, path.length - 1)]!;
    mask.data.fill(UNSEEN, lane * own + path.length - common, (lane + 1) * own);
  }
  return {
    commonSlots: { data: lanes[0]!.path.subarray(0, common), dims: [common] },
    ownSlots: { data: ownSlots, dims: [own, lanes.length] },
    mask,
    widths: { data: BigInt64Array.of(BigInt(common), BigInt(own)), dims: [2] },
  };
}

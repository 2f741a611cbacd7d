import type { Lora } from "../lora.ts";
import type { Model } from "../model.ts";
import { type Allocate, gatherRows, rowOf, type Tensor, type Tensors } from "../tensor.ts";
import type { Distribution } from "./choose-token.ts";

/** A token to run, whose ancestors are in the cache or earlier in the same step. */
export interface Row {
  token: number;
  position: number;
  slot: number;
}

/** What every layer needs to know of a step's rows. */
export interface Step {
  slots: number[];
  /** Of every slot in the cache. */
  parents: Int32Array;
  rotations: Tensors;
  embedded: Tensor;
  /** The rows whose output is wanted. */
  readouts: number[];
}

/** The model's layers, with the keys and values of every slot. */
export interface CachedLayers {
  /** Returns the last layer's output for each readout, and leaves every row's keys and values in its slot. */
  run(lora: Lora | undefined, step: Step): Promise<Tensor>;
  /** Each layer's `keys` and `values` in these slots, where they are in the host's memory. */
  copy?(slots: readonly number[], allocate: Allocate): Tensors[];
}

export function planStep(model: Model, parents: Int32Array, rows: readonly Row[], readouts: number[]): Step {
  const tokens = rows.map(({ token }) => token);
  return {
    slots: rows.map(({ slot }) => slot),
    parents,
    rotations: model.rotations(rows.map(({ position }) => position)),
    embedded: gatherRows(model.checkpoint.embedding, tokens),
    readouts,
  };
}

/** The next-token distribution after each wanted row of `hidden`. Rollouts that agree so far share one. */
export async function predict(
  model: Model,
  hidden: Tensor,
  wanted: readonly { row: number; coldness: number }[],
): Promise<Distribution[]> {
  const twins = wanted.map((own) => wanted.find(({ row, coldness }) => row === own.row && coldness === own.coldness)!);
  const distinct = [...new Set(twins)];
  const rows = distinct.map(({ row }) => row);
  const coldness = { data: Float32Array.from(distinct, (want) => want.coldness), dims: [rows.length, 1] };
  const inputs = { hidden: gatherRows(hidden, rows), coldness };
  const { logits, probabilities } = await model.head(rows.length).predict(model.checkpoint.head, inputs);
  return twins
    .map((twin) => distinct.indexOf(twin))
    .map((row) => ({ logits: rowOf(logits!, row), probabilities: rowOf(probabilities!, row) }));
}

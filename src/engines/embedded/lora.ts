import { UsageError } from "../../trace/errors.ts";
import type { LoraShape } from "../learner.ts";
import { type Architecture, shapeOf } from "./architecture.ts";
import { PROJECTIONS, type Projection } from "./architectures/family.ts";
import { LORA_SCALE, loraName } from "./graph/decoder.ts";
import { streamKey, uniform } from "./random.ts";
import { type Tensor, type Tensors, zeros } from "./tensor.ts";

export interface LoraLayer {
  adapted: Projection[];
  /** As the graphs name their inputs. */
  feeds: Tensors;
}

export interface LoraSettings {
  rank: number;
  alpha: number;
  /** The update is scaled by alpha / √rank instead of alpha / rank. */
  rankStabilised: boolean;
}

export interface Lora extends LoraSettings {
  /** Under PEFT's names. */
  tensors: Map<string, Tensor>;
  /** The same tensors, by layer. */
  layers: LoraLayer[];
}

export const NO_LORA: LoraLayer = { adapted: [], feeds: {} };

export function peftName(layer: number, nameInLayer: string): string {
  return `base_model.model.model.layers.${layer}.${nameInLayer}`;
}

/** What B · A is multiplied by before it is added to a weight. */
export function scaleOf({ rank, alpha, rankStabilised }: LoraSettings): number {
  return alpha / (rankStabilised ? Math.sqrt(rank) : rank);
}

/** Asks `provide` for each half of each projection. It gives both halves, or neither to leave the projection alone. */
export function assembleLora(
  architecture: Architecture,
  settings: LoraSettings,
  provide: (place: { layer: number; projection: Projection; half: "A" | "B" }, dims: number[]) => Tensor | undefined,
): Lora {
  const { rank, alpha, rankStabilised } = settings;
  const scale = { data: Float32Array.of(scaleOf(settings)), dims: [] };
  const tensors = new Map<string, Tensor>();
  const layers = Array.from({ length: architecture.layers }, (_, layer): LoraLayer => {
    const feeds: Tensors = { [LORA_SCALE]: scale };
    for (const projection of PROJECTIONS) {
      const [outputs, inputs] = shapeOf(architecture, projection);
      for (const half of ["A", "B"] as const) {
        const tensor = provide({ layer, projection, half }, half === "A" ? [rank, inputs] : [outputs, rank]);
        if (!tensor) continue;
        feeds[loraName(projection, half)] = tensor;
        tensors.set(peftName(layer, loraName(projection, half)), tensor);
      }
    }
    return { adapted: PROJECTIONS.filter((projection) => loraName(projection, "A") in feeds), feeds };
  });
  return { rank, alpha, rankStabilised, tensors, layers };
}

/** As PEFT starts: A is uniform within ±1 / √inputs, and B is zero. */
export function freshLora(architecture: Architecture, { rank, alpha, targets = PROJECTIONS, seed }: LoraShape): Lora {
  if (!Number.isInteger(rank) || rank < 1 || !(alpha > 0 && Number.isFinite(alpha))) {
    throw new UsageError(`LoRA needs a whole rank and an alpha above 0, not rank ${rank} and alpha ${alpha}.`);
  }
  if (targets.length === 0 || targets.some((target) => !PROJECTIONS.some((known) => known === target))) {
    throw new UsageError(`LoRA targets must be some of ${PROJECTIONS.join(", ")}, not [${targets.join(", ")}].`);
  }
  let stream = 0;
  return assembleLora(architecture, { rank, alpha, rankStabilised: false }, ({ projection, half }, dims) => {
    if (!targets.includes(projection)) return undefined;
    const tensor = zeros(...dims);
    if (half === "B") return tensor;
    const key = streamKey(seed, stream++);
    const bound = 1 / Math.sqrt(dims[1]!);
    for (let i = 0; i < tensor.data.length; i++) tensor.data[i] = (2 * uniform(key, i) - 1) * bound;
    return tensor;
  });
}

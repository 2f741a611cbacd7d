// A decoder layer in two halves, either side of attention, and the head. Weights are inputs, named as in a checkpoint.
import { type Architecture, moduleOf } from "../architecture.ts";
import type { Projection } from "../architectures/family.ts";
import type { Value, Values } from "./graph.ts";
import {
  frozenLinear,
  type Logits,
  regrouped,
  rmsNorm,
  rotated,
  scaled,
  sum,
  swiglu,
  trainedLinear,
} from "./operations.ts";
import type { Tape } from "./tape.ts";

/** What makes one graph of a layer differ from another of the same model. */
export interface Variant {
  /** The projections that have LoRA weights. */
  adapted: readonly Projection[];
  weightFirst: boolean;
}

export const LORA_SCALE = "lora.scale";

export function loraName(projection: Projection, half: "A" | "B"): string {
  return `${moduleOf(projection)}.lora_${half}.weight`;
}

export class Decoder {
  readonly #tape: Tape;
  readonly #architecture: Architecture;
  readonly #variant: Variant;

  constructor(tape: Tape, architecture: Architecture, variant: Variant) {
    this.#tape = tape;
    this.#architecture = architecture;
    this.#variant = variant;
  }

  beforeAttention(hidden: Value): Values {
    const { heads, keyHeads } = this.#architecture;
    const x = this.#norm(hidden, "input_layernorm");
    return {
      queries: this.#positioned(this.#linear(x, "q_proj"), heads, "self_attn.q_norm"),
      keys: this.#positioned(this.#linear(x, "k_proj"), keyHeads, "self_attn.k_norm"),
      values: this.#linear(x, "v_proj"),
    };
  }

  afterAttention(hidden: Value, attended: Value): Value {
    const tape = this.#tape;
    const residual = sum(tape, hidden, this.#linear(attended, "o_proj"));
    const x = this.#norm(residual, "post_attention_layernorm");
    const gated = swiglu(tape, this.#linear(x, "gate_proj"), this.#linear(x, "up_proj"));
    return sum(tape, residual, this.#linear(gated, "down_proj"));
  }

  /** Logits, each row times its entry in the input `coldness`, which is 1 / temperature. */
  logits(hidden: Value): Logits {
    const tape = this.#tape;
    const x = scaled(tape, this.#norm(hidden, "norm"), tape.input("coldness"));
    const weight = tape.input("lm_head.weight");
    return { logits: frozenLinear(tape, x, weight, this.#variant.weightFirst), x, weight };
  }

  #norm(x: Value, name: string): Value {
    return rmsNorm(this.#tape, x, this.#tape.input(`${name}.weight`), this.#architecture.normEpsilon);
  }

  #positioned(x: Value, heads: number, normName: string): Value {
    const tape = this.#tape;
    const { headSize, normalisesHeads } = this.#architecture;
    if (!normalisesHeads) return rotated(tape, x, heads, headSize);
    const normalised = this.#norm(regrouped(tape, x, heads * headSize, headSize), normName);
    return rotated(tape, regrouped(tape, normalised, headSize, heads * headSize), heads, headSize);
  }

  #linear(x: Value, projection: Projection): Value {
    const tape = this.#tape;
    const module = moduleOf(projection);
    const bias = this.#architecture.biased.includes(projection) ? tape.input(`${module}.bias`) : undefined;
    const base = frozenLinear(tape, x, tape.input(`${module}.weight`), this.#variant.weightFirst, bias);
    if (!this.#variant.adapted.includes(projection)) return base;
    const narrow = trainedLinear(tape, x, tape.variable(loraName(projection, "A")));
    const weighted = scaled(tape, narrow, tape.input(LORA_SCALE));
    return trainedLinear(tape, weighted, tape.variable(loraName(projection, "B")), base);
  }
}

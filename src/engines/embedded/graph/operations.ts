// What a decoder is made of, each with the rule for its gradient. Activations are matrices with a row per token.
import type { Value } from "./graph.ts";
import type { Tape } from "./tape.ts";

export interface Logits {
  logits: Value;
  x: Value;
  weight: Value;
}

export function sum(tape: Tape, a: Value, b: Value): Value {
  return tape.record(tape.add(a, b), (gradient, gradients) => {
    gradients.add(a, gradient);
    gradients.add(b, gradient);
  });
}

export function scaled(tape: Tape, x: Value, factor: Value): Value {
  return tape.record(tape.multiply(x, factor), (gradient, gradients) => {
    gradients.add(x, tape.multiply(gradient, factor));
  });
}

/** Regroups rows of `from` numbers into rows of `to`. */
export function regrouped(tape: Tape, x: Value, from: number, to: number): Value {
  return tape.record(tape.reshape(x, -1, to), (gradient, gradients) => {
    gradients.add(x, tape.reshape(gradient, -1, from));
  });
}

/**
 * `x · weightᵀ + bias`, where only `x` has a gradient. The kernel copies its right-hand factor into panels first,
 * which for a few rows costs more than the product. `weightFirst` puts the weight on the left instead.
 */
export function frozenLinear(tape: Tape, x: Value, weight: Value, weightFirst: boolean, bias?: Value): Value {
  const result = weightFirst
    ? tape.transpose(tape.product(weight, x, "right", bias && tape.reshape(bias, -1, 1)), 1, 0)
    : tape.product(x, weight, "right", bias);
  return tape.record(tape.keep(result), (gradient, gradients) => {
    gradients.set(x, tape.product(gradient, weight, "neither", gradients.of(x)));
  });
}

/** `x · weightᵀ + addend`, where all three have gradients. */
export function trainedLinear(tape: Tape, x: Value, weight: Value, addend?: Value): Value {
  return tape.record(tape.keep(tape.product(x, weight, "right", addend)), (gradient, gradients) => {
    gradients.set(x, tape.product(gradient, weight, "neither", gradients.of(x)));
    gradients.add(weight, tape.product(gradient, x, "left"));
    if (addend) gradients.add(addend, gradient);
  });
}

export function rmsNorm(tape: Tape, x: Value, weight: Value, epsilon: number): Value {
  const result = tape.op("RMSNormalization", [x, weight], { axis: -1, epsilon: { float: epsilon } });
  return tape.record(result, (gradient, gradients) => {
    const weighted = tape.multiply(gradient, weight);
    const meanSquare = tape.add(tape.meanOfRows(tape.multiply(x, x)), tape.constant(epsilon));
    const alongX = tape.op("Div", [tape.meanOfRows(tape.multiply(weighted, x)), meanSquare]);
    const acrossX = tape.subtract(weighted, tape.multiply(x, alongX));
    gradients.add(x, tape.multiply(acrossX, tape.op("Reciprocal", [tape.op("Sqrt", [meanSquare])])));
  });
}

export function swiglu(tape: Tape, gate: Value, up: Value): Value {
  const silu = tape.op("QuickGelu", [gate], { alpha: { float: 1 } });
  const result = tape.multiply(silu, up);
  return tape.record(result, (gradient, gradients) => {
    // up · silu′(gate) = result + sigmoid(gate) · (up − result)
    const slope = tape.add(result, tape.multiply(tape.op("Sigmoid", [gate]), tape.subtract(up, result)));
    gradients.add(gate, tape.multiply(gradient, slope));
    gradients.add(up, tape.multiply(gradient, silu));
  });
}

/** Rotary position embedding, by the inputs `cos` and `sin`. Its gradient turns the other way. */
export function rotated(tape: Tape, x: Value, heads: number, headSize: number): Value {
  const perToken = (name: string): Value => tape.reshape(tape.input(name), -1, 1, headSize / 2);
  function turn(value: Value, sin: Value): Value {
    const inputs = [tape.reshape(value, 0, 1, -1), perToken("cos"), sin];
    return tape.reshape(tape.op("RotaryEmbedding", inputs, { num_heads: heads }), 0, -1);
  }
  return tape.record(turn(x, perToken("sin")), (gradient, gradients) => {
    gradients.add(x, turn(gradient, tape.op("Neg", [perToken("sin")])));
  });
}

/**
 * The logprobs of some ids in each row of `logits`, which is `x · weightᵀ`. The gradient of each is its id's row of the
 * weight less the mean row under the distribution. Only that mean is kept, which is far smaller than the logits.
 */
export function logprobsAt(tape: Tape, { logits, x, weight }: Logits, targets: Value): Value {
  const everyLogprob = tape.op("LogSoftmax", [logits]);
  const meanRow = tape.keep(tape.product(tape.op("Exp", [everyLogprob]), weight, "neither"));
  return tape.record(tape.op("GatherElements", [everyLogprob, targets], { axis: 1 }), (gradient, gradients) => {
    const targetRows = tape.op("MatMul", [tape.reshape(gradient, 0, 1, -1), tape.op("Gather", [weight, targets])]);
    gradients.add(x, tape.subtract(tape.reshape(targetRows, 0, -1), tape.multiply(meanRow, tape.sumOfRows(gradient))));
  });
}

import { UsageError } from "../../../trace/errors.ts";
import type { AdamSettings } from "../../learner.ts";
import { type Tensor, zeros } from "../tensor.ts";

interface Parameter {
  weights: Float32Array;
  gradient: Float32Array;
  mean: Float32Array;
  meanSquare: Float32Array;
}

/** torch.optim.AdamW after clip_grad_norm_. It changes the weights in place. */
export class AdamW {
  /** `step`, and `NAME.exp_avg` and `NAME.exp_avg_sq` for each weight. */
  readonly state = new Map<string, Tensor>();
  readonly #parameters = new Map<string, Parameter>();
  readonly #steps: Float32Array;

  constructor(weights: ReadonlyMap<string, Tensor>, saved?: ReadonlyMap<string, Tensor>) {
    const restore = (name: string, dims: readonly number[]): Float32Array => {
      const tensor = saved ? saved.get(name) : zeros(...dims);
      if (!tensor || String(tensor.dims) !== String(dims)) {
        throw new UsageError(
          `The adapter's optimizer.safetensors does not fit its weights at ${name}. Delete that file to train on with a fresh optimiser.`,
        );
      }
      this.state.set(name, tensor);
      return tensor.data;
    };
    this.#steps = restore("step", []);
    for (const [name, { data, dims }] of weights) {
      this.#parameters.set(name, {
        weights: data,
        gradient: new Float32Array(data.length),
        mean: restore(`${name}.exp_avg`, dims),
        meanSquare: restore(`${name}.exp_avg_sq`, dims),
      });
    }
  }

  gradientOf(name: string): Float32Array {
    return this.#parameters.get(name)!.gradient;
  }

  /** Returns the gradient's norm before clipping. The gradient is cleared even if it is refused. */
  step(settings: AdamSettings): number {
    checkSettings(settings);
    const parameters = [...this.#parameters.values()];
    const norm = Math.sqrt(parameters.reduce((total, { gradient }) => total + sumOfSquares(gradient), 0));
    try {
      if (!Number.isFinite(norm)) throw new Error("The gradient is not finite, so the step was not taken.");
      const clip = settings.maxGradNorm > 0 ? Math.min(1, settings.maxGradNorm / (norm + 1e-6)) : 1;
      const step = ++this.#steps[0]!;
      for (const parameter of parameters) update(parameter, settings, clip, step);
      return norm;
    } finally {
      for (const { gradient } of parameters) gradient.fill(0);
    }
  }
}

function checkSettings(settings: AdamSettings): void {
  for (const name of ["learningRate", "beta1", "beta2", "epsilon", "weightDecay", "maxGradNorm"] as const) {
    const value = settings[name];
    const limit = name.startsWith("beta") ? 1 : Number.POSITIVE_INFINITY;
    if (!(value >= 0 && value < limit) || (name === "epsilon" && value === 0)) {
      throw new UsageError(`AdamW cannot step with ${name} at ${value}.`);
    }
  }
}

function sumOfSquares(values: Float32Array): number {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i]! * values[i]!;
  return total;
}

function update(
  { weights, gradient, mean, meanSquare }: Parameter,
  settings: AdamSettings,
  clip: number,
  step: number,
): void {
  const { learningRate, beta1, beta2, epsilon, weightDecay } = settings;
  const decay = 1 - learningRate * weightDecay;
  const stepSize = learningRate / (1 - beta1 ** step);
  const unbias = 1 / (1 - beta2 ** step);
  for (let i = 0; i < weights.length; i++) {
    const slope = gradient[i]! * clip;
    const first = beta1 * mean[i]! + (1 - beta1) * slope;
    const second = beta2 * meanSquare[i]! + (1 - beta2) * slope * slope;
    mean[i] = first;
    meanSquare[i] = second;
    weights[i] = weights[i]! * decay - (stepSize * first) / (Math.sqrt(second * unbias) + epsilon);
  }
}

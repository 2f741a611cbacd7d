// CUDA. ONNX Runtime's Node binding copies every input to this device and every output back, so all that can stay
// there is a graph's own constants. Each graph therefore holds its weights for every layer, and picks one layer's.
import type { Checkpoint } from "../checkpoint.ts";
import { free } from "../free.ts";
import type { OnnxGraph } from "../graph/onnx.ts";
import { type Compiled, type Feeds, hostInputs, Runtime } from "../graph/runtime.ts";
import type { Sessions } from "../graph/sessions.ts";
import { bytesOf, type Tensor, type Tensors, zeros } from "../tensor.ts";

const LAYER = "layer";

export class CudaRuntime extends Runtime {
  readonly #head: Tensors;
  readonly #layers: readonly Feeds[];
  /** For each name within a layer, that weight of every layer. */
  readonly #stacks: Tensors = {};

  /** The checkpoint's layers become views of the stacks, so the host still has one copy. */
  constructor(sessions: Sessions, { layers, head }: Checkpoint) {
    super(sessions);
    this.#head = head;
    this.#layers = layers;
    for (const name of Object.keys(layers[0]!)) this.#stacks[name] = stack(layers.map((layer) => layer[name]!));
  }

  protected override async compile(graph: OnnxGraph): Promise<Compiled> {
    const names = graph.inputs.map(({ name }) => name);
    const stacked = names.filter((name) => name in this.#stacks);
    const weights = [
      ...stacked.map((name) => ({ name: `every.${name}`, ...this.#stacks[name]! })),
      ...names.filter((name) => name in this.#head).map((name) => ({ name, ...this.#head[name]! })),
    ];
    const picks = stacked.map((name) => ({
      operator: "Gather",
      inputs: [`every.${name}`, LAYER],
      outputs: [name],
      attributes: {},
    }));
    const inputs = graph.inputs.filter(({ name }) => !(name in this.#stacks || name in this.#head));
    if (picks.length > 0) inputs.push({ name: LAYER, type: "int32" });
    const session = await this.sessions.open(
      { ...graph, inputs, weights, operations: [...picks, ...graph.operations] },
      weights.length > 0
        ? { externalData: weights.map(({ name, data }) => ({ path: name, data: bytesOf(data) })) }
        : {},
    );
    return (feeds) => {
      const layer = { data: Int32Array.of(this.#layers.findIndex((weights) => feeds.includes(weights))), dims: [] };
      return session.run(hostInputs(session.inputNames, [...feeds, { [LAYER]: layer }]));
    };
  }
}

function stack(tensors: readonly Tensor[]): Tensor {
  const all = zeros(tensors.length, ...tensors[0]!.dims);
  for (const [index, tensor] of tensors.entries()) {
    const { data } = tensor;
    tensor.data = all.data.subarray(index * data.length, (index + 1) * data.length);
    tensor.data.set(data);
    free([data]);
  }
  return all;
}

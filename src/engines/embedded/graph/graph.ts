import type { Attributes, Constant, ElementType, OnnxGraph, Operation } from "./onnx.ts";

/** The name of a tensor in a graph. */
export type Value = string;
export type Values = Record<string, Value>;

/** Which of a product's two factors to transpose. */
type Transpose = "neither" | "left" | "right";

/** An ONNX graph under construction. Shapes are left open, so that one graph serves every layer and batch. */
export class Graph {
  readonly #operations = new Map<string, Operation>();
  readonly #constants = new Map<Value, Constant>();
  readonly #types = new Map<Value, ElementType>();

  input(name: string, type: ElementType = "float32"): Value {
    this.#types.set(name, type);
    return name;
  }

  /** A list of int64, or one float. */
  constant(value: Constant["value"]): Value {
    const name = JSON.stringify(value);
    this.#constants.set(name, { name, value });
    return name;
  }

  /** Asking for the same operation twice computes it once. */
  op(operator: string, inputs: Value[], attributes: Attributes = {}): Value {
    return this.#operation(operator, inputs, attributes, 1)[0]!;
  }

  /** The `k` largest of each row, largest first. Their indices are int64, which WebGPU cannot cast. */
  topK(x: Value, k: Value): { values: Value; indices: Value } {
    const [values, indices] = this.#operation("TopK", [x, k], {}, 2);
    this.#types.set(indices!, "int64");
    return { values: values!, indices: indices! };
  }

  /** Along the last axis. `widths` is two int64. */
  splitInTwo(x: Value, widths: Value): [Value, Value] {
    return this.#operation("Split", [x, widths], { axis: -1 }, 2) as [Value, Value];
  }

  #operation(operator: string, inputs: Value[], attributes: Attributes, results: number): Value[] {
    const key = JSON.stringify([operator, inputs, attributes]);
    if (!this.#operations.has(key)) {
      const outputs = Array.from({ length: results }, (_, index) => `${operator}#${this.#operations.size}.${index}`);
      this.#operations.set(key, { operator, inputs, attributes, outputs });
    }
    return this.#operations.get(key)!.outputs;
  }

  add(a: Value, b: Value): Value {
    return this.op("Add", [a, b]);
  }

  subtract(a: Value, b: Value): Value {
    return this.op("Sub", [a, b]);
  }

  multiply(a: Value, b: Value): Value {
    return this.op("Mul", [a, b]);
  }

  /** In `dims`, 0 keeps that axis as it is and -1 takes up the rest. */
  reshape(x: Value, ...dims: number[]): Value {
    return this.op("Reshape", [x, this.constant(dims)]);
  }

  transpose(x: Value, ...perm: number[]): Value {
    return this.op("Transpose", [x], { perm });
  }

  sumOfRows(x: Value): Value {
    return this.op("ReduceSum", [x, this.constant([-1])]);
  }

  meanOfRows(x: Value): Value {
    return this.op("ReduceMean", [x, this.constant([-1])]);
  }

  /** The product of two matrices, times `scale`, plus `addend`. */
  product(a: Value, b: Value, transpose: Transpose, addend?: Value, scale = 1): Value {
    const attributes = { transA: Number(transpose === "left"), transB: Number(transpose === "right") };
    return this.op("Gemm", addend ? [a, b, addend] : [a, b], { ...attributes, alpha: { float: scale } });
  }

  /** The part of the graph that computes `outputs`. Those of the `given` values that it needs become inputs. */
  extract(outputs: readonly Value[], given: ReadonlySet<Value> = new Set()): OnnxGraph {
    const needed = new Set(outputs);
    const operations: Operation[] = [];
    for (const operation of [...this.#operations.values()].reverse()) {
      const wanted = operation.outputs.filter((output) => needed.has(output) && !given.has(output));
      if (wanted.length === 0) continue;
      for (const output of wanted) needed.delete(output);
      operations.unshift(operation);
      for (const input of operation.inputs) needed.add(input);
    }
    const ports = (names: readonly Value[]): OnnxGraph["inputs"] =>
      names.map((name) => ({ name, type: this.#types.get(name) ?? "float32" }));
    return {
      operations,
      constants: [...this.#constants.values()].filter(({ name }) => needed.has(name)),
      inputs: ports([...needed].filter((name) => !this.#constants.has(name))),
      outputs: ports(outputs),
    };
  }
}

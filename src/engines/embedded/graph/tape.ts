import { Graph, type Value, type Values } from "./graph.ts";

/** The gradients found so far, by the value that each belongs to. */
class Gradients {
  readonly #graph: Graph;
  readonly #found = new Map<Value, Value>();

  constructor(graph: Graph) {
    this.#graph = graph;
  }

  of(value: Value): Value | undefined {
    return this.#found.get(value);
  }

  /** Replaces a gradient, for a rule that has folded the earlier one into its own product. */
  set(value: Value, gradient: Value): void {
    this.#found.set(value, gradient);
  }

  add(value: Value, gradient: Value): void {
    const earlier = this.of(value);
    this.set(value, earlier ? this.#graph.add(earlier, gradient) : gradient);
  }
}

/** Passes the gradient of an operation's result on to its inputs. */
type Rule = (gradient: Value, gradients: Gradients) => void;

/** A graph that can write its own backward pass, by reverse-mode differentiation. */
export class Tape extends Graph {
  /** Values that are dearer to compute again than to hand from the forward pass to the backward pass. */
  readonly costly = new Set<Value>();
  readonly #variables = new Set<Value>();
  readonly #rules = new Map<Value, Rule>();

  /** An input whose gradient is wanted. */
  variable(name: string): Value {
    this.#variables.add(name);
    return this.input(name);
  }

  record(result: Value, rule: Rule): Value {
    this.#rules.set(result, rule);
    return result;
  }

  keep(value: Value): Value {
    this.costly.add(value);
    return value;
  }

  /** Each variable's gradient, by its name. That of the output `x` comes from the input `x.gradient`. */
  differentiate(outputs: Values): Values {
    const gradients = new Gradients(this);
    for (const [name, value] of Object.entries(outputs)) gradients.add(value, this.input(`${name}.gradient`));
    for (const [result, rule] of [...this.#rules].reverse()) {
      const gradient = gradients.of(result);
      if (gradient) rule(gradient, gradients);
    }
    return Object.fromEntries([...this.#variables].map((name) => [name, gradients.of(name)!]));
  }
}

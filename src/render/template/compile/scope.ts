/**
 * Jinja settles names when it compiles, and so does this. A scope that assigns a name has its own variable, which
 * starts as a copy of the outer one each time the scope is entered. `if` opens no scope.
 *
 * An inner scope sees every variable of the outer one, even those assigned further down, so it is compiled last.
 */
import { spend } from "../limits.ts";
import type { Evaluate, Execute, Frame } from "./frame.ts";

/** What the scopes that share a frame have in common. */
interface Layout {
  size: number;
  readonly depth: number;
}

interface Variable {
  readonly slot: number;
  readonly depth: number;
  isRead: boolean;
}

export class Scope {
  readonly layout: Layout;
  /** The names that are looked up in the caller's variables, over the whole template. */
  readonly inputs: Map<string, number>;
  /** Whether `break` and `continue` have a loop to act on. */
  inLoop: boolean;
  /** Whether the code being compiled is under an `if` of this scope. */
  isConditional = false;
  /** The expressions compiled so far in the current block: what running that block costs, in steps. */
  weight = 1;
  readonly #outer: Scope | undefined;
  readonly #variables = new Map<string, Variable>();
  readonly #initial: { variable: Variable; compile: () => Evaluate }[] = [];
  readonly #postponed: (() => void)[] = [];

  constructor(outer?: Scope, hasOwnFrame = false) {
    this.#outer = outer;
    this.inputs = outer?.inputs ?? new Map();
    this.inLoop = !hasOwnFrame && (outer?.inLoop ?? false);
    this.layout = outer && !hasOwnFrame ? outer.layout : { size: 0, depth: (outer?.layout.depth ?? 0) + 1 };
  }

  /** A variable that is filled in from outside: a parameter, or the target of a loop. */
  declare(name: string): Variable {
    const variable = { slot: this.layout.size++, depth: this.layout.depth, isRead: false };
    this.#variables.set(name, variable);
    return variable;
  }

  read(name: string): Evaluate {
    return this.#reader(this.#find(name) ?? this.#define(name, () => this.#input(name)));
  }

  /** The variable that an assignment in this scope writes to. */
  write(name: string): Variable {
    const own = this.#variables.get(name);
    if (own) return own;
    const outer = this.#find(name);
    const { isConditional } = this;
    if (outer) return this.#define(name, () => this.#reader(outer));
    return this.#define(name, () => (isConditional ? this.#input(name) : () => undefined));
  }

  conditionally<Result>(compile: () => Result): Result {
    const before = this.isConditional;
    this.isConditional = true;
    const result = compile();
    this.isConditional = before;
    return result;
  }

  /** Puts off compiling an inner scope until this one is complete. */
  postpone<Result>(compile: () => Result): { readonly compiled: Result } {
    const holder = {} as { compiled: Result };
    this.#postponed.push(() => {
      holder.compiled = compile();
    });
    return holder;
  }

  /** Completes the scope. Returns `body`, preceded by setting up the scope's variables. */
  close<Body extends Execute | Evaluate>(body: Body): Body {
    for (const compile of this.#postponed) compile();
    const needed = this.#initial.filter(({ variable }) => variable.isRead);
    const initial = needed.map(({ variable, compile }) => ({ slot: variable.slot, value: compile() }));
    if (initial.length === 0) return body;
    return ((frame: Frame) => {
      spend(initial.length);
      for (const { slot, value } of initial) frame.slots[slot] = value(frame);
      return body(frame);
    }) as Body;
  }

  #find(name: string): Variable | undefined {
    return this.#variables.get(name) ?? (this.#outer ? this.#outer.#find(name) : undefined);
  }

  /** `compile` gives the starting value. It runs only if something reads the variable. */
  #define(name: string, compile: () => Evaluate): Variable {
    const variable = this.declare(name);
    this.#initial.push({ variable, compile });
    return variable;
  }

  #input(name: string): Evaluate {
    const index = this.inputs.get(name) ?? this.inputs.size;
    this.inputs.set(name, index);
    return (frame) => frame.run.inputs[index];
  }

  #reader(variable: Variable): Evaluate {
    variable.isRead = true;
    const { slot } = variable;
    const hops = this.layout.depth - variable.depth;
    if (hops === 0) return (frame) => frame.slots[slot];
    if (hops === 1) return (frame) => frame.outer!.slots[slot];
    return (frame) => {
      spend(hops);
      let owner = frame;
      for (let hop = 0; hop < hops; hop++) owner = owner.outer!;
      return owner.slots[slot];
    };
  }
}

import { fail } from "../errors.ts";
import { equals } from "../python/compare.ts";
import { Callable, Instance, type Value } from "../python/values.ts";

/** The `loop` variable. It looks ahead no further than it must, since a loop's filter may see the body's effects. */
export class LoopState extends Instance {
  readonly type = "LoopContext";
  index = -1;
  readonly items: Value[];
  #unread: Iterator<Value> | undefined;
  #lastSeen: Value[] | undefined;
  readonly #depth: number;
  readonly #recurse: ((items: Value) => Value) | undefined;

  constructor(items: Value[] | Iterator<Value>, depth: number, recurse?: (items: Value) => Value) {
    super();
    this.items = Array.isArray(items) ? items : [];
    this.#unread = Array.isArray(items) ? undefined : items;
    this.#depth = depth;
    this.#recurse = recurse;
  }

  has(index: number): boolean {
    while (this.#unread && index >= this.items.length) {
      const next = this.#unread.next();
      if (next.done) this.#unread = undefined;
      else this.items.push(next.value);
    }
    return index < this.items.length;
  }

  override size(): number {
    this.has(Number.MAX_SAFE_INTEGER);
    return this.items.length;
  }

  attribute(name: string): Value {
    const { index } = this;
    switch (name) {
      case "index0":
        return index;
      case "index":
        return index + 1;
      case "first":
        return index === 0;
      case "last":
        return !this.has(index + 1);
      case "length":
        return this.size();
      case "revindex":
        return this.size() - index;
      case "revindex0":
        return this.size() - index - 1;
      case "previtem":
        return index > 0 ? this.items[index - 1] : undefined;
      case "nextitem":
        return this.has(index + 1) ? this.items[index + 1] : undefined;
      case "depth0":
        return this.#depth;
      case "depth":
        return this.#depth + 1;
      case "cycle":
        return new Callable((args) => (args.length > 0 ? args[this.index % args.length] : fail("nothing to cycle")));
      case "changed":
        return new Callable((args) => this.#changed(args));
      default:
        return undefined;
    }
  }

  override call(args: Value[]): Value {
    if (!this.#recurse) fail("only a loop that is marked 'recursive' can be called");
    return args.length === 1 ? this.#recurse(args[0]) : fail("loop() takes one argument");
  }

  #changed(values: Value[]): boolean {
    const isSame = equals(this.#lastSeen, values);
    this.#lastSeen = values;
    return !isSame;
  }
}

/**
 * Python's values. `undefined` is Jinja's Undefined, `null` is None and an array is a list. A safe integer or a bigint
 * is an int; any other number, or a `WholeFloat`, is a float.
 *
 * A value may be wrapped to say where it came from. Look at it through `bare`, but pass on the wrapped one: whatever
 * builds text from a bare string loses its origin.
 */
import { fail } from "../errors.ts";
import { spend, spendOnObjects, spendOnText } from "../limits.ts";

export type Bare =
  undefined | null | boolean | number | bigint | string | WholeFloat | Value[] | Sequence | Stream | Dict | Instance;
export type Value = Bare | Wrapped;
/** Keyword arguments. A dict, since `**` can make data into their names. */
export type Keywords = Dict | undefined;

/** The index of a message, or the tools. */
export type Source = number | "tools";

/** A float such as `1.0`, which a JavaScript number cannot tell from an integer. */
export class WholeFloat {
  readonly float: number;

  constructor(float: number) {
    this.float = float;
  }

  valueOf(): number {
    return this.float;
  }

  toJSON(): number {
    return this.float;
  }
}

export abstract class Wrapped<Inner extends Bare = Bare> {
  readonly value: Inner;

  constructor(value: Inner) {
    this.value = value;
  }
}

/** A value that came whole from one source. What it contains is wrapped too. */
export class Sourced<Inner extends Bare = Bare> extends Wrapped<Inner> {
  readonly source: Source;

  constructor(value: Inner, source: Source) {
    super(value);
    this.source = source;
  }
}

export function bare(value: Value): Bare {
  return typeof value === "object" && value instanceof Wrapped ? value.value : value;
}

/** The sized iterables other than lists. */
export class Sequence {
  readonly kind: "tuple" | "range" | "dict_keys" | "dict_values" | "dict_items";
  readonly items: Value[];
  /** How a range prints. */
  readonly spelling: string | undefined;

  constructor(kind: Sequence["kind"], items: Value[], spelling?: string) {
    spendOnObjects(1);
    this.kind = kind;
    this.items = items;
    this.spelling = spelling;
  }
}

export function tuple(items: Value[]): Sequence {
  return new Sequence("tuple", items);
}

export function isTuple(value: Bare): value is Sequence & { kind: "tuple" } {
  return value instanceof Sequence && value.kind === "tuple";
}

/** A generator, as `map` and `select` return: always true, without a length, and empty once it has been read. */
export class Stream {
  readonly iterator: Iterator<Value>;

  constructor(iterator: Iterator<Value>) {
    spendOnObjects(8);
    this.iterator = iterator;
  }

  /** Has no `return`, so a reader that stops early leaves the rest for the next one. */
  [Symbol.iterator](): Iterator<Value> {
    return { next: () => this.iterator.next() };
  }
}

/** An object with attributes of its own: a namespace, a loop, a function. */
export abstract class Instance {
  abstract readonly type: string;
  abstract attribute(name: string): Value;
  size?(): number;
  call?(args: Value[], keywords: Keywords): Value;
}

export class Callable extends Instance {
  readonly type = "function";
  override readonly call: (args: Value[], keywords: Keywords) => Value;
  readonly #attributes: Map<string, Value> | undefined;

  constructor(call: Callable["call"], attributes?: Map<string, Value>) {
    super();
    spendOnObjects(2);
    this.call = call;
    this.#attributes = attributes;
  }

  attribute(name: string): Value {
    return this.#attributes?.get(name);
  }
}

export class Namespace extends Instance {
  readonly type = "Namespace";
  readonly attributes: Dict;

  constructor(attributes: Dict) {
    super();
    this.attributes = attributes;
  }

  attribute(name: string): Value {
    return name.startsWith("_") ? undefined : this.attributes.byHash.get(name);
  }
}

export class Dict {
  /** A string key is its own hash. */
  readonly byHash = new Map<unknown, Value>();
  /** The keys that differ from their hash. */
  #keys: Map<unknown, Value> | undefined;
  readonly #keySource: Source | undefined;

  constructor(keySource?: Source) {
    spendOnObjects(4);
    this.#keySource = keySource;
  }

  static from(entries: Iterable<readonly [Value, Value]>): Dict {
    const dict = new Dict();
    for (const [key, value] of entries) dict.set(key, value);
    return dict;
  }

  has(key: Value): boolean {
    return this.byHash.has(hashOf(key));
  }

  get(key: Value): Value {
    return this.byHash.get(hashOf(key));
  }

  set(key: Value, value: Value): void {
    spendOnObjects(1);
    const hash = hashOf(key);
    if (hash !== key && !this.byHash.has(hash)) {
      this.#keys ??= new Map();
      this.#keys.set(hash, key);
    }
    this.byHash.set(hash, value);
  }

  keys(): Value[] {
    if (this.#keySource !== undefined) spend(this.byHash.size);
    const keys: Value[] = [];
    for (const hash of this.byHash.keys()) {
      const key = this.#keys?.get(hash) ?? (hash as Value);
      keys.push(this.#keySource === undefined ? key : new Sourced(bare(key), this.#keySource));
    }
    return keys;
  }

  entries(): [Value, Value][] {
    spend(this.byHash.size);
    const values = this.byHash.values();
    return this.keys().map((key) => [key, values.next().value]);
  }
}

/** What equal keys share, as `1`, `1.0` and `True` do. */
export function hashOf(key: Value): unknown {
  const value = bare(key);
  if (typeof value === "string") spendOnText(value);
  if (typeof value === "boolean" || value instanceof WholeFloat) return Number(value);
  if (isTuple(value)) return hashOfTuple(value.items);
  if (!isHashable(value)) fail(`unhashable type: '${typeName(value)}'`);
  return value;
}

function hashOfTuple(items: Value[]): string {
  const hash = `\0(${items.map(hashOf).map((inner) => `\0${typeof inner} ${inner}`)}\0)`;
  spend(hash.length);
  return hash;
}

export function isHashable(value: Bare): boolean {
  if (value instanceof Sequence) return !value.kind.startsWith("dict");
  return !(Array.isArray(value) || value instanceof Dict);
}

export function isTruthy(wrapped: Value): boolean {
  if (typeof wrapped === "boolean") return wrapped;
  const value = bare(wrapped);
  if (typeof value !== "object") return Boolean(value) || Number.isNaN(value);
  if (value === null) return false;
  if (Array.isArray(value)) return value.length > 0;
  if (value instanceof Dict) return value.byHash.size > 0;
  if (value instanceof Sequence) return value.items.length > 0;
  return !(value instanceof WholeFloat) || value.float !== 0;
}

export function typeName(wrapped: Value): string {
  const value = bare(wrapped);
  if (value === undefined) return "Undefined";
  if (value === null) return "NoneType";
  if (typeof value === "string") return "str";
  if (typeof value === "boolean") return "bool";
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return "int";
  if (typeof value === "number" || value instanceof WholeFloat) return "float";
  if (Array.isArray(value)) return "list";
  if (value instanceof Dict) return "dict";
  if (value instanceof Sequence) return value.kind;
  return value instanceof Stream ? "generator" : value.type;
}

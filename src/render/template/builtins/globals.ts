/** The functions that every template can call: Jinja's, and the two that transformers adds. */
import { fail, TemplateError } from "../errors.ts";
import { MAX_RANGE, spend } from "../limits.ts";
import { itemsOf, unpack } from "../python/collections.ts";
import { asInteger } from "../python/numbers.ts";
import { toPlainString } from "../python/print.ts";
import { asText, transform } from "../python/text.ts";
import { bare, Callable, Dict, Instance, type Keywords, Namespace, Sequence, type Value } from "../python/values.ts";
import { type Builtin, define, REQUIRED } from "./signature.ts";
import { strftime } from "./strftime.ts";

function callable(builtin: Builtin): Callable {
  return new Callable((args, keywords) => builtin(null, args, keywords));
}

function range(args: Value[], keywords: Keywords): Sequence {
  if (args.length === 0 || args.length > 3 || keywords) fail("range expects 1 to 3 positional arguments");
  const [start, stop, step = 1] = (args.length === 1 ? [0, ...args] : args).map(asInteger) as [number, number, number?];
  if (step === 0) fail("the step of a range cannot be zero");
  const length = Math.max(0, Math.ceil((stop - start) / step));
  if (!(length <= MAX_RANGE)) fail(`a range may hold at most ${MAX_RANGE} numbers`);
  spend(length);
  const items = new Array<number>(length);
  for (let index = 0; index < length; index++) items[index] = start + index * step;
  return new Sequence("range", items, `range(${start}, ${stop}${step === 1 ? "" : `, ${step}`})`);
}

function dict(args: Value[], keywords: Keywords): Dict {
  if (args.length > 1 || args.includes(undefined)) fail("expected at most one mapping, or list of pairs");
  const given = bare(args[0]);
  const pairs =
    given instanceof Dict ? given.entries() : itemsOf(given).map((pair) => unpack(pair, 2) as [Value, Value]);
  return Dict.from([...pairs, ...(keywords?.entries() ?? [])]);
}

class Cycler extends Instance {
  readonly type = "Cycler";
  readonly #items: Value[];
  #position = 0;

  constructor(items: Value[]) {
    super();
    this.#items = items.length > 0 ? items : fail("a cycler needs at least one item");
  }

  attribute(name: string): Value {
    if (name === "current") return this.#items[this.#position % this.#items.length];
    if (name === "next") return new Callable(() => this.#items[this.#position++ % this.#items.length]);
    if (name !== "reset") return undefined;
    return new Callable(() => {
      this.#position = 0;
      return null;
    });
  }
}

function joiner(_: Value, separator: Value): Callable {
  let calls = 0;
  return new Callable(() => (calls++ === 0 ? "" : separator));
}

function raiseException(_: Value, message: Value): never {
  throw new TemplateError(toPlainString(message));
}

const TIMELESS_GLOBALS: [string, Value][] = [
  ["range", new Callable(range)],
  ["dict", new Callable(dict)],
  ["namespace", new Callable((args, keywords) => new Namespace(dict(args, keywords)))],
  ["cycler", new Callable((args) => new Cycler(args))],
  ["joiner", callable(define({ sep: ", " }, joiner))],
  ["raise_exception", callable(define({ message: REQUIRED }, raiseException))],
];

export function globalsAt(now: Date): Map<string, Value> {
  const strftimeNow = define({ format: REQUIRED }, (_, format) => {
    return transform(asText(format), (text) => strftime(text, now));
  });
  return new Map(TIMELESS_GLOBALS).set("strftime_now", callable(strftimeNow));
}

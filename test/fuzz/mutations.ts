// Valid inputs with a few things wrong, which get further into a parser than noise does.
import { createContext, Script } from "node:vm";
import fc from "fast-check";

export const edits = fc.array(fc.tuple(fc.nat(4), fc.noBias(fc.nat(1e6)), fc.noBias(fc.nat(1e6))), {
  minLength: 1,
  maxLength: 3,
});

/** Drops, repeats, replaces or adds an item, or cuts the list short. */
function editList<Item>(items: Item[], kind: number, place: number, other: Item) {
  const at = place % Math.max(1, items.length);
  const own = items.slice(at, at + 1);
  const replacement = [[], [...own, ...own], [other], [other, ...own]][kind];
  return replacement ? items.toSpliced(at, 1, ...replacement) : items.slice(0, at);
}

/** What is put in comes from any sample, or from `extra`. */
export function mutatedList<Item>(samples: Item[][], extra: Item[] = []) {
  const pool = [...new Set([...samples.flat(), ...extra])];
  return fc
    .tuple(fc.noBias(fc.constantFrom(...samples)), edits)
    .map(([sample, changes]) =>
      changes.reduce((items, [kind, place, pick]) => editList(items, kind, place, pool[pick % pool.length]), sample),
    );
}

export function mutatedText(samples: string[], extra: string[] = []) {
  const split = (text: string) => text.match(/\w+|./gsu) ?? [];
  return mutatedList(samples.map(split), ["\0", "\r", "\uFEFF", "😀", ...extra]).map((words) => words.join(""));
}

const ODD_VALUES = [
  ...[undefined, null, true, false, 0, 1, -1, 0.5, 2 ** 32, 1e300, "", "x", "constructor", "__proto__", "\ud800"],
  ...[
    [],
    [null],
    [[]],
    [-1],
    ["x"],
    [2 ** 31, 2 ** 31],
    {},
    [{}],
    { toString: 1 },
    JSON.parse('{"__proto__":{"a":1}}'),
  ],
];

function partsOf(value: unknown): unknown[] {
  return [value, ...(typeof value === "object" && value !== null ? Object.values(value).flatMap(partsOf) : [])];
}

/** Changes values at any depth: to an odd one, to another part of the same document, or by editing a list. */
export function withOddValues(value: unknown, changes: [number, number, number][]) {
  return changes.reduce((current, [kind, place, pick]) => {
    const parts = partsOf(current);
    const target = 1 + (place % Math.max(1, parts.length - 1));
    let seen = 0;
    const text = JSON.stringify(current, (_, part) => {
      if (seen++ !== target) return part;
      if (kind === 0) return structuredClone(parts[pick % parts.length]);
      if (kind === 1 && Array.isArray(part)) return editList(part, pick % 5, place, part.at(-1));
      return kind === 1 && typeof part === "number" ? part + (pick % 3) - 1 : ODD_VALUES[pick % ODD_VALUES.length];
    });
    return JSON.parse(text);
  }, value);
}

export function mutatedJson(samples: unknown[]) {
  return fc
    .tuple(fc.noBias(fc.constantFrom(...samples)), edits)
    .map(([sample, changes]) => JSON.stringify(withOddValues(sample, changes)));
}

const context = createContext();
const script = new Script("work()");

/** A test's own timeout cannot fire while a loop is running. */
export function unlessHung<Result>(work: () => Result): Result {
  context.work = work;
  return script.runInContext(context, { timeout: 60_000 });
}

/** JavaScript's own errors mean a missing check, even when they are wrapped. */
export function isCrash(error: unknown): boolean {
  if (!(error instanceof Error)) return true;
  return (
    error instanceof TypeError ||
    error instanceof RangeError ||
    ("cause" in error && !!error.cause && isCrash(error.cause))
  );
}

/** The result, or undefined if the input was refused with an error of `kind`. */
export function readOrRefuse<Result>(kind: new (...args: never[]) => Error, work: () => Result) {
  try {
    return unlessHung(work);
  } catch (error) {
    if (error instanceof kind && !isCrash(error)) return undefined;
    throw error;
  }
}

import { fail } from "../errors.ts";
import { spendOnText } from "../limits.ts";
import { asString } from "../python/text.ts";
import { bare, type Keywords, type Value } from "../python/values.ts";

/** A filter, test or method. `self` is the value that it is applied to. */
export type Builtin = (self: Value, args: Value[], keywords: Keywords) => Value;

export const REQUIRED = Symbol("required");

/** Binds arguments as Python does. `parameters` gives each name with its default, in order. */
export function define(
  parameters: Record<string, Value | typeof REQUIRED>,
  body: (self: Value, ...args: Value[]) => Value,
): Builtin {
  const names = Object.keys(parameters);
  const defaults = Object.values(parameters);
  const needed = defaults.lastIndexOf(REQUIRED) + 1;
  return (self, args, keywords) => {
    const subject = bare(self);
    if (typeof subject === "string") spendOnText(subject);
    if (!keywords && args.length === names.length) return body(self, ...args);
    if (!keywords && args.length === 0 && needed === 0) return body(self, ...(defaults as Value[]));
    if (args.length > names.length) fail(`expected at most ${names.length} arguments, got ${args.length}`);
    const bound = [...args, ...defaults.slice(args.length)];
    for (const [name, value] of keywords?.entries() ?? []) {
      const index = names.indexOf(asString(name));
      if (index < args.length) fail(`unexpected keyword argument '${asString(name)}'`);
      bound[index] = value;
    }
    if (bound.includes(REQUIRED)) fail(`missing argument '${names[bound.indexOf(REQUIRED)]}'`);
    return body(self, ...(bound as Value[]));
  };
}

/** A map, so that a template cannot name anything on an object's prototype. */
export function table(builtins: Record<string, Builtin>): Map<string, Builtin> {
  return new Map(Object.entries(builtins));
}

/** Reads an argument for which None means "not given". */
export function optional<Result>(value: Value, read: (value: Value) => Result): Result | undefined {
  return bare(value) === null ? undefined : read(value);
}

// Checks on what an environment's own code hands over.
import type { z } from "zod";

/** True for a plain object, and false for an array, a Map or any other instance of a class. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** False for a string. */
export function isIterable(value: unknown): value is object & (Iterable<unknown> | AsyncIterable<unknown>) {
  return typeof value === "object" && value !== null && (Symbol.iterator in value || Symbol.asyncIterator in value);
}

/** What zod found wrong, on one line. */
export function issuesOf(error: z.ZodError): string {
  return error.issues.map(({ path, message }) => (path.length ? `${path.join(".")}: ${message}` : message)).join("; ");
}

/** Throws on anything that would come back from the store as something else, such as a Date, a Set or NaN. */
export function assertJson(value: unknown, path: string): void {
  if (value === undefined || value === null || typeof value === "string" || typeof value === "boolean") return;
  if (Number.isFinite(value)) return;
  if (!Array.isArray(value) && !isRecord(value)) {
    const kind = typeof value === "number" ? value : `a ${value.constructor.name}`;
    throw new Error(`${path} is ${kind}, which JSON cannot hold.`);
  }
  for (const [key, item] of Object.entries(value)) assertJson(item, `${path}.${key}`);
}

/** Later layers win, except where their value is undefined, as that of a flag that was not given is. */
export function overlay<T extends object>(...layers: (T | undefined)[]): Partial<T> {
  const given = layers.flatMap((layer) => Object.entries(layer ?? {})).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given) as Partial<T>;
}

export type Json = null | boolean | number | string | Json[] | JsonObject;

export interface JsonObject {
  [key: string]: Json | undefined;
}

/** JSON kept as its writer spelled it. `JSON.parse` would lose `1.0`, big integers and the order of integer-like keys. */
export type JsonText = string;

/** The length of all the strings in a value, as a cheap measure of its size. */
export function charactersIn(value: unknown): number {
  if (typeof value === "string") return value.length;
  if (typeof value !== "object" || value === null) return 0;
  let length = 0;
  for (const key in value) length += charactersIn(value[key as keyof object]);
  return length;
}

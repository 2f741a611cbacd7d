// What a trace has no place for is kept as edits, which turn what we would write into what the file had.
import { isDeepStrictEqual } from "node:util";
import { isObject, type JsonPath, type JsonSource, RawJson, stringify } from "../../dialects/json-text.ts";
import type { Fields } from "../../dialects/settings.ts";
import type { Json, JsonObject, JsonText } from "../../trace/json.ts";

/** A path of keys, and the value there as the file spelled it. With no value, the key is absent. */
export type Edit = [path: string[]] | [path: string[], value: JsonText];

/** `path` is where `given` lies in `source`. The `apart` keys have edits of their own. */
export function editsBetween(
  written: Fields,
  given: JsonObject,
  source: JsonSource,
  path: JsonPath,
  apart: string[] = [],
): Edit[] {
  const edits: Edit[] = [];
  function compare(ours: Fields, theirs: JsonObject, keys: string[]): void {
    for (const key of Object.keys({ ...ours, ...theirs })) {
      if (keys.length === 0 && apart.includes(key)) continue;
      const [mine, wanted, at] = [own(ours, key), own(theirs, key) as Json | undefined, [...keys, key]];
      if (isObject(mine) && isObject(wanted)) compare(mine, wanted, at);
      else if (same(mine, wanted)) continue;
      else if (wanted === undefined) edits.push([at]);
      else edits.push([at, source.at([...path, ...at])]);
    }
  }
  compare(written, given, []);
  return edits;
}

function own(fields: Fields, key: string): unknown {
  return Object.hasOwn(fields, key) ? fields[key] : undefined;
}

function same(written: unknown, given: Json | undefined): boolean {
  if (written === given) return true;
  if (!Array.isArray(written) || !Array.isArray(given) || written.length !== given.length) return false;
  return (
    written.every((item, index) => item === given[index]) || isDeepStrictEqual(JSON.parse(stringify(written)), given)
  );
}

export function withEdits<Written extends Fields>(written: Written, edits: Edit[] = []): Written {
  return edits.reduce((fields, [path, value]) => put(fields, path, value && new RawJson(value)), written);
}

function put<Written extends Fields>(fields: Written, [key, ...deeper]: string[], value: unknown): Written {
  return { ...fields, [key!]: deeper.length > 0 ? put((own(fields, key!) ?? {}) as Fields, deeper, value) : value };
}

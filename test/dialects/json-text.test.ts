import fc from "fast-check";
import { parse, stringify as stringifyLosslessly } from "lossless-json";
import { expect, test } from "vitest";
import { JsonSource, RawJson, stringify } from "../../src/dialects/json-text.ts";
import { jsonObject, SEEDED } from "./arbitraries.ts";

test("a value is found among any neighbours, as it was spelled", () => {
  fc.assert(
    fc.property(jsonObject, jsonObject, jsonObject, (before, wanted, after) => {
      const text = ` { "a" : ${before},\r\n\t"l\\u0069st" : [ 1, ${before} , ${wanted}, ${after} ] }`;
      const source = new JsonSource(text);
      expect(source.at(["list", 2])).toBe(wanted);
      expect(source.exact(JSON.parse(text).list[2], ["list", 2])).toBe(wanted);
    }),
    { ...SEEDED, numRuns: 300 },
  );
});

test("spaces and escapes get one spelling, so Python's and JavaScript's clients give the same text", () => {
  const text = String.raw`{"schema": {"b": [1.0, 12345678901234567890], "a b": "Zo\u00eb \/ \\"}}`;
  const expected = stringifyLosslessly((parse(text) as { schema: unknown }).schema);
  expect(new JsonSource(text).exact(JSON.parse(text).schema, ["schema"])).toBe(expected);
});

test("of two equal keys the last counts, as in JSON.parse", () => {
  expect(new JsonSource('{"a":{"b":1},"a":{"b":2.0}}').at(["a", "b"])).toBe("2.0");
});

test("raw text is written in its place, untouched", () => {
  expect(stringify({ a: [new RawJson('{"$&":1.0}'), "x"], b: new RawJson("2.50") })).toBe(
    '{"a":[{"$&":1.0},"x"],"b":2.50}',
  );
});

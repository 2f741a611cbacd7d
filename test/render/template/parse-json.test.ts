import fc from "fast-check";
import { expect, test } from "vitest";
import { ChatTemplate } from "../../../src/render/template/chat-template.ts";
import { type ExactJsonObject, parseJson } from "../../../src/render/template/parse-json.ts";

const dumper = new ChatTemplate("{{ value | tojson }}");
const dump = (value: unknown) => dumper.render({ value });

/** JSON text in the spelling of Python's `json.dumps`. */
const { json } = fc.letrec<{ json: string }>((tie) => {
  const text = fc.string({ unit: "binary" });
  const key = fc.oneof(text, fc.nat(20).map(String), fc.constantFrom("__proto__", "toJSON", "constructor"));
  return {
    json: fc.oneof(
      { depthSize: "small" },
      fc.constantFrom("null", "true", "false", "-0.0", "1e-07", "1e+16", "2.5e+300", "0.0001"),
      fc.bigInt().map(String),
      fc.integer().chain((whole) => fc.constantFrom(`${whole}`, `${whole}.0`, `${whole}.25`)),
      text.map((value) => JSON.stringify(value)),
      fc.array(tie("json"), { maxLength: 4 }).map((items) => `[${items.join(", ")}]`),
      fc
        .uniqueArray(fc.tuple(key, tie("json")), { selector: ([name]) => name, maxLength: 4 })
        .map((members) => `{${members.map(([name, value]) => `${JSON.stringify(name)}: ${value}`).join(", ")}}`),
    ),
  };
});

test("tojson gives back the text that parseJson read", () => {
  fc.assert(
    fc.property(json, (text) => void expect(dump(parseJson(text))).toBe(text)),
    { seed: 1, numRuns: 500 },
  );
});

test("it accepts and refuses the same damaged texts as JSON.parse", () => {
  const accepts = (parse: (text: string) => unknown, text: string) => {
    try {
      parse(text);
      return true;
    } catch (error) {
      expect(error).toBeInstanceOf(SyntaxError);
      return false;
    }
  };
  const damage = fc.constantFrom("", ...'{}[],:"\\-+.e0 \n\0x');
  fc.assert(
    fc.property(json, fc.nat(), damage, fc.nat(1), (text, place, inserted, removed) => {
      const at = place % (text.length + 1);
      const damaged = text.slice(0, at) + inserted + text.slice(at + removed);
      expect(accepts(parseJson, damaged)).toBe(accepts(JSON.parse, damaged));
    }),
    { seed: 2, numRuns: 1000 },
  );
});

test("the result is ordinary data that keeps its key order when spread or changed", () => {
  const object = parseJson('\ufeff{"b": 1.0,\r\n "2": [0.5], "a": null}') as ExactJsonObject;
  expect(object["2"]).toEqual([0.5]);
  expect(Number(object.b)).toBe(1);
  expect(dump({ ...object, a: undefined, 1: true })).toBe('{"b": 1.0, "2": [0.5], "1": true}');
});

test("a repeated key keeps its first place and its last value", () => {
  expect(dump(parseJson('{"a": 1, "1": 2, "a": 3}'))).toBe('{"a": 3, "1": 2}');
});

test("a __proto__ key is a key like any other", () => {
  expect(Object.getPrototypeOf(parseJson('{"__proto__": {"a": 1}}'))).toBe(Object.prototype);
});

test("an error names the line and column", () => {
  expect(() => parseJson('{\n  "a": 1,\n}')).toThrow(/line 3, column 1: expected a key in double quotes, found "}"/);
  expect(() => parseJson('["a')).toThrow(/line 1, column 4: .* found the end/);
});

test("500 levels can be read and dumped, and more are refused", () => {
  const nested = (depth: number) => "[".repeat(depth) + "]".repeat(depth);
  expect(dump(parseJson(nested(500)))).toBe(nested(500));
  expect(() => parseJson(nested(100_000))).toThrow(/column 501: it nests more than 500 deep/);
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { checkShape } from "../../src/gateway/request-limits.ts";

/** Members, with an empty list or object counted as holding one. */
function valuesIn(value: unknown): number {
  if (typeof value !== "object" || value === null) return 0;
  const members = Object.values(value);
  return members.reduce((sum, member) => sum + valuesIn(member), Math.max(1, members.length));
}

test("values are counted as a parser finds them, whatever the strings hold", () => {
  const stringUnit = fc.constantFrom("[", "{", "]", ",", '"', "\\", "a");
  const property = fc.property(fc.array(fc.jsonValue({ stringUnit })), (value) => {
    const json = JSON.stringify(value);
    checkShape(json, valuesIn(value));
    expect(() => checkShape(json, valuesIn(value) - 1)).toThrow("JSON values");
  });
  fc.assert(property, { seed: 1 });
});

test("200 levels pass, and 201 do not", () => {
  const nested = (levels: number) => "[".repeat(levels) + "]".repeat(levels);
  checkShape(`[${nested(199)},${nested(199)}]`);
  expect(() => checkShape(nested(201))).toThrow("200 levels");
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { JsonScanner, keysOf } from "../../../src/datasets/pairs/bytes/json-scanner.ts";
import { jsonBytes } from "../../../src/datasets/pairs/bytes/json-string.ts";

const scannerOf = (text: string) => new JsonScanner(jsonBytes(Buffer.from(text)));

const PIECES = [
  "a",
  "bcde",
  "é",
  "\\u00e9",
  "\\u00E8",
  "😀",
  "\\ud83d\\ude00",
  "\\\\",
  '\\"',
  "\\n",
  "/",
  "\\/",
  "u",
  "\\u0061",
];
const inner = fc.array(fc.constantFrom(...PIECES), { maxLength: 6 }).map((pieces) => pieces.join(""));

function succeeds(work: () => unknown) {
  try {
    work();
    return true;
  } catch {
    return false;
  }
}

test("strings have the text and the equality that JSON.parse gives them, however they are spelled", () => {
  const property = fc.property(inner, inner, inner, (opening, one, other) => {
    const spellings = [`"${opening}${one}"`, `"${opening}${other}"`];
    const json = scannerOf(spellings.join(" "));
    const first = json.string();
    const second = json.string(first);
    json.end();
    const texts = spellings.map((spelling) => JSON.parse(spelling));
    expect([first, second].map((string) => string.utf8().toString())).toEqual(texts);
    expect([first.equals(second), second.equals(first)]).toEqual(Array(2).fill(texts[0] === texts[1]));
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

test("half a surrogate pair becomes U+FFFD", () => {
  const json = scannerOf(String.raw`"\ud83d\u0041\ude00\ud83d"`);
  expect(json.string().utf8().toString()).toBe("\uFFFDA\uFFFD\uFFFD");
});

test("a damaged line is refused exactly when JSON.parse refuses it", () => {
  const damage = fc.constantFrom("", ...'"\\,:[]{}0e-.u\t\x01');
  const property = fc.property(
    inner,
    fc.json({ maxDepth: 2 }),
    fc.nat(),
    fc.nat(2),
    damage,
    (text, value, at, cut, put) => {
      const whole = [...`{"a":"${text}","a":"${text}z","rest":${value}}`];
      whole.splice(at % whole.length, cut, put);
      const line = whole.join("");
      const accepted = succeeds(() => {
        const json = scannerOf(line);
        let last: ReturnType<typeof json.string> | undefined;
        json.object(keysOf("a"), () => {
          last = json.string(last);
        });
        json.end();
      });
      expect(accepted, line).toBe(succeeds(() => JSON.parse(line)));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

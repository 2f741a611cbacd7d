import fc from "fast-check";
import { expect, test } from "vitest";
import { grammarFor } from "../../src/render/parse/completion-parser.ts";
import { type CallFormat, FORMATS, THOUGHT_TAGS } from "../../src/render/parse/formats.ts";
import { MARK } from "../../src/render/parse/marks.ts";
import { ReplyBuilder } from "../../src/render/parse/reply-builder.ts";
import { typedArguments } from "../../src/render/parse/typed-arguments.ts";
import { LIST_FILTERS } from "../../src/render/template/builtins/list-filters.ts";
import { NUMBER_FILTERS } from "../../src/render/template/builtins/number-filters.ts";
import { STRING_METHODS } from "../../src/render/template/builtins/string-methods.ts";
import { TESTS } from "../../src/render/template/builtins/tests.ts";
import { TEXT_FILTERS } from "../../src/render/template/builtins/text-filters.ts";
import { WEB_FILTERS } from "../../src/render/template/builtins/web-filters.ts";
import { ChatTemplate, TemplateError } from "../../src/render/template/chat-template.ts";
import { parseJson } from "../../src/render/template/parse-json.ts";
import { INPUT, SNIPPETS } from "../oracles/template-snippets.ts";
import { WEATHER } from "../render/support.ts";
import { mutatedList, mutatedText, readOrRefuse, unlessHung } from "./mutations.ts";

const FILTERS = Object.keys({ ...LIST_FILTERS, ...NUMBER_FILTERS, ...TEXT_FILTERS, ...WEB_FILTERS }).filter(
  (name) => name !== "random",
);
const JAVASCRIPT = ["constructor", "__proto__", "prototype", "toString", "valueOf", "call", "length", "byHash"];
const VALUES = [
  ..."nothing none true 0 1 -3 7 2.5 1e999 (1e999-1e999) (2**70) (10**400) (0-10**400) [] {} () range namespace() cycler(1)".split(
    " ",
  ),
  ..."messages messages[1] messages[1].content tools tools[0].name tree range(3) (1,'a') ('<'|safe) (tools|select)".split(
    " ",
  ),
  ...[
    "",
    "a",
    "0.0",
    "%s",
    "%*d",
    "{0.constructor}",
    "{0[__proto__]}",
    "{:>{}}",
    "\\ud800",
    "upper",
    ...JAVASCRIPT,
  ].map((text) => `'${text}'`),
];

const one = (choices: Iterable<string>) => fc.noBias(fc.constantFrom(...choices));
const spell = (format: (...parts: string[]) => string, ...parts: fc.Arbitrary<string>[]) =>
  fc.tuple(...parts).map((spelled) => format(...spelled));

const { expression } = fc.letrec<{ expression: string; args: string }>((tie) => {
  const [value, args] = [tie("expression"), tie("args")];
  const methods = [...STRING_METHODS.keys(), "format", "format_map", "get", "items", "index", ...JAVASCRIPT];
  return {
    args: fc.array(value, { maxLength: 2 }).map(String),
    expression: fc.oneof(
      { maxDepth: 2 },
      { arbitrary: one(VALUES), weight: 4 },
      spell((a, f, b) => `(${a}|${f}(${b}))`, value, one([...FILTERS, "attr", "map", "selectattr"]), args),
      spell((a, f, b) => `(${a}).${f}(${b})`, value, one(methods), args),
      spell((a, f, b) => `(${a} is ${f}(${b}))`, value, one(TESTS.keys()), args),
      spell((a, f, b) => `(${a} ${f} ${b})`, value, one("+ - * / // % ** ~ < == in".split(" ")), value),
      spell((f, a) => `${f}(${a})`, one(["range", "dict", "namespace", "strftime_now", "joiner"]), args),
      spell((a, b) => `(${a})[${b}]`, value, value),
    ),
  };
});

const ARGUMENTS = '{"city": "Oslo", "days": [1.0, {"a": null}]}';
/** A call in each format, with its control tokens between `«` and `»`. */
const CALLS: Record<keyof typeof FORMATS, string> = {
  hermes: `«<tool_call>»\n{"name": "weather", "arguments": ${ARGUMENTS}}\n«</tool_call>»`,
  qwenXml: "«<tool_call>»\n<function=weather>\n<parameter=days>\n2\n</parameter>\n</function>\n«</tool_call>»",
  glm: "«<tool_call>»weather\n«<arg_key>»days«</arg_key>»\n«<arg_value>»2«</arg_value>»\n«</tool_call>»",
  deepSeek: `«<｜tool▁calls▁begin｜>»«<｜tool▁call▁begin｜>»weather«<｜tool▁sep｜>»${ARGUMENTS}«<｜tool▁call▁end｜>»`,
  fencedDeepSeek: `«<｜tool▁call▁begin｜>»function«<｜tool▁sep｜>»weather\n\`\`\`json\n${ARGUMENTS}\n\`\`\`«<｜tool▁call▁end｜>»`,
  kimi: `«<|tool_call_begin|>»functions.weather:0«<|tool_call_argument_begin|>»${ARGUMENTS}«<|tool_call_end|>»`,
  gemma: '«<|tool_call>»call:weather{city:«<|"|>»Oslo«<|"|>»,days:[1,{a:None}]}«<tool_call|>»',
  mistral: `«[TOOL_CALLS]»[{"name": "weather", "arguments": ${ARGUMENTS}, "id": "abcdefghi"}]`,
  llama: `«<|python_tag|>»{"name": "weather", "parameters": ${ARGUMENTS}}`,
  harmony: `«<|channel|>»analysis«<|message|>»Hm.«<|end|>» to=functions.weather«<|channel|>»commentary«<|message|>»${ARGUMENTS}`,
};

function readCompletion(format: CallFormat, pieces: string[]) {
  const reply = new ReplyBuilder([]);
  const mark = (spelling: string) => (spelling === "{" ? spelling : MARK + spelling);
  const grammar = grammarFor({ reply, mark, tools: [WEATHER] }, format, THOUGHT_TAGS[0]);
  for (const piece of pieces) grammar.read(piece);
  grammar.end(true);
  const { content, reasoning = "", toolCalls = [] } = reply.finish();
  return { content, reasoning, calls: toolCalls.map((call) => [call.name, call.arguments]), flags: reply.flags };
}

export function fuzzRendering(effort: number) {
  const input = { ...(parseJson(INPUT) as object), now: 0 };

  test.each([
    ["a damaged template", mutatedText([...SNIPPETS.expressions, ...SNIPPETS.statements], JAVASCRIPT)],
    ["any operation on any values", expression.map((source) => `{{ ${source} }}`)],
  ])("%s renders, the same with spans and with nothing of JavaScript's, or fails as a template", (_, sources) => {
    const property = fc.property(sources, (source) => {
      const template = readOrRefuse(TemplateError, () => new ChatTemplate(source));
      const text = template && readOrRefuse(TemplateError, () => template.render(input));
      if (text === undefined || source.includes("random")) return;
      expect(text).not.toMatch(/\[object |native code|=>/);
      expect(unlessHung(() => template!.renderSpans(input).text)).toBe(text);
    });
    fc.assert(property, { seed: 1, numRuns: 300 * effort });
  });

  test("an argument is typed at once by a schema that refers to itself a thousand times", () => {
    const anyOf = [...Array(1000).fill({ $ref: "#/properties/a" }), { type: "string" }];
    const tool = { name: "f", parameters: JSON.stringify({ properties: { a: { anyOf } } }) };
    expect(unlessHung(() => typedArguments([["a", "1"]], tool))).toBe('{"a": "1"}');
  });

  test.each(Object.keys(FORMATS) as (keyof typeof FORMATS)[])("a damaged %s call is text or a whole call", (name) => {
    const format = FORMATS[name];
    const piecesOf = (text: string) =>
      text.match(/«.*?»|\w+|./gsu)!.map((piece) => piece.replace(/«(.*)»/, `${MARK}$1`));
    const samples = [CALLS[name], `«<think>»Hm.«</think>»\n${CALLS[name]}${CALLS[name]}`].map(piecesOf);
    expect(readCompletion(format, samples[0]).calls).toMatchObject([["weather", expect.stringContaining("days")]]);
    const property = fc.property(mutatedList(samples, ["\\", "😀", "__proto__", "null"]), (pieces) => {
      const parsed = unlessHung(() => readCompletion(format, pieces));
      expect(readCompletion(format, [pieces.join("")])).toEqual(parsed);
      expect([parsed.content, parsed.reasoning, parsed.calls].join().isWellFormed()).toBe(true);
      for (const [, json] of parsed.calls) expect(JSON.parse(json)).toBeTypeOf("object");
    });
    fc.assert(property, { seed: 1, numRuns: 20 * effort });
  });
}

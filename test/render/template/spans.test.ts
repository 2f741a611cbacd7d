import fc from "fast-check";
import { expect, test } from "vitest";
import { ChatTemplate, type TemplateInput } from "../../../src/render/template/chat-template.ts";

/** The output, with each span written as «source:text». */
function annotate(source: string, input: TemplateInput) {
  const { text, spans } = new ChatTemplate(source).renderSpans(input);
  return spans.reduceRight(
    (marked, { start, end, source }) =>
      `${marked.slice(0, start)}«${source}:${marked.slice(start, end)}»${marked.slice(end)}`,
    text,
  );
}

const messages = [
  { role: "user", content: " 🙂 <|end|> " },
  { role: "assistant", tool_calls: [{ id: "c1", function: { name: "f", arguments: { role: "x", n: 2, ok: true } } }] },
];
const PRELUDE = "{% set s = messages[0].content %}{% set call = messages[1].tool_calls[0] %}";

test.each([
  ["{{ '<|' + messages[0].role + '|>' + s | trim + '<|end|>' }}", "<|user|>«0:🙂 <|end|>»<|end|>"],
  ["{{ call.id }}{{ call.function.name }}:{{ tools[0].name }}", "«1:c1f»:«tools:g»"],
  [
    "{% for k, v in call.function.arguments.items() %}{{ k }}={{ v }};{% endfor %}",
    "«1:role»=«1:x»;«1:n»=«1:2»;«1:ok»=«1:True»;",
  ],
  [
    "{{ {'name': call.function.name, 'tools': tools} | tojson }}",
    '{"name": «1:"f"», "tools": «tools:[{"name": "g"}]»}',
  ],
  ["{{ ('<a>' ~ s ~ '<b>')[2:-2].split() }}", "['>', '«0:🙂»', '«0:<|end|>»', '<']"],
  [
    "{{ '<a>X</a>'.replace('X', call.id) }} {{ '<%s>' % call.id }} {{ '<{}>'.format(call.id) }}",
    "<a>«1:c1»</a> <«1:c1»> <«1:c1»>",
  ],
  ["{{ s.strip().replace('end', 'start') }}", "«0:🙂 <|start|>»"],
  ["{{ {'c1': '<|one|>'}[call.id] }}{{ s | length }}", "<|one|>11"],
])("%s is attributed", (source, expected) => {
  expect(annotate(PRELUDE + source, { messages, tools: [{ name: "g" }] })).toBe(expected);
});

test("spans are cut with the text when the final message is continued", () => {
  const input = { messages: [{ role: "assistant", content: "So " }], continue_final_message: true };
  expect(annotate("<{{ messages[0].content }}>", input)).toBe("<«0:So »");
});

/** Ways to get from one string `x` to another. Each is given the template's own sign, §, wherever it adds text. */
const EXPRESSIONS = `
x + '§' ~ messages[1].content
tools[0] ~ x
x[1:]
x[:-2]
x[::-1]
x[::2]
x[0] ~ x | last
x * 2
x | trim | upper | title
x.strip('§').capitalize().swapcase()
x.split() | join('§')
x.rsplit(' ', 1)[0]
x.splitlines() | reverse | join
x.partition('§') | select | list | string
'§'.join(x)
x | replace('§', messages[1].content)
x.replace(' ', '', 1).removeprefix('§')
'§%s§%r' % (x, x)
'%(k)5.9s' % {'k': x}
'§{0}{0!r:>4}{k[0]}'.format(x, k=[x])
x | tojson
{x: [x, tools]} | tojson(indent=1, sort_keys=true)
{x: 1} | first
{x: (x,)} | pprint
dict(**{x: 1}) | string
namespace(v=x).v
keys(**{x: 1})
wrap(x)
x | indent(first=true) | center(9)
x | truncate(6, leeway=0)
x | wordwrap(3)
(x | e) + x
x | safe | striptags
x | list | sort | unique | batch(2) | map('join') | join
[{'k': x}] | groupby('k') | map(attribute='grouper') | max
x.zfill(5).expandtabs(2).ljust(7, '§')
nothing | default(x)
cycler(x).next()`
  .trim()
  .split("\n");

const STEPS = [
  ...EXPRESSIONS.map((expression) => `{% set x = (${expression}) ~ '' %}`),
  "{% set y %}§{{ x }}{% endset %}{% set x = y %}",
  "{% set y | lower %}{% call wrap('') %}{{ x }}{% endcall %}{% endset %}{% set x = y %}",
  "{% set ns = namespace(v='') %}{% for c in x %}{% set ns.v = c ~ ns.v %}{% endfor %}{% set x = ns.v %}",
];
const MACROS =
  "{% macro wrap(v) %}§{{ v }}{{ caller() if caller }}{% endmacro %}{% macro keys() %}{{ kwargs | join }}{% endmacro %}";

test("through any chain of operations, data keeps its source and the template's text gets none", () => {
  // Each source has a letter of its own, which no operation above changes or invents.
  const letters = new Map<string, unknown>([
    ["甲", 0],
    ["𠀀", 1],
    ["丙", "tools"],
    ["§", undefined],
  ]);
  const textWith = (letter: string) =>
    fc.string({ unit: fc.constantFrom(letter, letter, " ", "\n", '"', "<", "a"), minLength: 1 });
  const chain = fc.array(fc.constantFrom(...STEPS), { minLength: 1, maxLength: 4 });
  let checked = 0;
  fc.assert(
    fc.property(chain, textWith("甲"), textWith("𠀀"), textWith("丙"), (steps, first, second, tool) => {
      const template = new ChatTemplate(`${MACROS}{% set x = '§' ~ messages[0].content %}${steps.join("")}{{ x }}`);
      const input = { messages: [{ content: first }, { content: second }], tools: [tool] };
      const { text, spans } = template.renderSpans(input);
      expect(text).toBe(template.render(input));
      const bounds = spans.flatMap(({ start, end }) => [start, end - 1]);
      expect([0, ...bounds, text.length]).toEqual([0, ...bounds, text.length].toSorted((a, b) => a - b));
      expect(spans.every(({ start }, index) => index === 0 || start >= spans[index - 1]!.end)).toBe(true);
      const found = [...text.matchAll(/[甲𠀀丙§]/gu)];
      const sources = found.map(({ index }) => spans.find(({ start, end }) => start <= index && index < end)?.source);
      expect(sources).toEqual(found.map(([letter]) => letters.get(letter)));
      checked += found.length;
    }),
    { seed: 3, numRuns: 1500 },
  );
  expect(checked).toBeGreaterThan(5000);
});

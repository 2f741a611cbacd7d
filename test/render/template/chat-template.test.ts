import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ChatTemplate, TemplateError, type TemplateInput } from "../../../src/render/template/chat-template.ts";
import { parseJson } from "../../../src/render/template/parse-json.ts";

const render = (source: string, input: TemplateInput = {}) => new ChatTemplate(source).render(input);

describe("input", () => {
  test("absent tools and documents are none, and there is no generation prompt by default", () => {
    expect(render("{{ [tools, documents, add_generation_prompt] }}", { tools: undefined })).toBe("[None, None, False]");
  });

  test("plain data, maps and parsed JSON can be mixed", () => {
    const value = { a: [1, 0.5, 1e20, 2n ** 64n, undefined], b: parseJson("1.0"), c: new Map([[2, 1]]), d: undefined };
    expect(render("{{ value }}", { value })).toBe(
      "{'a': [1, 0.5, 100000000000000000000, 18446744073709551616, None], 'b': 1.0, 'c': {2: 1}}",
    );
  });

  test("now is a date or epoch milliseconds", () => {
    const now = new Date(2026, 2, 5, 12);
    expect(render("{{ strftime_now('%d %b %Y %H') }}", { now })).toBe("05 Mar 2026 12");
    expect(render("{{ strftime_now('%B %-d') }}", { now: now.getTime() })).toBe("March 5");
  });

  test("continuing the final message leaves the caller's messages alone", () => {
    const messages = [{ role: "assistant", content: "So " }];
    expect(render("<{{ messages[0].content | trim }}>", { messages, continue_final_message: true })).toBe("<So");
    expect(messages[0]!.content).toBe("So ");
  });

  test("what cannot be rendered is refused with its cause", () => {
    const loop: unknown[] = [];
    loop.push(loop);
    expect(() => render("{{ loop }}", { loop })).toThrow(/contains itself/);
    expect(() => render("{{ f }}", { f: () => 1 })).toThrow(/cannot hold a function/);
    expect(() => render("", { messages: "hi" })).toThrow(/must be an array/);
    expect(() => render("", { now: Number.NaN })).toThrow(/not a valid date/);
    expect(() => render("", { continue_final_message: true, add_generation_prompt: true })).toThrow(/cannot both/);
  });
});

test("variables are the names read from the input, not locals or built-in functions", () => {
  const template = new ChatTemplate(`{% set own = 1 %}{% macro m(p) %}{{ p ~ own ~ bos_token }}{% endmacro %}
    {% if enable_thinking is undefined %}{% set enable_thinking = true %}{% endif %}{# tools #}
    {% if own %}{% set unread = 1 %}{% endif %}
    {% for item in messages %}{{ item.tools }}{{ loop.index }}{{ range(1) }}{% endfor %}`);
  expect(template.variables).toEqual(new Set(["bos_token", "enable_thinking", "messages"]));
});

test("a template saved with CRLF renders as one saved with LF", () => {
  expect(render("{% if true %}\r\n  a\r\n  {% endif %}\r\nb\r\n")).toBe("  a\nb");
});

describe("errors", () => {
  test("raise_exception keeps the template's wording", () => {
    expect(() => render("\n{{ raise_exception('Roles must alternate') }}")).toThrow(/^Roles must alternate$/);
  });

  test.each([
    ["a\n{% if %}", "line 2: expected an expression, found '%}'"],
    ["{% for m in messages %}\n\nx", "line 3: expected 'endfor', found the end of the template"],
    ["\n{{ 1 | nope }}", "line 2: no filter named 'nope'"],
    ["\n\n{{ messages[0].content }}", "line 3: messages[0] is undefined"],
    ["{% macro m() %}\n{{ 'a' + 1 }}{% endmacro %}\n{{ m() }}", "line 2: unsupported operand type(s) for +"],
    ["{% macro m() %}\n{{ 1 }}{% endmacro %}\n{{ m() + 1 }}", "line 3: unsupported operand type(s) for +"],
    ["{% if false %}\n{% elif 1 < 'a' %}{% endif %}", "line 2: 'int' and 'str' cannot be ordered"],
    ["{% for n in [1, 'a'] if n < 2 %}\n{{ n }}{% endfor %}", "line 1: 'str' and 'int' cannot be ordered"],
  ])("%j fails at %s", (source, message) => {
    expect(() => render(source, { messages: [] })).toThrow(message);
  });
});

describe("sandbox", () => {
  test("no value has JavaScript's properties", () => {
    const values = "['', 1, 1.0, [], {}, (1,), messages, messages[0], range, namespace(), ''.strip, cycler(1), loop]";
    const names = "['constructor', '__proto__', 'prototype', 'toString', 'call', 'value', 'byHash', 'type']";
    const source = `{% for name in ${names} %}{% for v in ${values} %}{{ v[name] }}{{ v | attr(name) }}{% endfor %}
      {{- name is filter or name is test or '' }}{% endfor %}{{ constructor }}{{ __proto__ }}{{ process }}`;
    expect(new ChatTemplate(source).renderSpans({ messages: [{}] }).text).toBe("");
  });

  const doubling = (start: string, next: string, end = "") =>
    `{% set ns = namespace(v=${start}) %}{% for _ in range(99) %}{% set ns.v = ${next} %}{% endfor %}${end}`;

  const often = (value: string, use: string) =>
    `{% set v = ${value} %}{% for _ in range(99999) %}{% set r = ${use} %}{% endfor %}`;

  test("a long text is found where JavaScript finds it, and soon where JavaScript would take hours", () => {
    const letters = (minLength: number, maxLength: number) =>
      fc.string({ unit: fc.constantFrom("a", "a", "a", "a", "b"), minLength, maxLength, size: "max" });
    const template = new ChatTemplate("{{ [s.find(p), s.rfind(p), s.count(p), s.rsplit(p, 2) | length] }}");
    const property = fc.property(letters(25, 28), fc.array(fc.nat(40)), (p, cuts) => {
      const s = cuts.map((cut) => p.slice(0, cut)).join("");
      const count = s.split(p).length - 1;
      expect(JSON.parse(template.render({ s, p }))).toEqual([
        s.indexOf(p),
        s.lastIndexOf(p),
        count,
        Math.min(count, 2) + 1,
      ]);
    });
    fc.assert(property, { seed: 1 });
    const [s, p] = ["a".repeat(3e6), `${"a".repeat(5e5)}b${"a".repeat(5e5)}`];
    expect(render("{{ [p in s, s.rfind(p)] }}", { s, p })).toBe("[False, -1]");
  });

  test.each([
    [
      "nested loops",
      "{% for a in range(99999) %}{% for b in range(99999) if 0 or 0 or 0 %}{% endfor %}{% endfor %}",
      /steps/,
    ],
    ["endless recursion", "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", /calls nest/],
    ["an endless recursive loop", "{% for n in [1] recursive %}{{ loop([1]) }}{% endfor %}", /calls nest/],
    ["a huge range", "{{ range(10 ** 9) }}", /range may hold/],
    ["a huge repetition", "{{ 'a' * 10 ** 9 }}", /text grows/],
    ["a huge list", "{{ [1] * 10 ** 9 }}", /steps/],
    ["ten million empty lists", "{{ [] | slice(10 ** 7) | select | list }}", /steps/],
    ["a huge padding", "{{ '%999999999d' % 1 }}", /text grows/],
    ["a huge power", "{{ 9 ** (9 ** 9) }}", /integer grows/],
    ["rounding infinity", "{{ 'inf' | float | round(none) }}", /cannot round inf/],
    [
      "a generator that reads itself",
      "{% set ns = namespace() %}{% set ns.v = [ns] | map(attribute='v') | map('list') %}{{ ns.v | list }}",
      /already running/,
    ],
    ["a doubling string", doubling("'a'", "ns.v ~ ns.v"), /text grows/],
    ["a squaring number", doubling("3", "ns.v * ns.v"), /integer grows/],
    ["printing a list that shares its halves", doubling("1", "[ns.v, ns.v]", "{{ ns.v | tojson }}"), /steps|grows/],
    [
      "scanning a long text often",
      "{% set s = 'a' * 10 ** 7 %}{% for _ in range(99999) %}{{ 'b' in s }}{% endfor %}",
      /steps/,
    ],
    ["a range of no size, to spoil the count of steps", "{{ range(10 ** 400, 10 ** 400) }}", /range may hold/],
    ["formatting a long text often", often("'a' * 10 ** 7", "v.format()"), /steps/],
    ["comparing long texts often", often("['a' * 10 ** 7, 'a' * 10 ** 7]", "v[0] < v[1]"), /steps/],
    ["a source of a million characters", "a".repeat(2 ** 20 + 1), /at most 1048576 characters/],
    ["printing a namespace that holds itself", "{% set ns = namespace() %}{% set ns.v = ns %}{{ ns }}", /stack/],
    ["deep parentheses", `{{ ${"(".repeat(20_000)}1${")".repeat(20_000)} }}`, /stack/],
  ])("%s is stopped", (_, source, message) => {
    const stopped = expect.objectContaining({ constructor: TemplateError, message: expect.stringMatching(message) });
    expect(() => render(source)).toThrow(stopped);
    expect(render("{{ 1 }}")).toBe("1");
  });
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { ChatTemplate, TemplateError, type TemplateInput } from "../../src/render/template/chat-template.ts";
import { parseJson } from "../../src/render/template/parse-json.ts";
import { askOracle } from "../support/python.ts";
import { INPUT, SNIPPETS } from "./template-snippets.ts";

const now = new Date(2027, 0, 3, 15, 4, 5, 678);

interface Outcome {
  text?: string;
  error?: string;
  message?: string;
}

function attempt(render: () => string): Outcome {
  try {
    return { text: render() };
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    return { message: error.message };
  }
}

/** Each template on each input, with and without spans. Only `raise_exception` must be worded alike. */
function disagreements(templates: string[], inputs: string[]) {
  const outcomes: Outcome[][] = askOracle("template.py", { templates, inputs });
  return templates.flatMap((source, row) =>
    inputs.flatMap((json, column) => {
      const python = outcomes[row]![column]!;
      const input = { ...(parseJson(json) as TemplateInput), now };
      const ours = [
        attempt(() => new ChatTemplate(source).render(input)),
        attempt(() => new ChatTemplate(source).renderSpans(input).text),
      ].find(
        ({ text, message }) => text !== python.text || (python.error === "TemplateError" && message !== python.message),
      );
      return ours ? [{ source, column, python, ours }] : [];
    }),
  );
}

test.each(Object.entries(SNIPPETS))("%s render as in transformers", (_, templates) => {
  expect(disagreements(templates, [INPUT])).toEqual([]);
});

test("random JSON is read, printed and dumped as in Python", () => {
  const values = fc.sample(fc.jsonValue({ stringUnit: "binary" }), { seed: 1, numRuns: 300 });
  // Node and Python know different versions of Unicode, so they differ on which recent characters can be printed.
  const templates = ["{{ v | tojson }}", "{{ v | tojson(true, 1, sort_keys=true) }}", "{{ '%a' % [v] }}"];
  expect(
    disagreements(
      templates,
      values.map((v) => JSON.stringify({ messages: [], v })),
    ),
  ).toEqual([]);
});

test("random floats are printed, rounded and divided as in Python", () => {
  const float = fc.oneof(
    fc.double({ noNaN: true, min: -1e30, max: 1e30 }),
    fc.integer({ min: -99999, max: 99999 }).map((n) => n / 1000),
  );
  const inputs = fc.sample(float, { seed: 2, numRuns: 500 }).map((x) => `{"messages": [], "x": ${x.toExponential()}}`);
  const templates = [
    "{{ [x, x | round(2), x | int, x // 0.7, x % -0.7] }}",
    "{{ '{0:.2f} {0:.3e} {0:g} {0:.4}'.format(x) }}",
  ];
  expect(disagreements(templates, inputs)).toEqual([]);
});

test("continue_final_message cuts and refuses as in transformers", () => {
  const templates = [
    "{% for m in messages %}<{{ m.thinking }}|{{ m.content }}>{% endfor %}",
    "{% for m in messages %}<{{ m.content | trim }}>{% endfor %}",
    "{% for m in messages %}{% for part in m.content %}{{ part.text }};{% endfor %}{% endfor %}",
    "no content",
  ];
  const contents = ["So ", "", null, [{ text: "a" }, { text: "b " }, { type: "image" }], [{ type: "image" }]];
  const inputs = contents.flatMap((content) =>
    [true, "thinking"].map((field) =>
      JSON.stringify({ messages: [{ role: "assistant", thinking: "Hm", content }], continue_final_message: field }),
    ),
  );
  expect(disagreements(templates, inputs)).toEqual([]);
});

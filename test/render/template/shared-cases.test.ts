import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { ChatTemplate, TemplateError } from "../../../src/render/template/chat-template.ts";
import { parseJson } from "../../../src/render/template/parse-json.ts";

const folder = new URL("../../../../shared/data/templates/", import.meta.url);
const read = (path: string) => readFileSync(new URL(path, folder), "utf8");
const now = new Date(2026, 2, 5, 12);

interface Row {
  template: string;
  conversation: string;
  options: Record<string, unknown>;
  text?: string;
  error?: { type: string; message: string };
}

function loadCases() {
  const conversations = parseJson(read("conversations.json")) as { name: string; messages: []; tools?: [] }[];
  const rows: Row[] = read("expected.jsonl")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const names = new Set(rows.map((row) => row.template));
  const templates = new Map([...names].map((name) => [name, new ChatTemplate(read(`templates/${name}.jinja`))]));
  return rows.map((row) => {
    const { messages, tools } = conversations.find(({ name }) => name === row.conversation)!;
    const label = `${row.template}, ${row.conversation}, ${JSON.stringify(row.options)}`;
    return { ...row, label, template: templates.get(row.template)!, input: { messages, tools, now, ...row.options } };
  });
}

describe.skipIf(!existsSync(folder))("what transformers rendered (skipped without ../shared/data/templates)", () => {
  test("all 512 rows have the same text or the same refusal, with and without spans", () => {
    const cases = loadCases();
    expect(cases).toHaveLength(512);
    for (const { template, input, text, error, label } of cases) {
      for (const render of [() => template.render(input), () => template.renderSpans(input).text]) {
        if (!error) expect(render(), label).toBe(text);
        else if (error.type === "TemplateError") expect(render, label).toThrow(new TemplateError(error.message));
        else expect(render, label).toThrow(TemplateError);
      }
    }
  });
});

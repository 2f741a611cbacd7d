import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { Tokenizer as Library } from "tokenizers";
import { beforeAll, describe, expect, test } from "vitest";
import { loadRenderer } from "../../src/render/load-renderer.ts";
import { membersOf, spelledParts } from "../../src/render/parse/json-text.ts";
import type { Renderer } from "../../src/render/renderer.ts";
import type { Message, Tool } from "../../src/trace/message.ts";
import { chat, hasSharedTemplates, readShared } from "../render/support.ts";

interface Row {
  template: string;
  conversation: string;
  options: Record<string, string | boolean>;
  text: string;
  ids?: number[];
  tokenizer: string;
}

const packages = new URL("tokenizers/node_modules/", import.meta.url);
const ready = hasSharedTemplates && existsSync(packages);
const lines = ready ? readShared("expected.jsonl").trim().split("\n") : [];
const rows = lines.map((line): Row => JSON.parse(line)).filter((row) => row.ids);
const NOW = new Date(2026, 2, 5, 12).getTime();

const itemsOf = (json: string | undefined) => spelledParts(json ?? "[]");
const functionOf = (json: string) => membersOf(membersOf(json).get("function")!);

/** A shared conversation in our form, with its JSON as it was spelled. */
function conversationNamed(name: string) {
  const all = itemsOf(readShared("conversations.json")).map(membersOf);
  const found = all.find((members) => members.get("name") === `"${name}"`)!;
  const messages = itemsOf(found.get("messages")).map((json): Message => {
    const { role, content, reasoning_content, tool_calls, tool_call_id, name } = JSON.parse(json);
    const toolCalls = itemsOf(membersOf(json).get("tool_calls")).map((call, index) => {
      const { id, function: called } = tool_calls[index];
      const text = typeof called.arguments === "string" ? called.arguments : functionOf(call).get("arguments");
      return { id, name: called.name, arguments: text };
    });
    return { role, content: content ?? "", reasoning: reasoning_content, toolCalls, toolCallId: tool_call_id, name };
  });
  const tools = itemsOf(found.get("tools")).map(
    (json): Tool => ({ ...JSON.parse(json).function, parameters: functionOf(json).get("parameters") }),
  );
  return chat(messages, { tools, now: NOW });
}

/** We list tools that a template leaves out, keep spelled tokens as text, and decode arguments given as a string. */
function differsOnPurpose({ template, conversation }: Row) {
  const listsNoTools = ["gemma3", "deepseek-v3"].includes(template) && conversationNamed(conversation).tools.length > 0;
  // transformers drops the second call; we refuse.
  if (template === "gpt-oss" && conversation === "parallel_tool_calls") return true;
  return listsNoTools || ["control_token_text", "arguments_as_string"].includes(conversation);
}

describe.skipIf(!ready)("published tokenizers (skipped without ../shared and test/oracles/tokenizers)", () => {
  describe.each([...new Set(rows.map((row) => row.template))])("%s", (template) => {
    const own = rows.filter((row) => row.template === template);
    const folder = fileURLToPath(new URL(`${own[0]!.tokenizer}/models/`, packages));
    let renderer: Renderer;
    beforeAll(async () => {
      renderer = await loadRenderer(folder, { template: readShared(`templates/${template}.jinja`) });
    });

    function render({ conversation, options }: Row) {
      const variables = Object.fromEntries(Object.entries(options).filter(([name]) => !name.endsWith("_token")));
      return renderer.render({ ...conversationNamed(conversation), variables });
    }

    test("every row's text encodes to Python's ids", async () => {
      for (const row of own)
        expect([...(await renderer.tokenizer.encode(row.text))], row.conversation).toEqual(row.ids);
    });

    test("every prompt rendered from our messages has Python's ids", async () => {
      const prompts = own.filter((row) => row.options.add_generation_prompt && !differsOnPurpose(row));
      expect(prompts.length).toBeGreaterThan(5);
      for (const row of prompts) {
        const { tokens } = await render(row);
        expect.soft(renderer.tokenizer.decode(tokens), row.conversation).toBe(renderer.tokenizer.decode(row.ids!));
        expect.soft(tokens.join() === row.ids!.join(), row.conversation).toBe(true);
      }
    });

    test("text that spells control tokens reads the same, but has only the template's own", async () => {
      const row = own.find((row) => row.conversation === "control_token_text" && row.options.add_generation_prompt)!;
      const file = JSON.parse(readFileSync(`${folder}tokenizer.json`, "utf8"));
      const added: { id: number; content: string }[] = file.added_tokens;
      const controls = new Set(
        added.filter(({ content }) => content.trim() && !content.startsWith("▁")).map(({ id }) => id),
      );
      const harmless = conversationNamed(row.conversation).messages.map(({ role }) => ({ role, content: "x" }));
      const [{ tokens }, clean] = [await render(row), await renderer.render(chat(harmless))];
      expect(renderer.tokenizer.decode(tokens)).toBe(renderer.tokenizer.decode(row.ids!));
      expect(tokens.filter((id) => controls.has(id))).toEqual(clean.tokens.filter((id) => controls.has(id)));
    });

    test("odd text encodes and decodes as in the tokenizers library", async () => {
      const library = Library.fromFile(`${folder}tokenizer.json`);
      const piece = fc.oneof(
        fc.string({ unit: "binary" }),
        fc.string(),
        fc.constantFrom("\n\n", "    ", "\t", "<table>", own[0]!.text),
      );
      const property = fc.asyncProperty(fc.array(piece), async (pieces) => {
        const ids = (await library.encode(pieces.join(""), null, { addSpecialTokens: false })).getIds();
        expect((await renderer.tokenizer.encode(pieces.join(""))).join()).toBe(ids.join());
        expect(renderer.tokenizer.decode(ids)).toBe(await library.decode(ids, false));
      });
      await fc.assert(property, { seed: 1, numRuns: 200 });
    });
  });
});

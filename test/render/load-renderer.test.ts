import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { loadRenderer } from "../../src/render/load-renderer.ts";
import { UsageError } from "../../src/trace/errors.ts";
import { scratchFolder } from "../support/scratch.ts";
import { PLAIN_TEMPLATE, TINY_TEMPLATE, tinyId, writeTinyTokenizer } from "../support/tiny-tokenizer.ts";
import { CLOCK, chat, user } from "./support.ts";

function modelFolder(config: object, files: Record<string, string> = {}) {
  const folder = scratchFolder();
  writeTinyTokenizer(folder, { config });
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

async function promptOf(folder: string, conversation = chat([user("a")]), template?: string) {
  const renderer = await loadRenderer(folder, { template });
  return renderer.tokenizer.decode((await renderer.render(conversation)).tokens);
}

test("a folder without a template, a tokenizer or valid files says what is wrong", async () => {
  await expect(loadRenderer(modelFolder({ chat_template: null }))).rejects.toThrow(
    /no chat template.*chat_template\.jinja/,
  );
  await expect(loadRenderer(scratchFolder())).rejects.toThrow(/no usable tokenizer\.json/);
  await expect(loadRenderer(modelFolder({}, { "config.json": "{" }))).rejects.toThrow(/config\.json is not valid JSON/);
  await expect(loadRenderer(modelFolder({ chat_template: "{% if" }))).rejects.toBeInstanceOf(UsageError);
});

test("the caller's template wins over the file, which wins over the configuration", async () => {
  const folder = modelFolder({}, { "chat_template.jinja": "file {{ messages[0].content }}" });
  expect(await promptOf(folder)).toBe("file a");
  expect(await promptOf(folder, undefined, "own {{ messages[0].content }}")).toBe("own a");
});

test("a template saved with a BOM and CRLF renders as a clean one", async () => {
  const saved = `\uFEFF${TINY_TEMPLATE.replaceAll("\n", "\r\n")}`;
  expect(await promptOf(modelFolder({}, { "chat_template.jinja": saved }))).toBe(await promptOf(modelFolder({})));
});

test("a template named tool_use serves the conversations with tools", async () => {
  const listed = [
    { name: "default", template: `plain${PLAIN_TEMPLATE}` },
    { name: "tool_use", template: TINY_TEMPLATE },
  ];
  const files = {
    "chat_template.jinja": listed[0]!.template,
    "additional_chat_templates/tool_use.jinja": TINY_TEMPLATE,
  };
  for (const folder of [modelFolder({ chat_template: listed }), modelFolder({}, files)]) {
    expect(await promptOf(folder)).toMatch(/^plain/);
    expect(await promptOf(folder, chat([user("a")], { tools: [CLOCK] }))).toMatch(/^<\|im_start\|>tools/);
  }
});

test("special tokens come from special_tokens_map.json too", async () => {
  const map = JSON.stringify({ bos_token: { content: "<|endoftext|>" } });
  const folder = modelFolder(
    { chat_template: "{{ bos_token + messages[0].content }}" },
    { "special_tokens_map.json": map },
  );
  expect(await promptOf(folder)).toBe("<|endoftext|>a");
});

test("the stop tokens are the configured ones and the template's end of turn", async () => {
  const generation = JSON.stringify({ eos_token_id: [tinyId("<|endoftext|>")] });
  const renderer = await loadRenderer(modelFolder({ eos_token: null }, { "generation_config.json": generation }));
  expect(renderer.stopTokens).toEqual([tinyId("<|im_end|>"), tinyId("<|endoftext|>")]);
});

test("a token that only tokenizer_config.json adds is known", async () => {
  const renderer = await loadRenderer(modelFolder({ added_tokens_decoder: { 300: { content: "<extra>" } } }));
  expect([...(await renderer.tokenizer.encode("a<extra>"))]).toEqual([97, 300]);
});

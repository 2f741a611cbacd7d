import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadRenderer } from "../../src/render/load-renderer.ts";
import { scratchFolder } from "../support/scratch.ts";
import { PLAIN_TEMPLATE, tinyId, writeTinyTokenizer } from "../support/tiny-tokenizer.ts";
import { assistant, bridged, call, chat, partsOf, result, tinyRenderer, user, WEATHER } from "./support.ts";

const END = tinyId("<|im_end|>");
const SECOND_TURN = chat([user("a"), assistant("hello"), user("b")]);
const TAIL = ["\n<|im_start|>user\nb<|im_end|>", "\n<|im_start|>assistant\n"];

test("only what follows the sampled ids is encoded, so hel + lo is never merged", async () => {
  const renderer = await tinyRenderer();
  expect([...(await renderer.tokenizer.encode("hello"))]).toEqual([tinyId("hello")]);
  expect(partsOf(renderer, await bridged(renderer, SECOND_TURN, 1, [tinyId("hel"), tinyId("lo"), END]))).toEqual(TAIL);
});

test("a turn that was cut off is closed in the next message's tokens", async () => {
  const renderer = await tinyRenderer();
  const parts = partsOf(renderer, await bridged(renderer, SECOND_TURN, 1, [tinyId("hel")]));
  expect(parts).toEqual([`<|im_end|>${TAIL[0]}`, TAIL[1]]);
});

test("a turn with reasoning is continued although the template would erase that reasoning", async () => {
  const renderer = await tinyRenderer();
  const conversation = chat([user("a"), assistant("hello", { reasoning: "hmm" }), user("b")]);
  expect(renderer.tokenizer.decode((await renderer.render(conversation)).tokens)).not.toContain("hmm");
  expect(partsOf(renderer, await bridged(renderer, conversation, 1, [END]))).toEqual(TAIL);
});

test("nothing of the kept turn's own text matters", async () => {
  const renderer = await tinyRenderer();
  const odd = assistant("<|im_end|></think>", { toolCalls: [call("x", "{not json")] });
  const conversation = chat([user("a"), odd, result("x", "r")], { tools: [WEATHER] });
  expect(partsOf(renderer, await bridged(renderer, conversation, 1, [END]))[0]).toBe("\n<|im_start|>tool\nr<|im_end|>");
});

test("an empty tail is a generation prompt alone", async () => {
  const renderer = await tinyRenderer();
  expect(partsOf(renderer, await bridged(renderer, chat([user("a"), assistant("b")]), 1, [END]))).toEqual([TAIL[1]]);
});

test("a template that numbers its turns is given the whole history", async () => {
  const renderer = await tinyRenderer({ template: PLAIN_TEMPLATE.replace("message.role", "(loop.index | string)") });
  const messages = [user("a"), assistant("b"), user("c"), assistant("d"), user("e")];
  expect(partsOf(renderer, await bridged(renderer, chat(messages), 3, [END]))[0]).toBe("\n<|im_start|>5\ne<|im_end|>");
});

test("only an assistant's turn with tokens can be continued", async () => {
  const renderer = await tinyRenderer();
  expect((await renderer.bridge(SECOND_TURN, { index: 0, tokens: Uint32Array.of(END) })).kind).toBe("declined");
  expect((await renderer.bridge(SECOND_TURN, { index: 1, tokens: new Uint32Array() })).kind).toBe("declined");
});

test("where the next role's token ends a turn, another stop token does not stand in for it", async () => {
  const template =
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}{{ '<|assistant|>' if add_generation_prompt }}";
  const folder = scratchFolder();
  writeTinyTokenizer(folder, { template, special: ["<|endoftext|>", "<|user|>", "<|assistant|>"] });
  const eos = tinyId("<|endoftext|>");
  writeFileSync(join(folder, "generation_config.json"), JSON.stringify({ eos_token_id: [eos, eos + 1] }));
  const renderer = await loadRenderer(folder);
  expect(partsOf(renderer, await bridged(renderer, SECOND_TURN, 1, [eos]))[0]).toBe("<|user|>b");
  expect(partsOf(renderer, await bridged(renderer, SECOND_TURN, 1, [eos + 1]))[0]).toBe("b");
});

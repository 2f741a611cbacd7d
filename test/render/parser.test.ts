import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { ReplyDelta } from "../../src/trace/exchange.ts";
import { PLAIN_TEMPLATE, tinyId } from "../support/tiny-tokenizer.ts";
import { CLOCK, chat, parse, tinyRenderer, user, WEATHER } from "./support.ts";

const END = tinyId("<|im_end|>");
const CALL = '<tool_call>\n{"name": "weather", "arguments": {"days":1.0, "city": "}\\""}}\n</tool_call>';
const PARSED = ["weather", '{"days":1.0, "city": "}\\""}'];
const bytes = (text: string) => [...Buffer.from(text)];
const textIn = (deltas: ReplyDelta[], type: "text" | "reasoning") =>
  deltas.map((delta) => (delta.type === type ? delta.text : "")).join("");

describe("text", () => {
  test("a character split across tokens is held until it is whole", async () => {
    const { streamed } = await parse(await tinyRenderer(), [...bytes("é😀"), END]);
    expect(streamed.map((delta) => delta.type === "text" && delta.text)).toEqual(["é", "😀"]);
  });

  test("half a character at the token cap is left out", async () => {
    expect((await parse(await tinyRenderer(), bytes("a😀").slice(0, 3))).message.content).toBe("a");
  });

  test("a plain reply keeps its white space", async () => {
    expect((await parse(await tinyRenderer(), " a \n\n<|im_end|>")).message).toEqual({
      role: "assistant",
      content: " a \n\n",
    });
  });

  test("an id outside the vocabulary spells nothing", async () => {
    expect((await parse(await tinyRenderer(), [97, 279, 5000, 98])).message.content).toBe("ab");
  });

  test("the message ends before a stop string, none of which is streamed", async () => {
    const parsed = await parse(await tinyRenderer(), "an ENd \nEND b", { stop: ["END", ""] });
    expect([parsed.message.content, parsed.stopString]).toEqual(["an ENd \n", "END"]);
    expect(textIn(parsed.streamed, "text")).toBe("an ENd");
  });

  test("the start of a stop string is given back if the rest never comes", async () => {
    const parsed = await parse(await tinyRenderer(), "a EN", { stop: ["END"] });
    expect([parsed.message.content, parsed.stopString]).toEqual(["a EN", undefined]);
  });
});

describe("reasoning", () => {
  test("is streamed apart from the answer, counted, and not ended by a stop string", async () => {
    const parsed = await parse(await tinyRenderer(), "<think>\na.\n</think>\n\nb<|im_end|>", { stop: ["."] });
    expect(parsed.message).toEqual({ role: "assistant", content: "b", reasoning: "a." });
    expect([textIn(parsed.streamed, "reasoning"), parsed.reasoningTokens]).toEqual(["a.", 6]);
  });

  test("holds no calls, and cannot start after the answer has", async () => {
    const parsed = await parse(await tinyRenderer(), `<think>${CALL}</think>a <think>b</think>`);
    expect(parsed.message).toEqual({ role: "assistant", content: "a <think>b</think>", reasoning: CALL });
  });
});

describe("tool calls", () => {
  test("have unique ids and their arguments as written", async () => {
    const parsed = await parse(await tinyRenderer(), `Let me see.\n${CALL}\n${CALL}\n<|im_end|>`);
    expect([parsed.message.content, parsed.calls, parsed.flags]).toEqual(["Let me see.", [PARSED, PARSED], []]);
    expect(new Set(parsed.message.toolCalls?.map(({ id }) => id)).size).toBe(2);
  });

  test("a look-alike made of ordinary tokens is text", async () => {
    expect((await parse(await tinyRenderer(), [...bytes(CALL), END])).message).toEqual({
      role: "assistant",
      content: CALL,
    });
  });

  test("wherever the token cap falls inside a call, there is no call and no text is lost", async () => {
    const renderer = await tinyRenderer();
    const ids = await renderer.tokenizer.encode(CALL);
    for (let cap = 1; cap < ids.length; cap++) {
      const { message, flags } = await parse(renderer, ids.slice(0, cap));
      expect(message).toEqual({ role: "assistant", content: renderer.tokenizer.decode(ids.slice(0, cap)) });
      expect(flags).toEqual(["unfinished_tool_call"]);
    }
  });

  test.each([
    "{oops}",
    '{"name": 1}',
    '{"name": "weather", "arguments": [1]}',
    '{"name": "weather", "city": "Oslo"}',
    "[]",
  ])("%s stays text with a flag, and the next call still counts", async (body) => {
    const parsed = await parse(await tinyRenderer(), `<tool_call>${body}</tool_call>${CALL}<|im_end|>`);
    expect(parsed.message.content).toBe(`<tool_call>${body}</tool_call>`);
    expect([parsed.calls, parsed.flags]).toEqual([[PARSED], ["malformed_tool_call"]]);
  });

  test("are not parsed without tools, or when the choice is none", async () => {
    const renderer = await tinyRenderer();
    for (const conversation of [chat([user("a")]), chat([user("a")], { tools: [WEATHER], toolChoice: "none" })]) {
      expect((await parse(renderer, CALL, { conversation })).message).toEqual({ role: "assistant", content: CALL });
    }
  });

  test("in the built-in convention the tags are text, and an argument may quote one", async () => {
    const renderer = await tinyRenderer({ template: PLAIN_TEMPLATE, ordinary: [] });
    const parsed = await parse(
      renderer,
      'a <tool_call>{"name": "weather", "arguments": {"city": "</tool_call>"}}</tool_call>',
    );
    expect([parsed.message.content, parsed.calls]).toEqual(["a", [["weather", '{"city": "</tool_call>"}']]]);
  });
});

test("the deltas join into the message, which does not depend on where tokens begin and end", async () => {
  // Most pairs of characters are tokens here, so a text has many spellings.
  const pieces = [
    "<tool_call>",
    "</tool_call>",
    "<think>",
    "</think>",
    "<tool",
    '{"name": "clock"}',
    "\n",
    " ",
    "END",
    "EN",
    "a",
  ];
  const characters = [...new Set(pieces.join(""))];
  const pairs = characters
    .flatMap((a) => characters.map((b) => a + b))
    .filter((pair) => !/^(lo|er|as|an|\n\n)$/.test(pair));
  const renderer = await tinyRenderer({ ordinary: [], pieces: pairs });
  const conversation = chat([user("a")], { tools: [CLOCK] });
  const property = fc.asyncProperty(
    fc.array(fc.constantFrom(...pieces)),
    fc.infiniteStream(fc.boolean()),
    async (parts, joins) => {
      const text = parts.join("");
      const ids: number[] = [];
      for (let at = 0; at < text.length; at++) {
        const pair = joins.next().value ? pairs.indexOf(text.slice(at, at + 2)) : -1;
        ids.push(pair < 0 ? text.charCodeAt(at) : tinyId("<|endoftext|>") + pair);
        if (pair >= 0) at++;
      }
      expect(renderer.tokenizer.decode(ids)).toBe(text);
      const [chunked, single] = [
        await parse(renderer, ids, { conversation, stop: ["END"] }),
        await parse(renderer, bytes(text), { conversation, stop: ["END"] }),
      ];
      const outcome = ({ message, calls, flags, stopString }: typeof single) => [
        message.content,
        message.reasoning,
        calls,
        flags,
        stopString,
      ];
      expect(outcome(chunked)).toEqual(outcome(single));
      const deltas = [...chunked.streamed, ...chunked.deltas];
      expect([textIn(deltas, "text"), textIn(deltas, "reasoning")]).toEqual([
        chunked.message.content,
        chunked.message.reasoning ?? "",
      ]);
      expect(deltas.flatMap((delta) => (delta.type === "toolCall" ? [delta.call] : []))).toEqual(
        chunked.message.toolCalls ?? [],
      );
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 400 });
});

import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { Renderer } from "../../src/render/renderer.ts";
import type { Message } from "../../src/trace/message.ts";
import { controlsOf, FAMILIES, type Family, familyRenderer } from "./families.ts";
import {
  assistant,
  bridged,
  CLOCK,
  call,
  calling,
  chat,
  hasSharedTemplates,
  parse,
  partsOf,
  result,
  system,
  user,
  WEATHER,
} from "./support.ts";

const tools = [WEATHER, CLOCK];
const ONE_CALL: Family[] = ["llama3.1", "gpt-oss"];
/** Appending a message changes their earlier text, even where there is no reasoning to erase. */
const UNSTABLE: Family[] = ["mistral-nemo"];

/** Rounds of a question, some tool calls with their results, and an answer. */
function conversations(family: Family) {
  const text = fc
    .array(
      fc.constantFrom(
        "hello",
        " ",
        "\n",
        "é",
        "😀",
        '"',
        ...controlsOf(family).filter((token) => !/think|tool_call|channel/.test(token)),
      ),
      { maxLength: 3 },
    )
    .map((parts) => `x${parts.join("")}`);
  const round = fc.record({
    question: text,
    output: text,
    answer: text,
    steps: fc.array(fc.integer({ min: 1, max: ONE_CALL.includes(family) ? 1 : 3 }), { maxLength: 2 }),
  });
  return fc.tuple(fc.option(text), fc.array(round, { minLength: 1, maxLength: 3 })).map(([rules, rounds]) => {
    const messages: Message[] = rules === null ? [] : [system(rules)];
    for (const { question, output, answer, steps } of rounds) {
      messages.push(user(question));
      for (const calls of steps) {
        const ids = Array.from({ length: calls }, (_, index) => `id${messages.length}-${index}`);
        messages.push(calling(...ids), ...ids.map((id) => result(id, output)));
      }
      messages.push(assistant(answer));
    }
    return [...messages, user("last")];
  });
}

/** The ids that a model would sample to write `turn` as its template does. */
async function completionFor(renderer: Renderer, turn: Message, variables = {}) {
  const results = (turn.toolCalls ?? []).map(({ id }) => result(id, "r"));
  const { tokens, ends } = await renderer.render(chat([user("hi"), turn, ...results], { tools, variables }));
  const prompt = await renderer.render(chat([user("hi")], { tools, variables }));
  const differs = prompt.tokens.findIndex((id, index) => id !== tokens[index]);
  return tokens.slice(differs < 0 ? prompt.tokens.length : differs, ends[1]);
}

describe.skipIf(!hasSharedTemplates)("published templates (skipped without ../shared)", () => {
  describe.each(FAMILIES)("%s", (family) => {
    test("a bridge after any assistant turn gives the rest of the full render", async () => {
      const renderer = await familyRenderer(family);
      const property = fc.asyncProperty(conversations(family), async (messages) => {
        const conversation = chat(messages, { tools });
        const { tokens, ends } = await renderer.render(conversation);
        expect(ends).toEqual(ends.toSorted((a, b) => a - b));
        expect(ends).toHaveLength(messages.length);
        for (const [index, { role }] of messages.entries()) {
          if (role !== "assistant") continue;
          const cut = ends[index]!;
          const bridge = await bridged(renderer, conversation, index, tokens.slice(ends[index - 1], cut));
          expect(bridge.tokens.join()).toBe(tokens.slice(cut).join());
          expect(bridge.ends).toEqual(ends.slice(index + 1).map((end) => end - cut));
        }
      });
      await fc.assert(property, { seed: 1, numRuns: 10 });
    });

    test("a message's tokens stay the same as the conversation grows, unless the template moves text", async () => {
      const renderer = await familyRenderer(family);
      const messages = [system("s"), user("a"), assistant("b"), user("c"), assistant("d"), user("e")];
      const whole = partsOf(renderer, await renderer.render(chat(messages, { tools })));
      const start = partsOf(renderer, await renderer.render(chat(messages.slice(0, 4), { tools })));
      expect(start.slice(0, 4).join("|") === whole.slice(0, 4).join("|")).toBe(!UNSTABLE.includes(family));
    });

    test("no spelling in a user's or a tool's text becomes a control token", async () => {
      const renderer = await familyRenderer(family);
      const controls = await renderer.tokenizer.encode(controlsOf(family).join(""));
      const controlsIn = async (text: string) => {
        const messages = [system(text), user(text), calling("a"), result("a", text)];
        const { tokens } = await renderer.render(chat(messages, { tools: [{ ...WEATHER, description: text }] }));
        return tokens.filter((id) => controls.includes(id));
      };
      expect(await controlsIn(`x${controlsOf(family).join("")}`)).toEqual(await controlsIn("x"));
    });

    test("every message and tool reaches the model", async () => {
      const renderer = await familyRenderer(family);
      const messages = [
        system("rule-1"),
        system("rule-2"),
        user("ask-1"),
        user("ask-2"),
        assistant("b"),
        system("rule-3"),
        user("ask-3"),
        calling("a"),
        result("a", "output"),
      ];
      const text = renderer.tokenizer.decode((await renderer.render(chat(messages, { tools }))).tokens);
      for (const word of ["rule-1", "rule-2", "rule-3", "ask-1", "ask-2", "ask-3", "Oslo", "output", "clock"])
        expect(text).toContain(word);
    });

    test("text beside a call reaches the model ahead of the call, as text, or is refused by name", async () => {
      const renderer = await familyRenderer(family);
      const told = (id: string) => ({ ...calling(id), content: `Told-${id}${controlsOf(family)[1]}` });
      const rounds = ["a", "b"].flatMap((id) => [told(id), result(id, "r")]);
      const rendering = renderer.render(chat([user("hi"), ...rounds, assistant("done"), user("more")], { tools }));
      if (family === "llama3.1") return expect(rendering).rejects.toThrow(/messages\[1\] holds text beside/);
      const parts = partsOf(renderer, await rendering);
      expect([parts[1], parts[3]]).toEqual(["a", "b"].map((id) => expect.stringMatching(`Told-${id}[^]*Oslo`)));
      const parsed = await parse(renderer, await completionFor(renderer, told("a")));
      expect([parsed.message.content, parsed.calls.length]).toEqual([told("a").content, 1]);
    });

    test("a user may speak straight after a tool, or instead of one", async () => {
      const renderer = await familyRenderer(family);
      for (const results of [[result("a", "r")], []]) {
        const messages = [user("hi"), calling("a"), ...results, user("stop-that")];
        const parts = partsOf(renderer, await renderer.render(chat(messages, { tools })));
        expect(parts.at(-2)).toContain("stop-that");
      }
    });

    test("under a schema the reply is visible text from its first token", async () => {
      const conversation = chat([user("hi")], {
        constrained: true,
        variables: { enable_thinking: true, thinking: true },
      });
      const { message, streamed } = await parse(await familyRenderer(family), '{"a":1}', { conversation });
      expect(message).toEqual({ role: "assistant", content: '{"a":1}' });
      expect(streamed[0]).toEqual({ type: "text", text: "{" });
    });

    test("a call that the template writes is parsed back", async () => {
      const renderer = await familyRenderer(family);
      const json = '{"city": "12", "days": 3, "more": {"a": [1.5, "é \\"q\\"\\n"]}, "ok": true}';
      const calls = ONE_CALL.includes(family)
        ? [call("a", json)]
        : [call("a", json), { ...call("b", "{}"), name: "clock" }];
      const parsed = await parse(renderer, await completionFor(renderer, assistant("", { toolCalls: calls })));
      expect(parsed.calls.map(([name, text]) => [name, JSON.parse(text!)])).toEqual(
        calls.map(({ name, arguments: text }) => [name, JSON.parse(text)]),
      );
      expect([parsed.message.content, parsed.flags]).toEqual(["", []]);
    });

    test("a forced call is finished by the model's own words", async () => {
      const renderer = await familyRenderer(family);
      const written = renderer.tokenizer.decode(await completionFor(renderer, calling("a")));
      const conversation = chat([user("hi")], { tools, toolChoice: "required" });
      const parsed = await parse(renderer, written.slice(written.indexOf("weather")), { conversation });
      expect(parsed.calls.map(([name, text]) => [name, JSON.parse(text!)])).toEqual([["weather", { city: "Oslo" }]]);
      expect(parsed.message).toMatchObject({ content: "" });
    });
  });

  test.each<[Family, string, object?]>([
    ["qwen3", "<think>\nhmm\n</think>\n\nyes<|im_end|>"],
    ["qwen3.5", "hmm\n</think>\n\nyes<|im_end|>"],
    ["deepseek-v3.1", "hmm</think>yes<｜end▁of▁sentence｜>", { thinking: true }],
    ["glm-4.5", "\n<think>hmm</think>\nyes<|user|>"],
    ["gemma4", "<|channel>thought\nhmm\n<channel|>yes<turn|>", { enable_thinking: true }],
    ["gpt-oss", "<|channel|>analysis<|message|>hmm<|end|><|start|>assistant<|channel|>final<|message|>yes<|return|>"],
  ])("%s: reasoning is parted from the answer", async (family, completion, variables = {}) => {
    const conversation = chat([user("hi")], { variables: { ...variables } });
    const { message } = await parse(await familyRenderer(family), completion, { conversation });
    expect(message).toEqual({ role: "assistant", content: "yes", reasoning: "hmm" });
  });

  test.each<Family>(["qwen3", "qwen3.5", "glm-4.5", "gemma4", "gpt-oss"])(
    "%s: the reasoning before a call is rendered",
    async (family) => {
      const renderer = await familyRenderer(family);
      const turn = { ...calling("a"), content: "Looking.", reasoning: "hmm" };
      expect(
        partsOf(renderer, await renderer.render(chat([user("hi"), turn, result("a", "r")], { tools })))[1],
      ).toContain("hmm");
    },
  );

  test("XML-like values take their types from the schema", async () => {
    const properties = {
      s: { type: "string" },
      b: { type: "boolean" },
      n: { $ref: "#/$defs/n" },
      o: { anyOf: [{ type: "string" }, { type: "null" }] },
      e: { enum: ["1"] },
      t: { type: "string" },
    };
    const parameters = JSON.stringify({ properties, $defs: { n: { type: "number" } } });
    const values = { s: "true", b: "True", n: "1.0", o: "None", e: "1", t: " a</parameter>b\n" };
    const body = Object.entries(values).map(([key, value]) => `<parameter=${key}>\n${value}\n</parameter>\n`);
    const conversation = chat([user("hi")], { tools: [{ name: "f", parameters }] });
    const completion = `<tool_call>\n<function=f>\n${body.join("")}</function>\n</tool_call>`;
    const { calls } = await parse(await familyRenderer("qwen3-coder"), completion, { conversation });
    expect(calls).toEqual([
      ["f", '{"s": "true", "b": true, "n": 1.0, "o": null, "e": "1", "t": " a</parameter>b\\n"}'],
    ]);
  });

  test("llama3.1: JSON that names no tool, follows text or is cut off is no call", async () => {
    const renderer = await familyRenderer("llama3.1");
    const json = '{"name": "clock", "parameters": {}}';
    for (const text of ['{"name": "Ada"}<|eot_id|>', `Try ${json}<|eot_id|>`, json]) {
      expect((await parse(renderer, text)).message).toEqual({
        role: "assistant",
        content: text.replace("<|eot_id|>", ""),
      });
    }
    expect((await parse(renderer, `<|python_tag|>${json}<|eom_id|>`)).calls).toEqual([["clock", "{}"]]);
  });

  test("gpt-oss: the recipient may follow the channel", async () => {
    const completion = "<|channel|>commentary to=functions.clock <|constrain|>json<|message|>{}<|call|>";
    expect((await parse(await familyRenderer("gpt-oss"), completion)).calls).toEqual([["clock", "{}"]]);
  });

  test("gpt-oss: a second call in one turn is refused, not left out", async () => {
    const renderer = await familyRenderer("gpt-oss");
    await expect(renderer.render(chat([user("a"), calling("a", "b")], { tools }))).rejects.toThrow(
      /messages\[1\] holds several/,
    );
  });

  test.each<[Family, string, string]>([
    ["mistral-nemo", '[TOOL_CALLS][{"name": "clock", "arguments": {}, "id": "abcDEF123"}]</s>', '"abcDEF123"'],
    [
      "kimi-k2",
      "<|tool_call_begin|>functions.clock:7<|tool_call_argument_begin|>{}<|tool_call_end|><|im_end|>",
      "functions.clock:7",
    ],
  ])("%s: a result quotes the id that the model wrote", async (family, completion, quoted) => {
    const renderer = await familyRenderer(family);
    const { message } = await parse(renderer, completion);
    const conversation = chat([user("hi"), message, result(message.toolCalls![0]!.id, "noon")], { tools });
    const bridge = await bridged(renderer, conversation, 1, await renderer.tokenizer.encode(completion));
    expect(renderer.tokenizer.decode(bridge.tokens)).toContain(quoted);
  });

  test.each<[Family, Message, string, string]>([
    ["glm-4.5", assistant("a"), "a<|user|>", "\nb"],
    ["glm-4.5", assistant("a"), "a", "<|user|>\nb"],
    ["gpt-oss", assistant("a"), "a<|return|>", "<|start|>user"],
    ["gpt-oss", assistant("a"), "a", "<|end|><|start|>user"],
    ["gemma4", calling("x"), "<tool_call|>", "<|tool_response>response:weather"],
    [
      "deepseek-v3.1",
      calling("x"),
      "<｜tool▁call▁end｜>",
      "<｜tool▁calls▁end｜><｜end▁of▁sentence｜><｜tool▁output▁begin｜>",
    ],
    ["deepseek-v3", calling("x"), "<｜end▁of▁sentence｜>", "<｜tool▁outputs▁begin｜>"],
  ])("%s: a sampled turn is closed exactly once (%#)", async (family, turn, sampled, start) => {
    const renderer = await familyRenderer(family);
    const conversation = chat([user("hi"), turn, turn.toolCalls ? result("x", "b") : user("b")], { tools });
    const bridge = await bridged(renderer, conversation, 1, await renderer.tokenizer.encode(sampled));
    expect(renderer.tokenizer.decode(bridge.tokens).slice(0, start.length)).toBe(start);
  });

  test("glm-4.5: a turn handed to a tool is not continued by a user", async () => {
    const renderer = await familyRenderer("glm-4.5");
    const tokens = await renderer.tokenizer.encode("a<|observation|>");
    expect(await renderer.bridge(chat([user("hi"), assistant("a"), user("b")]), { index: 1, tokens })).toMatchObject({
      kind: "declined",
    });
  });

  test("an effort becomes each template's own variable", async () => {
    const [oss, deepSeek] = [await familyRenderer("gpt-oss"), await familyRenderer("deepseek-v3.1")];
    expect([oss.variablesForEffort("high"), oss.variablesForEffort("none")]).toEqual([
      { reasoning_effort: "high" },
      undefined,
    ]);
    const variables = deepSeek.variablesForEffort("low");
    expect(partsOf(deepSeek, await deepSeek.render(chat([user("a")], { variables }))).at(-1)).toMatch(/<think>$/);
  });
});

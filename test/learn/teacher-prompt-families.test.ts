import { describe, expect, test } from "vitest";
import { createGateway } from "../../src/gateway/gateway.ts";
import { hindsightBlock, promptsFor } from "../../src/learn/teacher-prompt.ts";
import type { Renderer } from "../../src/render/renderer.ts";
import { findCall } from "../../src/store/traces.ts";
import type { ChatRequest } from "../../src/trace/exchange.ts";
import type { Message } from "../../src/trace/message.ts";
import { FAMILIES, familyRenderer } from "../render/families.ts";
import { assistant, calling, chat, hasSharedTemplates, result, system, user, WEATHER } from "../render/support.ts";
import { scratchStore, scriptedModel } from "../support/gateway.ts";

const BLOCK = hindsightBlock("Be brief.");
const ANSWER = assistant("said-0");
const CALL = calling("a");
const OPENING = [system("said-1"), user("said-2")];
const RESULT = result("a", "said-3");
const tools = [WEATHER];

/** The model samples `ANSWER` and `CALL`. The agent supplies every other message. */
const CASES: [string, Message[], Partial<ChatRequest>?][] = [
  ["a lone question", [user("said-2")]],
  ["a first question", OPENING],
  ["a first question with tools", OPENING, { tools }],
  ["an empty question", [user("")]],
  ["an empty first question", [system("said-1"), user("")]],
  ["an empty later question", [...OPENING, ANSWER, user("")]],
  ["a later question", [...OPENING, ANSWER, user("said-4")]],
  ["a later question with tools", [...OPENING, ANSWER, user("said-4")], { tools }],
  ["a question after a supplied answer", [...OPENING, assistant("said-5"), user("said-4")], { tools }],
  ["two questions in a row", [...OPENING, ANSWER, user("said-4"), user("said-5")]],
  ["a reply cut off by length", [...OPENING, ANSWER, user("said-4")], { settings: { maxTokens: 3 } }],
  ["a forced call", OPENING, { tools, settings: { toolChoice: "required" } }],
  ["a tool result", [...OPENING, CALL, RESULT], { tools }],
  [
    "a forced call after a tool result",
    [...OPENING, calling("a"), RESULT],
    { tools, settings: { toolChoice: "required" } },
  ],
  ["a later tool result", [...OPENING, ANSWER, user("said-4"), CALL, RESULT], { tools }],
  ["the result of a supplied call", [...OPENING, calling("a"), RESULT], { tools }],
  ["a question after a tool result", [...OPENING, CALL, RESULT, user("said-4")], { tools }],
  ["a system message after a question", [...OPENING, system("said-4")]],
  ["a system message after a reply", [...OPENING, ANSWER, system("said-4")]],
  ["a sampled assistant message", [...OPENING, ANSWER]],
  ["a supplied assistant message", [...OPENING, assistant("said-5")]],
];

/** The ids that a model would sample to write `turn` as its template does. */
async function completionFor(renderer: Renderer, turn: Message) {
  const { tokens, ends } = await renderer.render(
    chat([user("hi"), turn, ...(turn === CALL ? [RESULT] : [])], { tools }),
  );
  const prompt = await renderer.render(chat([user("hi")], { tools }));
  const differs = prompt.tokens.findIndex((id, index) => id !== tokens[index]);
  return tokens.slice(differs < 0 ? prompt.tokens.length : differs, ends[1]);
}

async function play(renderer: Renderer, plan: Message[], request?: Partial<ChatRequest>) {
  const store = scratchStore();
  const sampled = plan.filter((message) => message === ANSWER || message === CALL);
  const script = await Promise.all([...sampled, ANSWER].map((turn) => completionFor(renderer, turn)));
  const model = await scriptedModel(script, { renderer });
  const rollout = createGateway({ store, model }).openRollout();
  const messages: Message[] = [];
  const ask = async () => (await rollout.chat({ ...request, messages: [...messages] })).message;
  for (const message of plan) {
    if (message === RESULT) messages.push({ ...RESULT, toolCallId: messages.at(-1)!.toolCalls![0]!.id });
    else messages.push(sampled.includes(message) ? await ask() : message);
  }
  await ask();
  const { trace, call } = findCall(store, rollout.trace.info.id);
  const { student, teacher, completion } = await promptsFor(renderer, trace, call, "Be brief.");
  expect([...student]).toEqual(model.seen.at(-1)!.prompt);
  const textOf = (tokens: Uint32Array) => renderer.tokenizer.decode(tokens);
  const generationPrompt = textOf(trace.nodes[call.node]!.tokens.slice(0, -completion.length));
  return { student: textOf(student), teacher: textOf(teacher), generationPrompt };
}

describe.skipIf(!hasSharedTemplates)("published templates (skipped without ../shared)", () => {
  test.each(FAMILIES)("%s: the teacher's prompt is the student's with the block put in", async (family) => {
    const renderer = await familyRenderer(family);
    const afterQuestion = renderer.tokenizer.decode((await renderer.render(chat([user("¶")]))).tokens).split("¶")[1]!;
    for (const [name, plan, request] of CASES) {
      const { student, teacher, generationPrompt } = await play(renderer, plan, request);
      const [before, after, ...more] = teacher.split(BLOCK) as [string, string];
      expect(more, name).toEqual([]);
      // Hermes writes no line break after a tool result, so the student's generation prompt lacks one.
      const [ending, usual] = [after, afterQuestion].map((text) => text.replaceAll("\n", "")) as [string, string];
      expect(request?.settings?.toolChoice ? ending.slice(0, usual.length) : ending, name).toBe(usual);
      expect(after.endsWith(generationPrompt), name).toBe(true);
      // Some templates trim a message.
      if ([`\n\n${BLOCK}`, BLOCK].some((added) => teacher.replace(added, "") === student)) continue;

      expect(plan.at(-1)!.role, name).not.toBe("user");
      const history = student.slice(0, student.length - generationPrompt.length);
      expect(before.slice(0, history.length), name).toBe(history);
      // Mistral's template writes the system prompt before each newest user message.
      expect(before.slice(history.length), name).not.toMatch(family === "mistral-nemo" ? /said-[^1]/ : /said|weather/);
    }
  });

  test.each(["gemma3", "mistral-nemo"] as const)(
    "%s: the block shares a lone system message's turn",
    async (family) => {
      const { student, teacher } = await play(await familyRenderer(family), [system("Rules.")]);
      expect(teacher).toBe(student.replace("Rules.", `Rules.\n\n${BLOCK}`));
    },
  );
});

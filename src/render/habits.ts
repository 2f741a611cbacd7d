// Templates declare nothing about themselves, so we learn each one's ways by rendering small conversations.
import type { Message, Role, Tool, ToolCall } from "../trace/message.ts";
import { BUILT_IN_FORMAT } from "./built-in-tools.ts";
import { grammarFor } from "./parse/completion-parser.ts";
import { type CallFormat, FORMATS, THOUGHT_TAGS, type ThoughtTags } from "./parse/formats.ts";
import { ReplyBuilder } from "./parse/reply-builder.ts";
import { type ChatTemplate, TemplateError } from "./template/chat-template.ts";
import { type InputShape, templateMessages, templateTool } from "./template-input.ts";

export interface Habits extends InputShape {
  /** Whether the template writes calls and results in a format that we can read back. */
  writesCalls: boolean;
  listsTools: boolean;
  parallelCalls: boolean;
  /** Whether the text of a turn that has calls is shown before them, however the conversation goes on. */
  showsCallText: boolean;
  /** What stands for no tools: none, as in transformers, unless the template cannot take that. */
  noTools: null | [];
  /** Whether a system message is shown as the first message, and anywhere else. */
  firstSystem: boolean;
  laterSystem: boolean;
  /** Whether a user may speak twice in a row, and straight after a tool. */
  repeatsUser: boolean;
  userAfterTool: boolean;
  thoughts: ThoughtTags | undefined;
  /** Whether the generation prompt opens a thought when no variable asks for one. */
  opensThought: boolean;
  /** What follows the text of a conversation's last message. */
  endings: Partial<Record<Role, string>>;
  /** What follows an answer that is not the last message. */
  afterAnswer: string;
}

export const PROBE_TOOL: Tool = {
  name: "probe_tool",
  description: "Probe-description",
  parameters: '{"type": "object", "properties": {"word": {"type": "string", "description": "A word"}}}',
};

export function probeCall(word: string): ToolCall {
  return { id: word.padEnd(9, "0"), name: PROBE_TOOL.name, arguments: `{"word": "${word}"}` };
}

const SYSTEM: Message = { role: "system", content: "Probe-system" };
const USER: Message = { role: "user", content: "Probe-user" };
const AGAIN: Message = { role: "user", content: "Probe-again" };
const ANSWER: Message = { role: "assistant", content: "Probe-answer" };
const CALL: Message = { role: "assistant", content: "", toolCalls: [probeCall("first")] };
const TWO_CALLS: Message = { ...CALL, toolCalls: [probeCall("first"), probeCall("second")] };
const TOLD_CALL: Message = { ...CALL, content: "Probe-telling" };
const RESULT: Message = { role: "tool", content: "Probe-result", toolCallId: probeCall("first").id };
const PLAIN: InputShape = { format: BUILT_IN_FORMAT, rawCalls: false, fullTools: false };

interface ProbeOptions {
  shape?: InputShape;
  tools?: Tool[] | null;
  prompt?: boolean;
}

/** The rendered text, or nothing if the template refuses. */
type Probe = (messages: Message[], options?: ProbeOptions) => string;

function after(text: string, message: Message): string {
  return text.split(message.content as string)[1] ?? "";
}

function shows(text: string, ...messages: Message[]): boolean {
  const places = messages.map(({ content }) => text.indexOf(content as string));
  return places.every((place, index) => place > (places[index - 1] ?? -1));
}

/** Whether `format` finds the probe's call in what follows the user's words. */
function readsBack(turn: string, format: CallFormat, eos: string): boolean {
  const start = turn.indexOf(format.start[0].trim().slice(0, 8));
  if (start < 0) return false;
  const reply = new ReplyBuilder([]);
  const grammar = grammarFor({ reply, mark: (spelling) => spelling, tools: [PROBE_TOOL] }, format);
  const call = turn.slice(start);
  const closed = format.kind === "tagged" && format.close !== undefined;
  grammar.read(closed ? call : call.replaceAll(eos, "").replace(/<\|\w+\|>\s*$/, ""));
  grammar.end(true);
  const [read] = reply.calls;
  return read?.name === PROBE_TOOL.name && JSON.parse(read.arguments).word === "first";
}

function callShape(probe: Probe, eos: string): InputShape | undefined {
  const tools = [PROBE_TOOL];
  for (const rawCalls of [false, true]) {
    const turn = after(probe([USER, CALL], { shape: { ...PLAIN, rawCalls }, tools }), USER);
    const format = Object.values<CallFormat>(FORMATS).find((candidate) => readsBack(turn, candidate, eos));
    if (!format) continue;
    const shape = { format, rawCalls, fullTools: probe([USER], { tools: [{ name: "bare" }] }) === "" };
    return shows(probe([USER, CALL, RESULT], { shape, tools }), RESULT) ? shape : undefined;
  }
  return undefined;
}

export function habitsOf(template: ChatTemplate, specialTokens: Record<string, string>): Habits {
  let noTools: null | [] = null;
  function probe(messages: Message[], { shape = PLAIN, tools, prompt = false }: ProbeOptions = {}): string {
    try {
      return template.render({
        ...specialTokens,
        messages: templateMessages(messages, shape),
        tools: tools?.map((tool) => templateTool(tool, false)) ?? noTools,
        add_generation_prompt: prompt,
      });
    } catch (error) {
      if (error instanceof TemplateError) return "";
      throw error;
    }
  }
  if (probe([USER]) === "") noTools = [];

  const shape = callShape(probe, specialTokens.eos_token ?? "");
  const withTools = { shape, tools: [PROBE_TOOL] };
  const thoughts = THOUGHT_TAGS.find(
    ({ open, close }) => template.source.includes(open) || template.source.includes(close),
  );
  return {
    ...(shape ?? PLAIN),
    writesCalls: shape !== undefined,
    listsTools: shape !== undefined && probe([USER], withTools).includes(PROBE_TOOL.name),
    parallelCalls: shape === undefined || after(probe([USER, TWO_CALLS], withTools), USER).includes("second"),
    showsCallText: shape === undefined || shows(probe([USER, TOLD_CALL, RESULT, ANSWER], withTools), TOLD_CALL, RESULT),
    noTools,
    firstSystem: shows(probe([SYSTEM, USER], { prompt: true }), SYSTEM),
    laterSystem: shows(probe([USER, ANSWER, SYSTEM, AGAIN]), ANSWER, SYSTEM),
    repeatsUser: shows(probe([USER, AGAIN]), USER, AGAIN),
    userAfterTool: shape === undefined || shows(probe([USER, CALL, RESULT, AGAIN], withTools), AGAIN),
    thoughts,
    opensThought: thoughts !== undefined && probe([USER], { prompt: true }).trimEnd().endsWith(thoughts.open),
    endings: {
      user: after(probe([USER]), USER),
      assistant: after(probe([USER, ANSWER]), ANSWER),
      tool: after(probe([USER, CALL, RESULT], withTools), RESULT)
        .split(RESULT.toolCallId!)
        .at(-1),
    },
    afterAnswer: after(probe([USER, ANSWER, AGAIN]), ANSWER),
  };
}

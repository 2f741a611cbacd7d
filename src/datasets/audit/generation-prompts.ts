// What may stand before a reply, learnt by rendering small conversations.
import { PROBE_TOOL, probeCall } from "../../render/habits.ts";
import type { Conversation, Renderer } from "../../render/renderer.ts";
import { CallError } from "../../trace/errors.ts";
import type { Message } from "../../trace/message.ts";
import type { RenderingModel } from "../training-data/example.ts";

export interface GenerationPrompts {
  /** Matches text that ends with one of the template's generation prompts. */
  ending: RegExp;
  /** What the template writes before an answer, where it writes no generation prompt to lead there. */
  missing: string | undefined;
}

const QUESTION: Message = { role: "user", content: "Probe-question" };
const ANSWER = "Probe-answer";
const CALL = probeCall("word");
const HISTORIES: Message[][] = [
  [QUESTION],
  [
    QUESTION,
    { role: "assistant", content: "", toolCalls: [CALL] },
    { role: "tool", content: "…", toolCallId: CALL.id },
  ],
];
const OPENINGS: Partial<Conversation>[] = [
  {},
  { constrained: true },
  { toolChoice: "required" },
  { toolChoice: "required", tools: [PROBE_TOOL, { ...PROBE_TOOL, name: "other" }] },
];

const known = new WeakMap<Renderer, Promise<GenerationPrompts>>();

export function generationPromptsOf(model: RenderingModel): Promise<GenerationPrompts> {
  if (!known.has(model.renderer)) known.set(model.renderer, probe(model));
  return known.get(model.renderer)!;
}

async function probe({ renderer, variables: own }: RenderingModel): Promise<GenerationPrompts> {
  const endings = new Set<string>();
  for (const effort of [{}, renderer.variablesForEffort("none"), renderer.variablesForEffort("high")]) {
    const usual = { tools: [PROBE_TOOL], variables: { ...own, ...effort }, now: 0 };
    for (const messages of HISTORIES) {
      for (const opening of OPENINGS) endings.add(await endingOf(renderer, { ...usual, messages, ...opening }));
    }
  }
  endings.delete("");
  const patterns = [...endings].map((text) =>
    text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(PROBE_TOOL.name, "[\\w.-]+"),
  );
  return { ending: new RegExp(`(?:${patterns.join("|")})$`), missing: await missingPrompt(renderer, own) };
}

/** Where a template goes straight on to the reply, the token that closed the last message stands in. */
async function endingOf(renderer: Renderer, conversation: Conversation): Promise<string> {
  try {
    const { tokens, ends } = await renderer.render(conversation);
    const { tokenizer } = renderer;
    return tokenizer.decode(tokens.subarray(ends.at(-1))).trimStart() || tokenizer.decode(tokens.subarray(-1));
  } catch (error) {
    if (error instanceof CallError) return "";
    throw error;
  }
}

async function missingPrompt(renderer: Renderer, variables: Conversation["variables"]): Promise<string | undefined> {
  const asked = { messages: [QUESTION], tools: [], variables, now: 0 };
  const { tokens, ends } = await renderer.render(asked);
  const prompt = tokens.subarray(ends.at(-1));
  if (renderer.tokenizer.decode(prompt).trim() !== "") return undefined;
  const answered = { ...asked, messages: [QUESTION, { role: "assistant", content: ANSWER } as const] };
  const [header = ""] = renderer.tokenizer.decode(await renderer.completion(answered, 1, prompt)).split(ANSWER);
  return header.trim() === "" ? undefined : header;
}

import { existsSync, readFileSync } from "node:fs";
import { loadRenderer } from "../../src/render/load-renderer.ts";
import type { Conversation, Renderer } from "../../src/render/renderer.ts";
import type { ReplyDelta } from "../../src/trace/exchange.ts";
import type { Message, Tool } from "../../src/trace/message.ts";
import { scratchFolder } from "../support/scratch.ts";
import { writeTinyTokenizer } from "../support/tiny-tokenizer.ts";

const sharedTemplates = new URL("../../../shared/data/templates/", import.meta.url);
export const hasSharedTemplates = existsSync(sharedTemplates);
export const readShared = (name: string) => readFileSync(new URL(name, sharedTemplates), "utf8");

export const WEATHER: Tool = {
  name: "weather",
  description: "The forecast",
  parameters: JSON.stringify({
    type: "object",
    properties: {
      city: { type: "string", description: "Where" },
      days: { type: "integer", description: "How long" },
    },
  }),
};
export const CLOCK: Tool = { name: "clock" };

export const system = (content: string): Message => ({ role: "system", content });
export const user = (content: string): Message => ({ role: "user", content });
export const assistant = (content: string, more = {}): Message => ({ role: "assistant", content, ...more });
export const result = (id: string, content: string): Message => ({ role: "tool", toolCallId: id, content });
export const call = (id: string, json = '{"city": "Oslo"}') => ({ id, name: "weather", arguments: json });
export const calling = (...ids: string[]) => assistant("", { toolCalls: ids.map((id) => call(id)) });

export function chat(messages: Message[], more: Partial<Conversation> = {}): Conversation {
  return { messages, tools: [], variables: {}, now: 0, ...more };
}

export function tinyRenderer(options?: Parameters<typeof writeTinyTokenizer>[1]) {
  const folder = scratchFolder();
  writeTinyTokenizer(folder, options);
  return loadRenderer(folder);
}

/** The text of each message's tokens, and then of the generation prompt. */
export function partsOf(renderer: Renderer, { tokens, ends }: { tokens: Uint32Array; ends: number[] }) {
  return [0, ...ends].map((start, index) => renderer.tokenizer.decode(tokens.slice(start, ends[index])));
}

export async function bridged(renderer: Renderer, conversation: Conversation, index: number, kept: Iterable<number>) {
  const bridge = await renderer.bridge(conversation, { index, tokens: Uint32Array.from(kept) });
  if (bridge.kind === "declined") throw new Error(bridge.reason);
  return bridge;
}

/** Parses a completion, given as ids or as text in which a control token's spelling is that token. */
export async function parse(
  renderer: Renderer,
  completion: string | Iterable<number>,
  { conversation = chat([user("hi")], { tools: [WEATHER, CLOCK] }), stop = [] as string[] } = {},
) {
  const { tokens, ends } = await renderer.render(conversation);
  const parser = renderer.parser(conversation, tokens.slice(ends.at(-1)), stop);
  const streamed: ReplyDelta[] = [];
  for (const id of typeof completion === "string" ? await renderer.tokenizer.encode(completion) : completion) {
    if (parser.stopString === undefined) streamed.push(...parser.push(id));
  }
  const parsed = parser.finish();
  const calls = (parsed.message.toolCalls ?? []).map(({ name, arguments: json }) => [name, json]);
  return { ...parsed, streamed, calls, stopString: parser.stopString };
}

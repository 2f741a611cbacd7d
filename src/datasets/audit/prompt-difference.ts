// Names the cause of the first difference between a prompt's ids and those that it should have.
import type { TextCodec } from "../../render/renderer.ts";
import type { Message, Tool } from "../../trace/message.ts";
import { atDifference, type FaultKind, type Finding } from "./fault.ts";
import { unshownTool } from "./tool-checks.ts";

export interface WantedPrompt {
  tokens: Uint32Array;
  /** Whose ids these are, such as `the rollout`. */
  source: string;
  tools: readonly Tool[];
  /** Where the opening system messages end, and where the generation prompt begins. */
  systemEnd: number;
  opening: number;
}

export function systemCount(messages: readonly Message[]): number {
  const other = messages.findIndex(({ role }) => role !== "system");
  return other < 0 ? messages.length : other;
}

export function promptFinding(codec: TextCodec, found: Uint32Array, wanted: WantedPrompt): Finding | undefined {
  const location = atDifference(codec, found, wanted.tokens);
  if (!location) return undefined;
  const finding = (kind: FaultKind, message: string): Finding => ({ kind, message, ...location });
  const { source, tools } = wanted;
  const token = location.token!;
  const [text, wantedText] = [codec.decode(found), codec.decode(wanted.tokens)];
  if (text === wantedText) return finding("retokenised", `The text is that of ${source}, but its ids are not.`);
  if (token <= 1 && codec.decode(found.subarray(1)) === wantedText) {
    return finding("double_bos", `It begins with a token more than ${source}.`);
  }
  if (token >= wanted.opening) return finding("generation_prompt", `The generation prompt is not that of ${source}.`);
  const missing = !unshownTool(tools, wantedText) && unshownTool(tools, text);
  if (missing) return finding("tools", `It lacks ${missing}, which ${source} has.`);
  if (token < wanted.systemEnd) return finding("system_prompt", `The system prompt is not that of ${source}.`);
  return finding("prompt", `The prompt is not that of ${source}.`);
}

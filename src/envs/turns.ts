// The messages and gold turns that an environment's code writes. They are checked before they reach a model or the
// store, where a malformed one would be blamed on the provider, or kept.
import { z } from "zod";
import type { Message } from "../trace/message.ts";
import { issuesOf } from "./checks.ts";
import type { GoldTurn } from "./env.ts";
import type { Prompt } from "./episode.ts";

const conversation = z
  .array(
    z.strictObject({
      role: z.enum(["system", "user", "assistant", "tool"]),
      content: z.union([z.string(), z.array(z.looseObject({ type: z.enum(["text", "image", "other"]) }))], {
        error: "must be text, or a list of parts",
      }),
      reasoning: z.string().optional(),
      toolCalls: z.array(z.object({ id: z.string(), name: z.string(), arguments: z.string() })).optional(),
      toolCallId: z.string().optional(),
      name: z.string().optional(),
      providerState: z.array(z.unknown()).optional(),
    } satisfies Record<keyof Message, z.ZodType>),
  )
  .min(1);

export function messagesOf(prompt: Prompt): Message[] {
  if (typeof prompt === "string") return [{ role: "user", content: prompt }];
  const { error } = conversation.safeParse(prompt);
  if (error) throw new Error(`A prompt must be text or a list of { role, content }. ${issuesOf(error)}.`);
  return [...prompt];
}

export function goldMessage(turn: GoldTurn, number: number): Message {
  if (typeof turn === "string") return { role: "assistant", content: turn };
  if (typeof turn?.tool !== "string") {
    throw new Error(`A gold turn must be text or { tool, args }, not ${JSON.stringify(turn)}.`);
  }
  // Nine letters and digits, which is all that Mistral's templates take.
  const id = `gold${String(number).padStart(5, "0")}`;
  const call = { id, name: turn.tool, arguments: JSON.stringify(turn.args ?? {}) };
  return { role: "assistant", content: turn.text ?? "", toolCalls: [call] };
}

// How far a replayed turn agrees with the recorded one, from 0 to 1.
import type { Renderer } from "../../render/renderer.ts";
import { messageKey } from "../../trace/identity.ts";
import { type Message, textOf } from "../../trace/message.ts";

/**
 * Where either calls a tool, all or nothing: the same tools with the same arguments, in any order. Otherwise the
 * F-measure of the longest common subsequence of their tokens (ROUGE-L). Reasoning plays no part.
 */
export async function agreement(renderer: Renderer, recorded: Message, replayed: Message): Promise<number> {
  if (recorded.toolCalls?.length || replayed.toolCalls?.length)
    return Number(callsKey(recorded) === callsKey(replayed));
  const tokensIn = (message: Message): Promise<Uint32Array> => renderer.encodeText(textOf(message).trim());
  const [one, other] = await Promise.all([tokensIn(recorded), tokensIn(replayed)]);
  const lengths = one.length + other.length;
  return lengths === 0 ? 1 : (2 * longestCommon(one, other)) / lengths;
}

/** Ids, spacing and the order of keys play no part. */
function callsKey({ toolCalls = [] }: Message): string {
  const keys = toolCalls.map((call) =>
    messageKey({ role: "assistant", content: "", toolCalls: [{ ...call, id: "" }] }),
  );
  return keys.sort().join("");
}

function longestCommon(one: Uint32Array, other: Uint32Array): number {
  let [above, row] = [new Uint32Array(other.length + 1), new Uint32Array(other.length + 1)];
  for (const token of one) {
    for (let at = 0; at < other.length; at++) {
      row[at + 1] = token === other[at] ? above[at]! + 1 : Math.max(above[at + 1]!, row[at]!);
    }
    [above, row] = [row, above];
  }
  return above[other.length]!;
}

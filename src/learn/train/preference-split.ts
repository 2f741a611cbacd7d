// Which pairs must stay on one side of a split.
import { createHash } from "node:crypto";
import { branchesOf } from "../../datasets/training-data/branches.ts";
import type { Example } from "../../datasets/training-data/example.ts";
import { messageKey } from "../../trace/identity.ts";
import type { Message } from "../../trace/message.ts";

/** Hashes, so that a large file's prompts need not be held as text. */
export interface Kinship {
  /** The pair's prompt, whatever its system message, and its question if it has one. */
  own: string[];
  /** The prompts of the conversation's earlier turns. */
  earlier: string[];
}

/** Of a pair, the chosen side's; of a trace, the first branch's. */
export function messagesIn(example: Exclude<Example, { kind: "tokens" }>): readonly Message[] {
  if (example.kind === "chat") return example.messages;
  if (example.kind === "preference") return [...example.prompt, ...example.chosen];
  const [first] = branchesOf(example.trace);
  return first?.conversation.messages ?? [];
}

export function kinshipOf(prompt: readonly Message[], question: string | undefined): Kinship {
  const running = createHash("sha256");
  const prefixes = prompt
    .filter(({ role }) => role !== "system")
    .map((message) => running.update(messageKey(message)).copy().digest("base64"));
  const whole = prefixes.pop() ?? running.update(prompt.map(messageKey).join("")).digest("base64");
  return { own: question ? [whole, `question ${question}`] : [whole], earlier: prefixes };
}

/**
 * A cluster for each pair, whatever their order. Pairs share one if they have a prompt or a question in common, or if
 * one's prompt continues the other's, directly or through further pairs.
 */
export function clustersOf(kinships: readonly Kinship[]): string[] {
  const parents = new Map(kinships.flatMap(({ own }) => own.map((key) => [key, key])));
  function rootOf(key: string): string {
    let at = key;
    while (parents.get(at) !== at) {
      const grandparent = parents.get(parents.get(at)!)!;
      parents.set(at, grandparent);
      at = grandparent;
    }
    return at;
  }
  for (const { own, earlier } of kinships) {
    const [first, ...others] = [...own, ...earlier.filter((key) => parents.has(key))].map(rootOf).sort();
    for (const root of others) parents.set(root, first!);
  }
  return kinships.map(({ own }) => rootOf(own[0]!));
}

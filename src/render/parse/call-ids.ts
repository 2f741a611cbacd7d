import { createHash, randomUUID } from "node:crypto";
import type { ToolCall } from "../../trace/message.ts";

/** A unique id. It carries the model's own label for the call, so that the result can quote that label back. */
export function newCallId(label: string | undefined): string {
  const random = randomUUID().replaceAll("-", "").slice(-20);
  return label !== undefined && /^[a-z\d]{1,9}$/i.test(label) ? `call_${random}_${label}` : `call_${random}`;
}

function labelIn(id: string): string | undefined {
  return /^call_[\da-f]{20}_([a-zA-Z\d]+)$/.exec(id)?.[1];
}

/** Mistral's templates refuse any id but nine letters and digits. */
export function nineCharacterId({ id }: ToolCall): string {
  const label = labelIn(id) ?? id;
  return /^[a-z\d]{9}$/i.test(label) ? label : createHash("sha256").update(id).digest("hex").slice(0, 9);
}

export function kimiId({ id, name }: ToolCall, position: number): string {
  return /^functions\..+:\d+$/.test(id) ? id : `functions.${name}:${labelIn(id) ?? position}`;
}

// Finding a reply by what it said, for clients that keep no ids.
import { createHash } from "node:crypto";
import type { Call } from "../trace/trace.ts";
import type { Store } from "./store.ts";

/** Of the replies that say the same, only the newest are looked at, so that "OK." takes no longer as the store grows. */
const MOST_ALIKE = 1000;

/** The text without its thinking, and with each run of white space as one space. */
export function visibleText(text: string): string {
  const spoken = text.replace(/<think>.*?(<\/think>|$)/gs, "");
  const close = spoken.indexOf("</think>");
  return (close < 0 ? spoken : spoken.slice(close + "</think>".length)).replace(/\s+/g, " ").trim();
}

export function digestOfReply(text: string): Uint8Array {
  return createHash("sha256").update(visibleText(text)).digest().subarray(0, 16);
}

/** The replies with this visible text, newest first. Those of evals and training runs are not among them. */
export function repliesSaying(store: Store, text: string): { trace: string; call: Call & { node: number } }[] {
  const rows: { id: string; data: string }[] = store
    .sql(
      "SELECT traces.id, data FROM calls JOIN traces ON seq = trace WHERE said = ? ORDER BY calls.rowid DESC LIMIT ?",
    )
    .all(digestOfReply(text), MOST_ALIKE);
  return rows.map(({ id, data }) => ({ trace: id, call: JSON.parse(data) }));
}

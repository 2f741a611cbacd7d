// Keeps `message_text` up with the stored messages, a few milliseconds at a time and only while the server is idle.
import { performance } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { rowToMessage, WHOLE_NODES } from "../../store/node-rows.ts";
import type { Store } from "../../store/store.ts";
import { MESSAGES_PER_TRACE } from "../../store/tables/search.ts";
import { type Message, textOf } from "../../trace/message.ts";

const SLICE = { messages: 200, characters: 200_000 };
const PAUSE_MS = { behind: 15, resting: 1000 };
/** The share of its time that the event loop may spend on other work, and still count as idle. */
const IDLE_BELOW = 0.2;

/** Scripts without spaces. SQLite would take a whole sentence in them for one word. */
const UNSPACED = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Thai}]/gu;
const WORD_BREAK = "\u200b";

export function withWordBreaks(text: string): string {
  return text.replace(UNSPACED, `${WORD_BREAK}$&${WORD_BREAK}`);
}

/** What a reader would see of a message. */
export function wordsOf(message: Message): string {
  const calls = message.toolCalls?.map((call) => `${call.name} ${call.arguments}`) ?? [];
  return [textOf(message), ...calls, message.reasoning].filter(Boolean).join("\n");
}

/** An upper bound on the messages that a search cannot find yet. */
export function countUnindexed(store: Store): number {
  return store.sql("SELECT coalesce((SELECT max(rowid) FROM nodes), 0) - last AS count FROM indexed_nodes").get().count;
}

/** Indexes the oldest messages that are waiting. False if there were none. */
export async function indexSlice(store: Store): Promise<boolean> {
  if (countUnindexed(store) === 0) return false;
  await store.commit(() => {
    const waiting = store.sql(
      `SELECT nodes.rowid, trace * ${MESSAGES_PER_TRACE} + position AS key, data, text FROM ${WHOLE_NODES}
       WHERE nodes.rowid > (SELECT last FROM indexed_nodes) ORDER BY nodes.rowid LIMIT ${SLICE.messages}`,
    );
    const rows: { rowid: number; key: number; text: string }[] = [];
    let characters = 0;
    for (const row of waiting.iterate()) {
      const text = wordsOf(rowToMessage(row)).slice(0, SLICE.characters);
      rows.push({ rowid: row.rowid, key: row.key, text });
      characters += text.length;
      if (characters >= SLICE.characters) break;
    }
    // Another process may have got there first.
    if (rows.length === 0) return;
    store.sql("UPDATE indexed_nodes SET last = ?").run(rows.at(-1)!.rowid);
    // FTS5 writes a new segment whenever a key is below the one before.
    for (const { key, text } of rows.sort((a, b) => a.key - b.key)) {
      store.sql("REPLACE INTO message_text (rowid, text) VALUES (?, ?)").run(key, withWordBreaks(text));
    }
  });
  return true;
}

/** Resolves once `signal` has stopped it. */
export async function indexWhileIdle(store: Store, signal: AbortSignal): Promise<void> {
  for (let behind = false; ; ) {
    const before = performance.eventLoopUtilization();
    await sleep(behind ? PAUSE_MS.behind : PAUSE_MS.resting, undefined, { ref: false, signal }).catch(() => {});
    if (signal.aborted) return;
    const idle = performance.eventLoopUtilization(before).utilization < IDLE_BELOW;
    // A failure, such as a full disk, is tried again later. A search indexes a slice too, and reports it.
    behind = idle && (await indexSlice(store).catch(() => false));
  }
}

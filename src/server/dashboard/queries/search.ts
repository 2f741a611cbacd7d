// Finds traces by the words of a message, or by an id.
import { rowToMessage, WHOLE_NODES } from "../../../store/node-rows.ts";
import type { Store } from "../../../store/store.ts";
import { MESSAGES_PER_TRACE } from "../../../store/tables/search.ts";
import { withWordBreaks, wordsOf } from "../text-index.ts";
import { excerpt } from "./excerpt.ts";

/** Shorter prefixes fit so many words that they would be slow, and tell little. */
const SHORTEST_PREFIX = 3;
const CHARACTERS_BEFORE_MATCH = 30;

export interface Match {
  node: number;
  before: string;
  /** Empty where the message spells it with other accents or punctuation. */
  found: string;
  after: string;
}

export interface Hit {
  seq: number;
  /** The matching message's row in the index. */
  key?: number;
}

/** Words, and phrases in double quotes. */
function termsOf(query: string): string[] {
  const terms = [...query.matchAll(/"([^"]*)"|[^\s"]+/g)].map(([word, phrase]) => phrase ?? word);
  return terms.map((term) => term.replaceAll("\0", " ")).filter((term) => /[\p{L}\p{N}]/u.test(term));
}

/** Each trace once, newest first, from below `before`. */
export function* hitsOf(store: Store, query: string, before: number): Generator<Hit> {
  const named: Hit[] = store
    .sql(
      `SELECT seq FROM (SELECT seq FROM traces WHERE id = ?1 UNION SELECT trace FROM calls WHERE id = ?1)
       WHERE seq < ?2 ORDER BY seq DESC`,
    )
    .all(query, before);
  yield* named;
  const terms = termsOf(query);
  if (terms.length === 0) return;
  // Quoted, so that nothing a user types is FTS5's syntax. The last word may still be being typed.
  const isOpen = !query.endsWith('"') && terms.at(-1)!.length >= SHORTEST_PREFIX;
  const pattern = terms.map((term) => `"${withWordBreaks(term)}"`).join(" ") + (isOpen ? "*" : "");
  const matches = store.sql(
    "SELECT rowid FROM message_text WHERE text MATCH ? AND rowid < CAST(? AS INTEGER) ORDER BY rowid DESC",
  );
  let last: number | undefined;
  for (const { rowid: key } of matches.iterate(pattern, before * MESSAGES_PER_TRACE)) {
    const seq = Math.floor(key / MESSAGES_PER_TRACE);
    if (seq !== last && !named.some((hit) => hit.seq === seq)) yield { seq, key };
    last = seq;
  }
}

export function matchAt(store: Store, key: number, query: string): Match {
  const [trace, node] = [Math.floor(key / MESSAGES_PER_TRACE), key % MESSAGES_PER_TRACE];
  const row = store.sql(`SELECT data, text FROM ${WHOLE_NODES} WHERE trace = ? AND position = ?`).get(trace, node);
  const text = row ? wordsOf(rowToMessage(row)) : "";
  const terms = termsOf(query);
  const pattern = [terms.join(" "), ...terms].map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  const { index = 0, 0: found = "" } = new RegExp(pattern, "i").exec(text) ?? {};
  const start = Math.max(0, index - CHARACTERS_BEFORE_MATCH);
  return {
    node,
    before: (start > 0 ? "…" : "") + excerpt(text.slice(start, index)),
    found,
    after: excerpt(text.slice(index + found.length)),
  };
}

// The text and tokens of long messages: compressed, and stored once however many traces hold them. The rollouts of a
// group share their prompt and many tool results, and an agent's traces all share its system prompt.
import { createHash } from "node:crypto";
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import type { JsonText } from "../trace/json.ts";
import type { Store } from "./store.ts";

/** A reply waits for this, so longer text gets brotli's fastest level, which takes a seventh of the time. */
const MOST_BYTES_PACKED_WELL = 16_384;

/** The id of the body with this text and these tokens, which is added if it is new. */
export function saveBody(store: Store, json: JsonText, tokens: Uint8Array | null): number {
  const text = Buffer.from(json);
  const hash = createHash("sha256").update(text);
  const digest = (tokens ? hash.update(tokens) : hash).digest().subarray(0, 16);
  const known = store.sql("SELECT id FROM bodies WHERE digest = ?").get(digest);
  if (known) return known.id;
  const insert = store.sql("INSERT INTO bodies (digest, text, tokens) VALUES (?, ?, ?)");
  return Number(insert.run(digest, pack(text), tokens).lastInsertRowid);
}

function pack(text: Buffer): Buffer {
  const quality = text.length > MOST_BYTES_PACKED_WELL ? 0 : 5;
  return brotliCompressSync(text, { params: { [constants.BROTLI_PARAM_QUALITY]: quality } });
}

export function unpack(packed: Uint8Array): JsonText {
  return brotliDecompressSync(packed).toString();
}

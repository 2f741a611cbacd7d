// Encoding a word at a time. The library spends most of its time finding where words end, and most words recur.
import { isControl, type PreTokenizer, type TokenizerFile } from "./tokenizer-file.ts";

/**
 * A word ends where an ASCII letter or digit is followed by any other ASCII character but an apostrophe. So
 * `a.b(it's)` is `a`, `.b`, `(it's` and `)`.
 */
const WORD = /[\s\S]*?[A-Za-z\d](?=[^A-Za-z\d'\x80-\uffff])|[\s\S]+/g;
const MOST_WORDS = 100_000;
const LONGEST_KEPT = 40;

/** Qwen's, Llama 3's and gpt-oss's. Like GPT-2's, each ends a piece wherever a word ends, and looks no further. */
const SPLIT_PATTERNS = new Set([
  String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
  String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
  String.raw`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
]);

function splitsAtWords({ type, pattern, behavior, invert, use_regex }: PreTokenizer): boolean {
  if (type === "ByteLevel") return use_regex === true;
  return type === "Split" && behavior === "Isolated" && !invert && SPLIT_PATTERNS.has(pattern?.Regex ?? "");
}

function isNeutral({ type }: PreTokenizer): boolean {
  return type === "Digits" || type === "ByteLevel";
}

/** Whether the ids of any text are known to be those of its words, each encoded alone. */
export function encodesByWord({ normalizer, pre_tokenizer, added_tokens, model }: TokenizerFile): boolean {
  const steps = pre_tokenizer?.pretokenizers ?? (pre_tokenizer ? [pre_tokenizer] : []);
  return (
    (normalizer?.type ?? "NFC") === "NFC" &&
    !model.dropout &&
    added_tokens.every(isControl) &&
    steps.some(splitsAtWords) &&
    steps.every((step) => !step.add_prefix_space && (splitsAtWords(step) || isNeutral(step)))
  );
}

export class WordCache {
  /** Emptied when it is full, since keeping words in order of use would cost more than finding them. */
  #known = new Map<string, number[]>();
  readonly #encodeEach: (words: string[]) => Promise<Uint32Array[]>;

  constructor(encodeEach: (words: string[]) => Promise<Uint32Array[]>) {
    this.#encodeEach = encodeEach;
  }

  async encode(texts: readonly string[]): Promise<Uint32Array[]> {
    // The ids of a new word are filled in below.
    const fresh = new Map<string, number[]>();
    const idsOf = (word: string): number[] =>
      this.#known.get(word) ?? fresh.get(word) ?? fresh.set(word, []).get(word)!;
    const idsByText = texts.map((text) => text.match(WORD)?.map(idsOf) ?? []);
    if (fresh.size > 0) await this.#learn(fresh);
    return idsByText.map(joined);
  }

  async #learn(fresh: Map<string, number[]>): Promise<void> {
    const encoded = (await this.#encodeEach([...fresh.keys()])).values();
    for (const [word, ids] of fresh) {
      for (const id of encoded.next().value!) ids.push(id);
      if (this.#known.size >= MOST_WORDS) this.#known = new Map();
      // A slice of a string keeps the whole string alive, and a grown array has room to spare.
      if (word.length <= LONGEST_KEPT) this.#known.set([...word].join(""), ids.slice());
    }
  }
}

function joined(words: number[][]): Uint32Array {
  const tokens = new Uint32Array(words.reduce((length, ids) => length + ids.length, 0));
  let length = 0;
  for (const ids of words) for (const id of ids) tokens[length++] = id;
  return tokens;
}

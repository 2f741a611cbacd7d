import { randomUUID } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { Tokenizer } from "tokenizers";
import { charactersIn } from "../../trace/json.ts";
import { isControl, type TokenizerFile } from "./tokenizer-file.ts";
import { encodesByWord, WordCache } from "./word-cache.ts";

const CACHE_BYTES = 32 * 2 ** 20;
const ENTRY_BYTES = 200;
/** Longer text gets a thread of its own, so that it holds up nobody else's. */
const MOST_BATCHED_CHARACTERS = 4000;
/** Words are looked up on the main thread, which more text than this would hold up for too long. */
const MOST_CHARACTERS_BY_WORD = 400_000;

/** A stretch of text between control tokens. */
export interface Stretch {
  text: string;
  /** Some tokenizers put a space before the very first word only. */
  opensPrompt: boolean;
}

/** The texts that arrive in one turn of the event loop, and their ids to come. */
interface Batch {
  texts: string[];
  encoded: Promise<Uint32Array[]>;
}

/** The model without its control tokens, which a few vocabularies could otherwise reach by ordinary merges. */
function withoutControls({ model, added_tokens }: TokenizerFile, secret: string): TokenizerFile["model"] {
  const hidden = new Set(added_tokens.filter(isControl).map((token) => token.content));
  if (Array.isArray(model.vocab)) {
    return {
      ...model,
      vocab: model.vocab.map(([piece, score]) => [hidden.has(piece) ? secret + piece : piece, score]),
    };
  }
  const inVocabulary = [...hidden].filter((piece) => Object.hasOwn(model.vocab, piece));
  if (inVocabulary.length === 0) return model;
  const vocab = { ...model.vocab };
  for (const piece of inVocabulary) {
    vocab[secret + piece] = vocab[piece]!;
    delete vocab[piece];
  }
  const merges = model.merges?.filter((merge) => {
    const [left, right] = typeof merge === "string" ? merge.split(" ") : merge;
    return !hidden.has(left!) && !hidden.has(right!) && !hidden.has(left! + right!);
  });
  const unknown = model.unk_token;
  return { ...model, vocab, merges, unk_token: unknown && hidden.has(unknown) ? secret + unknown : unknown };
}

/** Encodes ordinary text. It knows no control token, so no text can make it produce one. */
export class OrdinaryEncoder {
  /** Stands where a control token would, so that one native call encodes many stretches, each as if alone. */
  readonly #separator = `<${randomUUID().slice(-12)}>`;
  readonly #separatorId: number;
  readonly #native: Tokenizer;
  /** The library renumbers the added words once the control tokens are gone. */
  readonly #realIds = new Map<number, number>();
  readonly #cache = new LRUCache<string, Uint32Array>({
    maxSize: CACHE_BYTES,
    sizeCalculation: (ids, text) => ENTRY_BYTES + ids.byteLength + 2 * text.length,
  });
  readonly #words: WordCache | undefined;
  #batch: Batch | undefined;

  constructor(file: TokenizerFile) {
    const words = file.added_tokens.filter((token) => !isControl(token));
    const flags = { special: true, single_word: false, lstrip: false, rstrip: false, normalized: false };
    this.#native = Tokenizer.fromString(
      JSON.stringify({
        ...file,
        added_tokens: [...words, { id: 0, content: this.#separator, ...flags }],
        model: withoutControls(file, this.#separator),
        truncation: null,
        padding: null,
        post_processor: null,
      }),
    );
    this.#words = encodesByWord(file) ? new WordCache((texts) => this.#encodeInner(texts)) : undefined;
    this.#separatorId = this.#native.tokenToId(this.#separator)!;
    for (const word of words) {
      const id = this.#native.tokenToId(word.content)!;
      if (id !== word.id) this.#realIds.set(id, word.id);
    }
  }

  /** The vocabulary's spelling of an id that is no added token. */
  piece(id: number): string | undefined {
    return id === this.#separatorId ? undefined : (this.#native.idToToken(id) ?? undefined);
  }

  /** The ids of each stretch. The arrays are shared with the cache: do not change them. */
  async encode(stretches: readonly Stretch[]): Promise<Uint32Array[]> {
    const keys = stretches.map(({ text, opensPrompt }) => (opensPrompt ? text + this.#separator : text));
    const cached = keys.map((key) => this.#cache.get(key));
    const missing = [...new Set(keys.filter((_, index) => !cached[index]))];
    if (missing.length === 0) return cached as Uint32Array[];

    const opening = stretches[0]!.opensPrompt && !cached[0];
    const encoded = await this.#encodeMissing(opening ? missing.with(0, stretches[0]!.text) : missing, opening);
    const fresh = new Map(missing.map((key, index) => [key, encoded[index]!]));
    // A slice of a string keeps the whole string alive, so the cache gets a copy.
    for (const [key, ids] of fresh) this.#cache.set(Buffer.from(key, "utf16le").toString("utf16le"), ids);
    return keys.map((key, index) => cached[index] ?? fresh.get(key)!);
  }

  #encodeMissing(texts: string[], firstOpensPrompt: boolean): Promise<Uint32Array[]> {
    if (this.#words && charactersIn(texts) <= MOST_CHARACTERS_BY_WORD) return this.#words.encode(texts);
    return firstOpensPrompt ? this.#encodeEach(texts) : this.#encodeInner(texts);
  }

  /** Texts that open no prompt. Short ones share a native call, since waking a thread costs more than they do. */
  async #encodeInner(texts: string[]): Promise<Uint32Array[]> {
    if (charactersIn(texts) > MOST_BATCHED_CHARACTERS) return (await this.#encodeEach(["", ...texts])).slice(1);
    this.#batch ??= this.#startBatch();
    const end = this.#batch.texts.push(...texts);
    return (await this.#batch.encoded).slice(end - texts.length, end);
  }

  #startBatch(): Batch {
    const texts = [""];
    const encoded = setImmediate().then(() => {
      this.#batch = undefined;
      return this.#encodeEach(texts);
    });
    return { texts, encoded };
  }

  async #encodeEach(texts: string[]): Promise<Uint32Array[]> {
    const joined = texts.join(this.#separator).toWellFormed();
    const ids = (await this.#native.encode(joined, null, { addSpecialTokens: false })).getIds();
    let start = 0;
    return texts.map(() => {
      const end = ids.indexOf(this.#separatorId, start);
      const own = new Uint32Array(ids.slice(start, end < 0 ? undefined : end));
      start = end + 1;
      return this.#realIds.size === 0 ? own : own.map((id) => this.#realIds.get(id) ?? id);
    });
  }
}

import fc from "fast-check";
import { Tokenizer as Library } from "tokenizers";
import { describe, expect, test } from "vitest";
import { BYTE_CHARACTERS } from "../../src/render/tokenizer/byte-level.ts";
import { Tokenizer } from "../../src/render/tokenizer/tokenizer.ts";

const BYTES = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`);
const PIECES = ["<unk>", "<s>", ...BYTES, ..."▁ab<s>", "▁a", "ab", "<s", "▁▁"];
const vocabOf = (pieces: string[]) => Object.fromEntries(pieces.map((piece, id) => [piece, id]));
const MERGES = ["▁ a", "a b", "< s", "<s >", "▁ ▁"];
const BPE = { type: "BPE", vocab: vocabOf(PIECES), merges: MERGES, byte_fallback: true, unk_token: "<unk>" };
const UNIGRAM = { type: "Unigram", vocab: PIECES.map((piece) => [piece, -1]), unk_id: 0, byte_fallback: true };
const BYTE_LEVEL = { type: "ByteLevel", add_prefix_space: true, trim_offsets: true, use_regex: true };

const metaspace = (prepend_scheme: string) => ({ type: "Metaspace", replacement: "▁", prepend_scheme, split: false });
const replace = (from: string, content: string) => ({ type: "Replace", pattern: { String: from }, content });
const decoders = [replace("▁", " "), { type: "ByteFallback" }, { type: "Fuse" }];
const KEEP_SPACE = { type: "Sequence", decoders };
const STRIP_SPACE = { type: "Sequence", decoders: [...decoders, { type: "Strip", content: " ", start: 1, stop: 0 }] };

const KINDS = {
  "a space before the first word": { model: BPE, pre_tokenizer: metaspace("first"), decoder: STRIP_SPACE },
  "a space after every control token": {
    model: BPE,
    normalizer: { type: "Sequence", normalizers: [{ type: "Prepend", prepend: "▁" }, replace(" ", "▁")] },
    decoder: STRIP_SPACE,
  },
  "no added space": { model: BPE, normalizer: replace(" ", "▁"), decoder: KEEP_SPACE },
  unigram: { model: UNIGRAM, pre_tokenizer: metaspace("always"), decoder: STRIP_SPACE },
  "byte-level with a prefix space": {
    model: { type: "BPE", vocab: vocabOf(["<unk>", "<s>", ...BYTE_CHARACTERS]), merges: [], ignore_merges: true },
    normalizer: { type: "NFC" },
    pre_tokenizer: BYTE_LEVEL,
    decoder: BYTE_LEVEL,
  },
};

function fileOf(kind: (typeof KINDS)[keyof typeof KINDS]) {
  const size = Object.keys(kind.model.vocab).length;
  const flags = { special: true, single_word: false, lstrip: false, rstrip: false, normalized: false };
  const added_tokens = [
    { ...flags, id: 0, content: "<unk>" },
    { ...flags, id: 1, content: "<s>" },
    { ...flags, id: size, content: "<left>", lstrip: true },
    { ...flags, id: size + 1, content: "<right>", rstrip: true },
    { ...flags, id: size + 2, content: "<s><s>", special: false },
    { ...flags, id: size + 3, content: "word", special: false },
  ];
  return JSON.stringify({ version: "1.0", added_tokens, ...kind });
}

describe.each(Object.entries(KINDS))("%s", (_, kind) => {
  const file = fileOf(kind);
  const ours = new Tokenizer(JSON.parse(file));

  test("ids and decoded text are those of the tokenizers library, from the cache or not", async () => {
    const library = Library.fromString(file);
    const piece = fc.constantFrom(
      "a",
      "b",
      " ",
      "  ",
      "\n",
      "\u0085",
      "é",
      "e\u0301",
      "😀",
      "<s>",
      "<left>",
      "<right>",
      "word",
    );
    const property = fc.asyncProperty(fc.array(piece), async (pieces) => {
      const expected = (await library.encode(pieces.join(""), null, { addSpecialTokens: false })).getIds();
      expect([...(await ours.encode(pieces.join("")))]).toEqual(expected);
      expect(ours.decode(expected)).toBe(await library.decode(expected, false));
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test("texts that are encoded at the same time get the ids that each would get alone", async () => {
    const library = Library.fromString(file);
    const texts = ["<s>ba b", "<s> bb<s>aa", "bab<s>a a", "<s>ba b", `<s>${"b a".repeat(2000)}`, "<s>word b"];
    const alone = texts.map(async (text) => (await library.encode(text, null, { addSpecialTokens: false })).getIds());
    const together = await Promise.all(texts.map((text) => ours.encode(text)));
    expect(together.map((ids) => [...ids])).toEqual(await Promise.all(alone));
  });

  test("ordinary text cannot reach a control token that is also in the vocabulary", async () => {
    const { tokens } = await ours.encodeMarkup({ text: "<s>", controls: [], ends: [] });
    expect([tokens.includes(1), ours.decode(tokens).trim()]).toEqual([false, "<s>"]);
  });

  test("encoding from a control token on gives the rest of the whole", async () => {
    const text = "a<right> \nb<s>a";
    const markup = { text, controls: ours.controls.find(text), ends: [text.indexOf(" "), text.length - 1] };
    const whole = await ours.encodeMarkup(markup);
    for (const [index, from] of markup.ends.entries()) {
      expect((await ours.encodeMarkup({ ...markup, ends: [] }, from)).tokens).toEqual(
        whole.tokens.slice(whole.ends[index]),
      );
    }
  });
});

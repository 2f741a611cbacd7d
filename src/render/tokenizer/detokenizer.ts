import { isUtf8 } from "node:buffer";
import { StringDecoder } from "node:string_decoder";
import { UsageError } from "../../trace/errors.ts";
import { BYTE_CHARACTERS } from "./byte-level.ts";
import { isControl, type TokenizerFile } from "./tokenizer-file.ts";

const BYTE_OF = new Map(BYTE_CHARACTERS.map((character, byte) => [character, byte]));

/** A token's text, or its bytes where they are only part of a character. */
type Spelling = string | Buffer;

function byteLevelSpelling(piece: string): Spelling {
  const bytes = Array.from(piece, (character) => BYTE_OF.get(character));
  return bytes.includes(undefined) ? piece : textIfWhole(Buffer.from(bytes as number[]));
}

function sentencePieceSpelling(piece: string): Spelling {
  const byte = /^<0x([0-9A-F]{2})>$/.exec(piece);
  return byte ? textIfWhole(Buffer.from(byte[1]!, "hex")) : piece.replaceAll("▁", " ");
}

function textIfWhole(bytes: Buffer): Spelling {
  return isUtf8(bytes) ? bytes.toString() : bytes;
}

/** Ids to text. The library's own decoder is asynchronous and cannot stop inside a character. */
export class Detokenizer {
  /** Whether the tokenizer puts a space before the first word, which is no part of the text. */
  readonly addsSpace: boolean;
  readonly #spellings = new Map<number, Spelling>();
  readonly #controls = new Set<number>();
  readonly #lookUp: (id: number) => Spelling;

  constructor(file: TokenizerFile, pieceOf: (id: number) => string | undefined) {
    const decoder = JSON.stringify(file.decoder ?? null);
    const byteLevel = decoder.includes('"ByteLevel"');
    if (!byteLevel && !decoder.includes("▁")) {
      throw new UsageError("tokenizer.json is neither a byte-level nor a SentencePiece tokenizer");
    }
    const spell = byteLevel ? byteLevelSpelling : sentencePieceSpelling;
    this.addsSpace = /"Strip"|"Metaspace"/.test(decoder) && !decoder.includes('"never"');
    // A model's embedding table is often padded with ids that spell nothing.
    this.#lookUp = (id) => spell(pieceOf(id) ?? "");
    for (const token of file.added_tokens) {
      if (isControl(token)) this.#controls.add(token.id);
      this.#spellings.set(token.id, byteLevel || isControl(token) ? token.content : spell(token.content));
    }
  }

  isControl(id: number): boolean {
    return this.#controls.has(id);
  }

  /** A function from each next id to the whole characters that it completes. */
  stream(): (id: number) => string {
    let partial: StringDecoder | undefined;
    return (id) => {
      const spelling = this.#spelling(id);
      if (typeof spelling !== "string") {
        partial ??= new StringDecoder();
        return partial.write(spelling);
      }
      const broken = partial?.end() ?? "";
      partial = undefined;
      return broken + spelling;
    };
  }

  #spelling(id: number): Spelling {
    let spelling = this.#spellings.get(id);
    if (spelling === undefined) {
      spelling = this.#lookUp(id);
      this.#spellings.set(id, spelling);
    }
    return spelling;
  }
}

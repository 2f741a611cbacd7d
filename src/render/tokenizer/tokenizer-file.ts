export interface AddedToken {
  id: number;
  content: string;
  special: boolean;
  /** Whether the token swallows the white space before it, and after it. */
  lstrip: boolean;
  rstrip: boolean;
}

export interface PreTokenizer {
  type: string;
  pretokenizers?: PreTokenizer[];
  pattern?: { Regex?: string };
  behavior?: string;
  invert?: boolean;
  use_regex?: boolean;
  add_prefix_space?: boolean;
}

/** The parts of tokenizer.json that we read ourselves. */
export interface TokenizerFile {
  added_tokens: AddedToken[];
  normalizer?: { type: string } | null;
  pre_tokenizer?: PreTokenizer | null;
  decoder?: unknown;
  model: {
    /** A list of pieces and scores in a Unigram model. */
    vocab: Record<string, number> | [string, number][];
    merges?: (string | [string, string])[];
    dropout?: number | null;
    unk_token?: string | null;
  };
}

/**
 * Whether an added token is markup. Some vocabularies, such as Gemma's, also add runs of white space or whole words.
 * Those are how the model reads ordinary text, so anyone's text may produce them.
 */
export function isControl(token: AddedToken): boolean {
  return token.special || !/^[\s▁\p{L}\p{M}\p{N}]+$/u.test(token.content);
}

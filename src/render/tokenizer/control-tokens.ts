import { type AddedToken, isControl, type TokenizerFile } from "./tokenizer-file.ts";

/** A place in a text that is to be encoded as a control token. */
export interface Control {
  token: AddedToken;
  start: number;
  end: number;
}

/** Finds the spellings of the tokens that mark turns, calls and thoughts. */
export class ControlTokens {
  readonly #bySpelling: Map<string, AddedToken>;
  readonly #pattern: RegExp;

  constructor(file: TokenizerFile) {
    this.#bySpelling = new Map(file.added_tokens.filter(isControl).map((token) => [token.content, token]));
    const longestFirst = [...this.#bySpelling.keys()].sort((a, b) => b.length - a.length);
    const literals = longestFirst.map((spelling) => spelling.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    this.#pattern = new RegExp(literals.join("|") || "(?!)", "g");
  }

  idOf(spelling: string): number | undefined {
    return this.#bySpelling.get(spelling)?.id;
  }

  /** The spellings in `text`, in order, without those that `isMarkup` says are someone's words. */
  find(text: string, isMarkup?: (control: Control) => boolean): Control[] {
    const pattern = this.#pattern;
    const found: Control[] = [];
    pattern.lastIndex = 0;
    for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
      const control = { token: this.#bySpelling.get(match[0])!, start: match.index, end: pattern.lastIndex };
      if (!isMarkup || isMarkup(control)) found.push(control);
      else pattern.lastIndex = match.index + 1;
    }
    return found;
  }
}

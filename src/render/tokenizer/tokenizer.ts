import type { Rendered, TextCodec } from "../renderer.ts";
import { type Control, ControlTokens } from "./control-tokens.ts";
import { Detokenizer } from "./detokenizer.ts";
import { OrdinaryEncoder, type Stretch } from "./ordinary-encoder.ts";
import type { TokenizerFile } from "./tokenizer-file.ts";

/** A text, and the places in it that are control tokens. Any other spelling of one is ordinary text. */
export interface Markup {
  text: string;
  controls: Control[];
  /** Offsets into `text`, never descending. */
  ends: number[];
}

interface Placed extends Stretch {
  start: number;
}

const SPACE = /\p{White_Space}/u;

/** The stretch before each control token, and the one after the last. */
function stretchesOf({ text, controls }: Markup, from: number): Placed[] {
  const stretches: Placed[] = [];
  for (let index = 0; index <= controls.length; index++) {
    const before = controls[index - 1];
    const after = controls[index];
    let start = before?.end ?? 0;
    let end = after?.start ?? text.length;
    while (before?.token.rstrip && start < end && SPACE.test(text[start]!)) start++;
    while (after?.token.lstrip && start < end && SPACE.test(text[end - 1]!)) end--;
    start = Math.max(start, from);
    stretches.push({ text: text.slice(start, end), start, opensPrompt: start === 0 });
  }
  return stretches;
}

export class Tokenizer implements TextCodec {
  readonly controls: ControlTokens;
  readonly detokenizer: Detokenizer;
  readonly #ordinary: OrdinaryEncoder;
  readonly #unicodeForm: string | undefined;

  constructor(file: TokenizerFile) {
    const ordinary = new OrdinaryEncoder(file);
    this.#ordinary = ordinary;
    this.controls = new ControlTokens(file);
    this.detokenizer = new Detokenizer(file, (id) => ordinary.piece(id));
    this.#unicodeForm = /"(NFK?[CD])"/.exec(JSON.stringify(file.normalizer ?? null))?.[1];
  }

  async encode(text: string): Promise<Uint32Array> {
    return (await this.encodeMarkup({ text, controls: this.controls.find(text), ends: [] })).tokens;
  }

  decode(tokens: ArrayLike<number>): string {
    return Array.from(tokens, this.decodeStream()).join("");
  }

  decodeStream(): (id: number) => string {
    const spell = this.detokenizer.stream();
    let dropSpace = this.detokenizer.addsSpace;
    return (id) => {
      const text = spell(id);
      const start = dropSpace && text.startsWith(" ") ? 1 : 0;
      dropSpace &&= text === "";
      return text.slice(start);
    };
  }

  /** Encodes the text from offset `from` on, and turns each of its ends into a count of tokens. */
  async encodeMarkup(whole: Markup, from = 0): Promise<Rendered> {
    // A control token that ends at `from` is not encoded, but may swallow the white space after it.
    const markup = { ...whole, controls: whole.controls.filter(({ end }) => end >= from) };
    const stretches = stretchesOf(markup, from);
    const encoded = await this.#ordinary.encode(stretches.filter(({ text }) => text !== ""));
    const tokens = new Uint32Array(encoded.reduce((sum, ids) => sum + ids.length, markup.controls.length));
    const ends: number[] = [];
    let length = 0;
    let next = 0;
    for (const [index, stretch] of stretches.entries()) {
      const control = markup.controls[index];
      const ids = stretch.text === "" ? undefined : encoded[next++];
      let countUpTo: ((offset: number) => number) | undefined;
      while (ends.length < markup.ends.length && markup.ends[ends.length]! < (control?.end ?? Infinity)) {
        const offset = markup.ends[ends.length]! - stretch.start;
        if (!ids || offset <= 0) ends.push(length);
        else if (offset >= stretch.text.length) ends.push(length + ids.length);
        else {
          countUpTo ??= this.#counter(stretch.text, ids);
          ends.push(length + countUpTo(offset));
        }
      }
      if (ids) tokens.set(ids, length);
      length += ids?.length ?? 0;
      if (control && control.start >= from) tokens[length++] = control.token.id;
    }
    return { tokens: length === tokens.length ? tokens : tokens.slice(0, length), ends };
  }

  /** A function from each of a rising series of offsets to how many of `ids` begin before it. */
  #counter(text: string, ids: Uint32Array): (offset: number) => number {
    const spell = this.detokenizer.stream();
    let count = 0;
    let previous = 0;
    let owed = 0;
    return (offset) => {
      const passed = text.slice(previous, offset);
      owed += (this.#unicodeForm ? passed.normalize(this.#unicodeForm) : passed).length;
      previous = offset;
      while (owed > 0 && count < ids.length) {
        const spelling = spell(ids[count]!);
        const addedSpace = count++ === 0 && spelling.startsWith(" ") && !text.startsWith(" ");
        owed -= spelling.length - Number(addedSpace);
      }
      return count;
    };
  }
}

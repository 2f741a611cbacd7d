import { TemplateError } from "../errors.ts";
import type { Token } from "./lexer.ts";

/** The parser's place among the tokens. */
export class Cursor {
  readonly #tokens: Token[];
  #index = 0;

  constructor(tokens: Token[]) {
    this.#tokens = tokens;
  }

  get current(): Token {
    return this.#tokens[this.#index]!;
  }

  next(): Token {
    const token = this.current;
    if (token.kind !== "end") this.#index++;
    return token;
  }

  /** Whether a symbol or keyword comes next, or `ahead` tokens later. */
  sees(text: string, ahead = 0): boolean {
    const token = this.#tokens[this.#index + ahead];
    return token?.text === text && (token.kind === "symbol" || token.kind === "name");
  }

  /** Takes the next token if it is one of these. */
  accept<Choice extends string>(...choices: Choice[]): Choice | undefined {
    const found = choices.find((choice) => this.sees(choice));
    if (found) this.next();
    return found;
  }

  expect(text: string): void {
    if (!this.accept(text)) this.unexpected(`'${text}'`);
  }

  name(): string {
    return this.current.kind === "name" ? this.next().text : this.unexpected("a name");
  }

  /** Items with commas between them, and perhaps after them, up to and including `close`. */
  list<Item>(close: string, parseItem: () => Item): Item[] {
    const items: Item[] = [];
    while (!this.sees(close)) {
      items.push(parseItem());
      if (!this.accept(",")) break;
    }
    this.expect(close);
    return items;
  }

  unexpected(wanted: string): never {
    const { kind, text } = this.current;
    return this.fail(`expected ${wanted}, found ${kind === "end" ? text : `'${text}'`}`);
  }

  fail(message: string): never {
    throw new TemplateError(message, this.current.line);
  }
}

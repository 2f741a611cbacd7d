import { globalsAt } from "./builtins/globals.ts";
import type { Run } from "./compile/frame.ts";
import { compileProgram, type Program } from "./compile/statements.ts";
import { markFinalMessage } from "./continue-final.ts";
import { Fault, TemplateError } from "./errors.ts";
import { importMessage, importValue } from "./import-value.ts";
import { MAX_SOURCE_LENGTH, resetSteps } from "./limits.ts";
import { plain, type Span, spansOf, type Text } from "./python/text.ts";
import type { Value } from "./python/values.ts";
import { parseTemplate } from "./syntax/parse-template.ts";

export { type Span, TemplateError };

/** Each value is what `parseJson` returns, plain data, or a mix. */
export interface TemplateInput {
  messages?: unknown;
  tools?: unknown;
  /** What `strftime_now` reads, in local time: a date or epoch milliseconds. The default is the present. */
  now?: Date | number;
  /** Any other variable, such as `add_generation_prompt`, `bos_token` or `enable_thinking`. */
  [variable: string]: unknown;
}

const DEFAULTS = new Map<string, Value>([
  ["tools", null],
  ["documents", null],
  ["add_generation_prompt", false],
]);

/**
 * A Hugging Face chat template, rendered as transformers renders it.
 *
 * @example
 * const template = new ChatTemplate("{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}");
 * template.render({ messages: [{ role: "user", content: "Hi" }] }); // "<|user|>Hi"
 */
export class ChatTemplate {
  readonly source: string;
  /** The top-level names that the template may read from its input. */
  readonly variables: ReadonlySet<string>;
  readonly #program: Program;

  constructor(source: string) {
    if (source.length > MAX_SOURCE_LENGTH) {
      throw new TemplateError(`A chat template may have at most ${MAX_SOURCE_LENGTH} characters.`);
    }
    this.source = source;
    resetSteps();
    this.#program = guarded({ line: 1 }, () => compileProgram(parseTemplate(source)));
    const globals = globalsAt(new Date());
    this.variables = new Set([...this.#program.inputs.keys()].filter((name) => !globals.has(name)));
  }

  render(input: TemplateInput): string {
    return this.#run(input, false, plain);
  }

  /** Also says which stretches of the text came from a message or from the tools. The rest is the template's own. */
  renderSpans(input: TemplateInput): { text: string; spans: Span[] } {
    return this.#run(input, true, (text) => ({ text: plain(text), spans: spansOf(text) }));
  }

  #run<Result>(input: TemplateInput, tracing: boolean, finish: (text: Text) => Result): Result {
    const { now = Date.now(), continue_final_message: continued, ...given } = input;
    if (Number.isNaN(new Date(now).getTime())) throw new TemplateError("`now` is not a valid date.");
    if (continued && given.add_generation_prompt) {
      throw new TemplateError("continue_final_message and add_generation_prompt cannot both be set.");
    }
    resetSteps();
    const run: Run = { inputs: [], output: "", line: 1, callDepth: 0 };
    return guarded(run, () => {
      const variables = new Map([...globalsAt(new Date(now)), ...DEFAULTS]);
      for (const [name, value] of Object.entries(given)) {
        const isNeeded = this.#program.inputs.has(name) || name === "messages";
        if (isNeeded && value !== undefined) variables.set(name, importVariable(name, value, tracing));
      }
      for (const name of this.#program.inputs.keys()) run.inputs.push(variables.get(name));
      const field = typeof continued === "string" ? continued : "content";
      const cut = continued ? markFinalMessage(variables.get("messages"), field, this.source) : undefined;
      this.#program.execute(run);
      return finish(cut ? cut(run.output) : run.output);
    });
  }
}

function importVariable(name: string, value: unknown, tracing: boolean): Value {
  if (name === "messages") {
    if (!Array.isArray(value)) throw new TemplateError("`messages` must be an array.");
    if (tracing) return Array.from(value, importMessage);
  }
  return importValue(value, tracing && name === "tools" && value !== null ? "tools" : undefined);
}

/** Gives the failures of `work` the line that it had reached. */
function guarded<Result>(place: { line: number }, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    throw isTemplatesFault(error) ? new TemplateError(error.message, place.line) : error;
  }
}

/** JavaScript's own limits count: the depth of its stack is a RangeError, and a generator cannot read itself. */
function isTemplatesFault(error: unknown): error is Error {
  if (error instanceof TypeError) return error.message === "Generator is already running";
  return error instanceof Fault || error instanceof RangeError || error instanceof URIError;
}

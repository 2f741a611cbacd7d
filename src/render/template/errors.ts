/** A template that cannot be read, that fails on its input, or that refuses the input with `raise_exception`. */
export class TemplateError extends Error {
  override name = "TemplateError";
  /** Where the template failed. Absent when the message is the template's own, or is about the input. */
  readonly line: number | undefined;

  constructor(message: string, line?: number) {
    super(line === undefined ? message : `Chat template, line ${line}: ${message}`);
    this.line = line;
  }
}

/** What Python would raise. The renderer adds the line and rethrows it as a `TemplateError`. */
export class Fault extends Error {}

export function fail(message: string): never {
  throw new Fault(message);
}

const EXCERPT_CHARACTERS = 240;

/** The start of a text, on one line. */
export function excerpt(text: string): string {
  const line = text.slice(0, EXCERPT_CHARACTERS).toWellFormed().replace(/\s+/g, " ");
  return text.length > EXCERPT_CHARACTERS ? `${line}…` : line;
}

// The little that must be read from SQL without running it. Strings, quoted names and comments are never mistaken
// for code.

const QUOTED_OR_COMMENT = /'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|--[^\n]*|\/\*[\s\S]*?(?:\*\/|$)/g;
const isComment = (text: string): boolean => text.startsWith("--") || text.startsWith("/*");

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** The same length as `sql`, with comments as spaces and whatever is quoted as `#`. */
function codeOf(sql: string): string {
  return sql.replace(QUOTED_OR_COMMENT, (text) => (isComment(text) ? " " : "#").repeat(text.length));
}

/** As `codeOf`, with whatever is in brackets as `#` too. */
function outerCodeOf(sql: string): string {
  let depth = 0;
  return codeOf(sql).replace(/[\s\S]/g, (character) => {
    if (character === "(") depth++;
    const shown = depth > 0 ? "#" : character;
    if (character === ")") depth--;
    return shown;
  });
}

export interface Ordering {
  /** The statement up to the end of its last sort term. */
  sorted: string;
  /** The rows that it skips. Absent where that is not a plain number. */
  offset?: number;
}

/** Absent unless the statement sorts its own result: an ORDER BY in a subquery or a window does not count. */
export function orderingOf(sql: string): Ordering | undefined {
  const code = outerCodeOf(sql).split(";")[0]!.trimEnd();
  if (!/\border\s+by\b/i.test(code)) return undefined;
  const limit = /\blimit\b([\s\S]*)/i.exec(code);
  const sorted = sql.slice(0, code.slice(0, limit?.index).trimEnd().length);
  const skipped = /^(.*),|\boffset\b(.*)$/is.exec(limit?.[1] ?? "");
  const offset = Number(skipped?.[1] ?? skipped?.[2] ?? 0);
  return Number.isInteger(offset) && offset >= 0 ? { sorted, offset } : { sorted };
}

/** Closes `> =`, `< =` and `! =`, as Spider's scorer does, but not inside strings. */
export function closeOperators(sql: string): string {
  const code = codeOf(sql);
  return sql.replace(/([<>!]) =/g, (found, sign: string, at: number) => (code[at] === sign ? `${sign}=` : found));
}

const FENCED = /```(?:(?!select|with)[a-z]*[^\S\n]*\n|sql(?:ite)?\b)?([\s\S]*?)(?:```|$)/gi;

/** The last fenced block of a reply, or else the reply from its first SELECT or WITH to a blank line. */
export function sqlIn(reply: string): string {
  const blocks = Array.from(reply.matchAll(FENCED), (match) => match[1]!.trim());
  const unfenced = /(?:\bSELECT\b|^[ \t]*(?:WITH|select)\b)[\s\S]*?(?=\n\s*\n|(?![\s\S]))/m;
  return blocks.findLast((block) => block !== "") ?? unfenced.exec(reply)?.[0].trim() ?? "";
}

// What each stage of `sql-pipeline` is asked. A prompt is one user message, so its text is all that an export needs.

const fenced = (sql: string): string => `\`\`\`sql\n${sql}\n\`\`\``;

/** `problem` is the schema and the question. */
export function plannerPrompt(problem: string): string {
  return `${problem}

Name the columns, conditions and tables needed. Then write "Final SQL query:" and one SQLite query in a sql code block.`;
}

export function attemptOf(problem: string, sql: string, shownResult: string): string {
  return `${problem}\n\nSQL:\n${fenced(sql)}\nResult:\n${shownResult}`;
}

export function validatorPrompt(attempt: string): string {
  return `${attempt}

Check the selected columns, conditions, joins and order against the question. End with "Conclude: correct" or "Conclude: incorrect".`;
}

export function fixerPrompt(attempt: string, critique: string): string {
  return `${attempt}\n\nReview:\n${critique}\n\nWrite the corrected SQLite query in a sql code block.`;
}

/** Only a last verdict of "incorrect" is negative. A critique with no verdict lets the query stand. */
export function rejects(critique: string): boolean {
  const verdicts = [...critique.matchAll(/\bconclude[\s*]*:[\s*]*(incorrect|correct)\b/gi)];
  return verdicts.at(-1)?.[1]?.toLowerCase() === "incorrect";
}

export function idealReply(stage: string, sql: string): string {
  if (stage === "validator") return "Conclude: correct";
  return stage === "planner" ? `Final SQL query:\n${fenced(sql)}` : fenced(sql);
}

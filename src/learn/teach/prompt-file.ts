import { z } from "zod";
import { messageOf, UsageError } from "../../trace/errors.ts";
import { distinct, FEWEST_PROMPTS } from "./split.ts";

const MOST_PROMPT_CHARACTERS = 4000;

const JsonPrompt = z.union([z.string(), z.object({ prompt: z.string() }).transform(({ prompt }) => prompt)]);

interface Row {
  text: string;
  place: string;
}

/** A prompt a line. A JSON file has strings or objects with a `prompt`, one a line or in one array. */
export function parsePrompts(text: string, fileName: string): string[] {
  if (/\.(csv|tsv)$/i.test(fileName)) {
    throw new UsageError(
      `Cannot read prompts from ${fileName}: give a text file with a prompt a line, or a .json or .jsonl file.`,
    );
  }
  if (text.includes("\0")) throw new UsageError(`${fileName} has NUL bytes, as UTF-16 does. Save it as UTF-8.`);
  const json = /\.(jsonl?|ndjson)$/i.test(fileName);
  const rows = json && text.trimStart().startsWith("[") ? itemsOf(text, fileName) : linesOf(text, fileName);
  const prompts = rows.map(({ text: row, place }) => {
    const prompt = (json ? promptIn(row, place) : row).trim();
    if (prompt !== "" && prompt.length <= MOST_PROMPT_CHARACTERS) return prompt;
    throw new UsageError(`${place}: a prompt has 1 to ${MOST_PROMPT_CHARACTERS} characters, not ${prompt.length}.`);
  });
  const count = distinct(prompts).length;
  if (count >= FEWEST_PROMPTS) return prompts;
  throw new UsageError(
    `${fileName} needs at least ${FEWEST_PROMPTS} different prompts, since some are held out. It has ${count}.`,
  );
}

function linesOf(text: string, fileName: string): Row[] {
  const lines = text.split(/\r\n?|\n/).map((line, index) => ({ text: line, place: `${fileName}, line ${index + 1}` }));
  return lines.filter((line) => line.text.trim() !== "");
}

function itemsOf(text: string, fileName: string): Row[] {
  try {
    const items: unknown[] = JSON.parse(text);
    return items.map((item, index) => ({ text: JSON.stringify(item), place: `${fileName}, item ${index + 1}` }));
  } catch (error) {
    throw new UsageError(`${fileName} is not a JSON array: ${messageOf(error)}`);
  }
}

function promptIn(line: string, place: string): string {
  try {
    return JsonPrompt.parse(JSON.parse(line));
  } catch {
    throw new UsageError(`${place}: expected a JSON string, or an object such as {"prompt": "Hello"}.`);
  }
}

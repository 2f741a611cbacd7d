import { z } from "zod";
import { jsonRows, textLines } from "../../envs/json-rows.ts";
import { messageOf, UsageError } from "../../trace/errors.ts";
import { distinct, FEWEST_PROMPTS } from "./split.ts";

const MOST_PROMPT_CHARACTERS = 4000;

const JsonPrompt = z.union([z.string(), z.object({ prompt: z.string() }).transform(({ prompt }) => prompt)]);

/** A prompt a line. A JSON file has strings or objects with a `prompt`, one a line or in one array. */
export async function readPrompts(path: string): Promise<string[]> {
  try {
    if (/\.(csv|tsv)$/i.test(path))
      throw new Error("give a text file with a prompt a line, or a .json or .jsonl file.");
    const isJson = /\.(jsonl?|ndjson)$/i.test(path);
    const prompts: string[] = [];
    for await (const { text, line } of isJson ? jsonRows(path) : textLines(path)) {
      const prompt = isJson ? promptIn(text, line).trim() : text;
      if (prompt === "" || prompt.length > MOST_PROMPT_CHARACTERS) {
        throw new Error(`line ${line}: a prompt has 1 to ${MOST_PROMPT_CHARACTERS} characters, not ${prompt.length}.`);
      }
      prompts.push(prompt);
    }
    const count = distinct(prompts).length;
    if (count >= FEWEST_PROMPTS) return prompts;
    throw new Error(`it needs at least ${FEWEST_PROMPTS} different prompts, since some are held out. It has ${count}.`);
  } catch (error) {
    throw new UsageError(`Cannot read prompts from ${path}: ${messageOf(error)}`, { cause: error });
  }
}

function promptIn(json: string, line: number): string {
  try {
    return JsonPrompt.parse(JSON.parse(json));
  } catch {
    throw new Error(`line ${line}: expected a JSON string, or an object such as {"prompt": "Hello"}.`);
  }
}

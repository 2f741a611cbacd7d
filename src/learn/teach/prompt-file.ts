import { z } from "zod";
import { UsageError } from "../../trace/errors.ts";
import { distinct, FEWEST_PROMPTS } from "./split.ts";

const MOST_PROMPT_CHARACTERS = 4000;

const JsonPrompt = z.union([z.string(), z.object({ prompt: z.string() }).transform(({ prompt }) => prompt)]);

/** A prompt a line. In a `.jsonl` file, each line is a JSON string or an object with a `prompt`. */
export function parsePrompts(text: string, fileName: string): string[] {
  if (/\.(json|csv|tsv)$/i.test(fileName)) {
    throw new UsageError(
      `Cannot read prompts from ${fileName}: give a text file with a prompt a line, or a .jsonl file.`,
    );
  }
  const json = /\.(jsonl|ndjson)$/i.test(fileName);
  const prompts = text.split(/\r\n?|\n/).flatMap((line, index) => {
    if (line.trim() === "") return [];
    const place = `${fileName}, line ${index + 1}`;
    const prompt = (json ? promptIn(line, place) : line).trim();
    if (prompt !== "" && prompt.length <= MOST_PROMPT_CHARACTERS) return [prompt];
    throw new UsageError(`${place}: a prompt has 1 to ${MOST_PROMPT_CHARACTERS} characters, not ${prompt.length}.`);
  });
  const count = distinct(prompts).length;
  if (count >= FEWEST_PROMPTS) return prompts;
  throw new UsageError(
    `${fileName} needs at least ${FEWEST_PROMPTS} different prompts, since some are held out. It has ${count}.`,
  );
}

function promptIn(line: string, place: string): string {
  try {
    return JsonPrompt.parse(JSON.parse(line));
  } catch {
    throw new UsageError(`${place}: expected a JSON string, or an object such as {"prompt": "Hello"}.`);
  }
}

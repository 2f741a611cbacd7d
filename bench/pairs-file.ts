// A rollouts file of any size, shaped like BIRD's: a long schema in every prompt, and four trajectories a question.
import { closeSync, openSync, writeSync } from "node:fs";
import { streamKey, uniform } from "../src/engines/embedded/random.ts";

const WORDS = `account amount city client date district id loan name order payment région score status street total
  type year 'Praha' 'Zürich' "Free Meal Count" (K-12) JOIN WHERE the of`.split(/\s+/);
const POOL = 512;

/** As Python's `json.dumps` spells it, without the quotes. */
function escaped(text: string): string {
  return JSON.stringify(text)
    .slice(1, -1)
    .replace(/[^ -~]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function writeRollouts(path: string, bytes: number): void {
  let draws = 0;
  const random = (): number => uniform(streamKey(1, 0), draws++);
  const pick = <Item>(items: Item[]): Item => items[Math.floor(random() * items.length)]!;
  const sentence = (): string => Array.from({ length: 4 + Math.floor(random() * 10) }, () => pick(WORDS)).join(" ");
  const texts = (lines: number): string[] =>
    Array.from({ length: POOL }, () => escaped(Array.from({ length: lines }, sentence).join("\n")));
  const [schemas, replies, results] = [texts(50), texts(10), texts(4)];

  function trajectory(problem: string, ease: number): string {
    const [plan, critique, fix] = [pick(replies), pick(replies), pick(replies)];
    const attempt = `${problem}\\n${pick(results)}`;
    const planned = random() < ease;
    const isFixed = random() < (planned ? 0.2 : 0.8);
    const right = isFixed ? random() < (planned ? 0.8 : 0.3) : planned;
    const fixer = isFixed ? [`"${attempt}\\n${critique}"`, `"${fix}"`] : ["null", "null"];
    return (
      `{"planner_prompt": "${problem}", "planner_output": "${plan}", "validator_prompt": "${attempt}", ` +
      `"validator_output": "${critique}", "fixer_prompt": ${fixer[0]}, "fixer_output": ${fixer[1]}, ` +
      `"is_planner_correct": ${planned}, "is_fixed_correct": ${right}}`
    );
  }

  const file = openSync(path, "w");
  for (let written = 0, number = 0; written < bytes; number++) {
    const question = `${escaped(sentence())} ${number}?`;
    const [problem, ease] = [`${pick(schemas)}\\nQuestion: ${question}`, random()];
    const trajectories = Array.from({ length: 4 }, () => trajectory(problem, ease));
    const about = `"question": "${question}", "db_id": "db${number % 70}", "db_path": "data/db${number % 70}.sqlite"`;
    written += writeSync(file, `{${about}, "trajectories": [${trajectories.join(", ")}]}\n`);
  }
  closeSync(file);
}

import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, extname } from "node:path";
import type { Command } from "commander";
import { UsageError } from "../../trace/errors.ts";
import { command, type ReportFlags, report, withJson } from "../options.ts";

function template(name: string): string {
  return `import { defineEnv, tool, z } from "turnloom";

const add = tool({
  name: "add",
  description: "Adds two numbers.",
  parameters: z.object({ a: z.number(), b: z.number() }),
  run: ({ a, b }) => a + b,
});

export default defineEnv({
  name: ${JSON.stringify(name)},
  // Or a generator, or taskFile("tasks.jsonl", schema).
  tasks: Array.from({ length: 20 }, (_, i) => ({ a: 3 + 7 * i, b: 40 - i })),
  prompt: ({ a, b }) => \`What is \${a} + \${b}? End your reply with the number.\`,
  tools: [add],
  settings: { maxTokens: 100 },
  limits: { maxTurns: 4 },
  // What --policy gold plays in place of a model.
  gold: ({ task: { a, b } }) => [{ tool: "add", args: { a, b } }, \`It is \${a + b}.\`],
  rewards: {
    correct: ({ task: { a, b }, answer }) => answer.match(/-?\\d+(\\.\\d+)?/g)?.at(-1) === String(a + b),
  },
});
`;
}

export function initCommand(): Command {
  return withJson(
    command("init [file]", "Write a working environment to start from", "turnloom init my-env.ts"),
  ).action((given: string = "my-env", flags: ReportFlags) => {
    const file = /\.m?[jt]s$/.test(given) ? given : `${given}.ts`;
    if (existsSync(file)) throw new UsageError(`${file} exists already. Give another name.`);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, template(basename(file, extname(file))), { flag: "wx" });
    report(flags, { file }, () => `Wrote ${file}. Run it with:\n  turnloom eval ${file}`);
  });
}

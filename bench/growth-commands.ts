// The commands, in an order in which each finds what it needs. They share one store, which so grows with the scale.
import { writeFileSync } from "node:fs";
import { DatabaseSync } from "@photostructure/sqlite";
import { writeRollouts } from "./pairs-file.ts";

/** The name gives the size at 1×. In the line, TINY is the embedded engine and STUB a token server. */
export type Command = [name: string, line: () => string];

const ENV = `
import { defineEnv } from "turnloom";
export default defineEnv({
  name: "quiz",
  tasks: function* () { for (let id = 0; ; id++) yield { id }; },
  prompt: ({ id }) => "Is " + id + " prime?",
  rewards: { right: ({ answer }) => answer.charCodeAt(0) % 2 === 1 },
});`;

const AGENT = `
for (let call = 0; call < Number(process.argv[2]); call++) {
  const body = JSON.stringify({ model: "default", messages: [{ role: "user", content: "Question " + call }] });
  const headers = { "content-type": "application/json", authorization: "Bearer " + process.env.OPENAI_API_KEY };
  const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", headers, body });
  if (!response.ok) throw new Error(await response.text());
  await response.text();
}`;

export function chatOf(turns: number, topic: string): { role: string; content: string }[] {
  return Array.from({ length: 2 * turns }, (_, at) => ({
    role: at % 2 ? "assistant" : "user",
    content: `Part ${at} of the talk about ${topic}.`,
  }));
}

export function writeInputs(scale: number): void {
  function writeRows(file: string, count: number, rowOf: (index: number) => object): void {
    writeFileSync(file, Array.from({ length: count }, (_, index) => `${JSON.stringify(rowOf(index))}\n`).join(""));
  }
  writeFileSync("quiz.mjs", ENV);
  writeFileSync("agent.mjs", AGENT);
  writeRollouts("rollouts.jsonl", 2e6 * scale);
  writeRows("calls.jsonl", 200 * scale, (index) => ({
    request: { model: "old", user: "ann", messages: chatOf(2, `call ${index}`).slice(0, -1) },
    response: { created: 1, choices: [{ message: { role: "assistant", content: "Yes" }, finish_reason: "stop" }] },
  }));
  writeRows("chats.jsonl", 100 * scale, (index) => ({ messages: chatOf(1, `chat ${index}`) }));
  writeRows("long.jsonl", 1, () => ({ messages: chatOf(50 * scale, "all") }));
  writeRows("pairs.jsonl", 8 * scale, (index) => ({ prompt: `Is ${index} prime?`, chosen: "Yes", rejected: "No" }));
  writeRows("prompts.jsonl", 8 * scale, (index) => ({ prompt: `Is ${index} prime?` }));
}

/** The ids of the first two evals. */
export function runs(): [string, string] {
  const database = new DatabaseSync(".turnloom/turnloom.db", { readOnly: true });
  const rows = database.prepare("SELECT id FROM runs ORDER BY rowid LIMIT 2").all();
  database.close();
  return [rows[0].id, rows[1].id];
}

const fixed = (name: string, line: string): Command => [name, () => line];

export function openingCommands(scale: number): Command[] {
  const quiz = `eval quiz.mjs STUB --limit ${100 * scale} --rollouts 2`;
  const training = `TINY --limit ${8 * scale} --batch-size 4`;
  const rollouts = `${training} --group-size 2 --max-tokens 2 --validate-every 0 --test-limit 0`;
  return [
    fixed("init", "init first.ts"),
    fixed("import: 200 calls", "import calls.jsonl"),
    fixed("import: a chat of 50 turns", "import long.jsonl"),
    fixed("pairs: a file of 2 MB", "pairs rollouts.jsonl --out sets"),
    fixed("check: a file of 100 rows", "check chats.jsonl TINY"),
    fixed("check: a chat of 50 turns", "check long.jsonl TINY --max-length 1000000"),
    fixed("eval: 200 episodes", quiz),
    fixed("eval: 200 episodes again", `${quiz} --seed 1`),
    fixed("eval --resume: 200 episodes, all kept", `${quiz} --resume`),
    ["eval --show: 200 episodes", () => `eval --show ${runs()[0]}`],
    ["eval --rescore: 200 episodes", () => `eval quiz.mjs --rescore ${runs()[1]}`],
    ["compare: 100 tasks", () => `compare ${runs().join(" ")}`],
    ["pairs: a run of 200 episodes", () => `pairs ${runs()[0]} --out run-sets`],
    ["check: a run of 200 episodes", () => `check --run ${runs()[0]} TINY`],
    ...["samples", "verifiers", "parquet", "trl-sft", "trl-preference", "openai"].map(
      (format): Command => [
        `export ${format}: 200 episodes`,
        () => `export --format ${format} --run ${runs()[0]} --out ${format}.out`,
      ],
    ),
    fixed("import: 200 episodes", "import verifiers.out --home other"),
    fixed("eval sql: 10 tasks", `eval sql --policy gold --limit ${10 * scale}`),
    fixed("eval sql-pipeline: 10 tasks", `eval sql-pipeline --policy gold --limit ${10 * scale}`),
    fixed("run: 20 calls", `run STUB -- ${process.execPath} agent.mjs ${20 * scale}`),
    fixed("train sft: 8 rows", `train chats.jsonl --method sft --adapter taught ${training}`),
    fixed("train traffic: 1 step, from 600 traces", "train traffic --method sft --steps 1 TINY"),
    fixed("train dpo: 8 pairs", `train pairs.jsonl --method dpo ${training}`),
    fixed("train orpo: 8 pairs", `train pairs.jsonl --method orpo ${training}`),
    fixed("train grpo: 8 tasks", `train quiz.mjs --method grpo ${rollouts}`),
    fixed("train sdpo: 8 tasks", `train quiz.mjs --method sdpo ${rollouts}`),
    fixed(
      "teach: 8 prompts and 1 step",
      `teach Rhyme --always --adapter taught --prompts prompts.jsonl --steps ${scale} --max-tokens 2 TINY`,
    ),
    fixed(
      "teach --preference: 1 batch",
      `teach --preference identity --batches ${scale} --measure-every ${scale} --max-tokens 2 TINY`,
    ),
  ];
}

/** Only the store grows for these. */
export function closingCommands(): Command[] {
  return [
    ...["list", "list taught", "use taught@1", "rollback taught", "pin taught@1", "unpin taught"],
    ...["peft", "gguf", "merged"].map((format) => `export taught@1 --format ${format} --out ${format}`),
    ...["prune taught", "delete taught"],
  ]
    .map((line) => fixed(`adapters ${line.split(" --out")[0]}`, `adapters ${line}`))
    .concat(
      ["keys create bot", "keys list", "keys revoke bot", "backup copy"].map((line) => fixed(line, line)),
      [fixed("forget: 200 traces", "forget ann"), fixed("prune: 200 traces", "prune --older-than 30d --home copy")],
    );
}

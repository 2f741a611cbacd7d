// Reads a three-stage rollouts file: a question on each line, with its trajectories.
import { isUtf8 } from "node:buffer";
import { open } from "node:fs/promises";
import { jsonRows } from "../../envs/json-rows.ts";
import { NOT_UTF8 } from "../../envs/text-file.ts";
import { messageOf, UsageError } from "../../trace/errors.ts";
import { type Line, linesOf } from "./bytes/file-lines.ts";
import { JsonScanner, keysOf } from "./bytes/json-scanner.ts";
import { type JsonBytes, type JsonString, jsonBytes } from "./bytes/json-string.ts";

export type Stage = "planner" | "validator" | "fixer";
export type Label = "is_planner_correct" | "is_fixed_correct";

/** A text that is null or missing is undefined. */
export type Trajectory = Record<`${Stage}_${"prompt" | "output"}`, JsonString | undefined> & Record<Label, boolean>;

export interface Rollouts {
  question: JsonString;
  db_id: JsonString | undefined;
  db_path: JsonString | undefined;
  trajectories: Trajectory[];
}

const LINE_KEYS = keysOf("question", "db_id", "db_path", "trajectories");
const TRAJECTORY_KEYS = keysOf(...(Object.keys(emptyTrajectory()) as (keyof Trajectory)[]));
const BYTE_ORDER_MARK = Buffer.from("\uFEFF");

/** Each question's texts are valid until the next is asked for. Only a file that `canReread` may be one array. */
export async function* readRollouts(path: string, canReread: boolean): AsyncGenerator<Rollouts> {
  try {
    const isArray = canReread && (await startsArray(path));
    let source: JsonBytes | undefined;
    for await (const { bytes, line } of isArray ? itemsOf(path) : linesOf(path)) {
      // Files that were joined have a mark in the middle too.
      const marked = bytes[0] === BYTE_ORDER_MARK[0] && bytes.subarray(0, 3).equals(BYTE_ORDER_MARK);
      source = jsonBytes(marked ? bytes.subarray(3) : bytes, source);
      const rollouts = parseLine(source, line);
      if (rollouts) yield rollouts;
    }
  } catch (error) {
    throw new UsageError(`Cannot read ${path}: ${messageOf(error)}`, { cause: error });
  }
}

async function startsArray(path: string): Promise<boolean> {
  const file = await open(path);
  const { buffer, bytesRead } = await file.read().finally(() => file.close());
  return buffer.toString("utf8", 0, bytesRead).trimStart().startsWith("[");
}

async function* itemsOf(path: string): AsyncGenerator<Line> {
  for await (const { text, line } of jsonRows(path)) yield { bytes: Buffer.from(text), line };
}

/** Undefined for a blank line. */
function parseLine(source: JsonBytes, line: number): Rollouts | undefined {
  try {
    if (!isUtf8(source.bytes) || source.bytes.subarray(0, 2).includes(0)) throw new Error(NOT_UTF8);
    const json = new JsonScanner(source);
    return json.peek() === "end" ? undefined : readQuestion(json);
  } catch (error) {
    throw new Error(`line ${line}: ${messageOf(error)}`);
  }
}

function readQuestion(json: JsonScanner): Rollouts {
  const found: Partial<Rollouts> = {};
  if (json.peek() !== "object") throw new Error("it is not a JSON object.");
  json.object(LINE_KEYS, (name) => {
    if (name === "trajectories") found.trajectories = readTrajectories(json);
    else found[name] = readText(json, name);
  });
  json.end();
  const { question, db_id, db_path, trajectories } = found;
  if (!trajectories) throw new Error('it has no "trajectories". `turnloom eval sql-pipeline --export` writes them.');
  if (!question) throw new Error('it has no "question".');
  return { question, db_id, db_path, trajectories };
}

function emptyTrajectory(): Trajectory {
  return {
    planner_prompt: undefined,
    planner_output: undefined,
    validator_prompt: undefined,
    validator_output: undefined,
    fixer_prompt: undefined,
    fixer_output: undefined,
    is_planner_correct: false,
    is_fixed_correct: false,
  };
}

function readTrajectories(json: JsonScanner): Trajectory[] {
  const trajectories: Trajectory[] = [];
  // A stage's prompts begin alike, with the schema and the question, and that is most of a line.
  const latest = emptyTrajectory();
  if (json.peek() !== "array") refuse(json, '"trajectories" must be a list.');
  json.array(() => {
    if (json.peek() !== "object") refuse(json, `trajectory ${trajectories.length + 1} must be an object.`);
    const trajectory = emptyTrajectory();
    json.object(TRAJECTORY_KEYS, (name) => {
      if (name === "is_planner_correct" || name === "is_fixed_correct") trajectory[name] = readLabel(json, name);
      else {
        trajectory[name] = readText(json, name, latest[name]);
        latest[name] = trajectory[name] ?? latest[name];
      }
    });
    trajectories.push(trajectory);
  });
  return trajectories;
}

function readText(json: JsonScanner, name: string, like?: JsonString): JsonString | undefined {
  const kind = json.peek();
  if (kind === "string") return json.string(like);
  if (kind === "word" && json.word() === null) return undefined;
  return refuse(json, `"${name}" must be text or null.`);
}

/** Text is refused, since "false" would count as true in Python and as false to a reader. */
function readLabel(json: JsonScanner, name: string): boolean {
  const word = json.peek() === "word" ? json.word() : undefined;
  if (word === true || word === 1) return true;
  if (word === false || word === 0 || word === null) return false;
  return refuse(json, `"${name}" must be true, false, 1, 0 or null.`);
}

function refuse(json: JsonScanner, problem: string): never {
  // Where the line stops here, the scanner's own error names the real cause.
  if (json.peek() === "end") json.word();
  throw new Error(problem);
}

// Finds the rows of a file or of traffic that are about the validation or test tasks of the environment that judges it.
import { openingsOfTasks } from "../../datasets/audit/openings.ts";
import { type Example, type RenderingModel, taskOf } from "../../datasets/training-data/example.ts";
import { isRecord } from "../../envs/checks.ts";
import type { Env, Split } from "../../envs/env.ts";
import type { Message } from "../../trace/message.ts";
import type { Task } from "./method.ts";
import { type Kinship, kinshipOf, messagesIn } from "./preference-split.ts";

/** A task may be set in the system prompt, which a kinship alone would pass over. */
function kinshipsOf(messages: readonly Message[]): Kinship[] {
  const allSpoken = messages.map((each): Message => (each.role === "system" ? { ...each, role: "user" } : each));
  return [kinshipOf(messages, undefined), kinshipOf(allSpoken, undefined)];
}

/**
 * A row is known by its task's id, its `question` or its opening. A question or an opening that a training task has
 * too proves nothing, as in a game whose every task opens alike.
 */
export function heldOutTest(
  model: RenderingModel,
  env: Env,
  tasks: Record<Split, readonly Task[]>,
): (example: Example) => Promise<boolean> {
  const heldOut = [...tasks.validation, ...tasks.test];
  const heldOutIds = new Set(heldOut.map(({ id }) => id));
  const trainingIds = new Set(tasks.train.map(({ id }) => id));
  let heldOutMarks: Promise<Set<string>> | undefined;
  let trainingMarks: Promise<Set<string>> | undefined;

  async function marksOf(some: readonly Task[]): Promise<Set<string>> {
    const marks = new Set<string>();
    for (const { data } of some) {
      const task: unknown = JSON.parse(data);
      if (isRecord(task) && typeof task.question === "string") marks.add(`question ${task.question}`);
    }
    await openingsOfTasks(env, model, some, (opening) => {
      for (const { own } of kinshipsOf(opening)) marks.add(own[0]!);
    });
    return marks;
  }

  return async (example) => {
    const question = example.kind === "preference" ? example.question : undefined;
    const id = taskOf(example) ?? question;
    if (id !== undefined && (heldOutIds.has(id) || trainingIds.has(id))) return heldOutIds.has(id);
    if (example.kind === "tokens" || heldOut.length === 0) return false;
    const marks = kinshipsOf(messagesIn(example)).flatMap(({ own, earlier }) => [...own, ...earlier]);
    if (question !== undefined) marks.push(`question ${question}`);
    heldOutMarks ??= marksOf(heldOut);
    const ofHeldOut = await heldOutMarks;
    const suspect = marks.filter((mark) => ofHeldOut.has(mark));
    if (suspect.length === 0) return false;
    trainingMarks ??= marksOf(tasks.train);
    const ofTraining = await trainingMarks;
    return suspect.some((mark) => !ofTraining.has(mark));
  };
}

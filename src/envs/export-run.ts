import { attemptsAt, lastAttempts, listTasks } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import type { Env } from "./env.ts";
import { loadPlayed, outcomeOf } from "./outcome.ts";
import { writeWhole } from "./text-file.ts";

async function noJudge(): Promise<never> {
  throw new Error("An export cannot ask the judge.");
}

/** Writes a line for each task with a scored episode. */
export async function exportRun(store: Store, run: string, env: Env, file: string): Promise<void> {
  const asker = { judge: noJudge, scope: {} };
  async function* lines(): AsyncGenerator<string> {
    for (const task of listTasks(store, run)) {
      const scored = lastAttempts(attemptsAt(store, task)).filter(({ scores }) => scores);
      if (scored.length === 0) continue;
      const row = env.export
        ? await env.export(scored.map((record) => outcomeOf(task, loadPlayed(store, record), asker)))
        : { id: task.id, task: JSON.parse(task.data), episodes: scored };
      if (row !== undefined) yield `${JSON.stringify(row)}\n`;
    }
  }

  await writeWhole(file, lines());
}

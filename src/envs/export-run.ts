import { createWriteStream } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { attemptsAt, lastAttempts, listTasks } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import type { Env } from "./env.ts";
import { loadPlayed, outcomeOf } from "./outcome.ts";

async function noJudge(): Promise<never> {
  throw new Error("An export cannot ask the judge.");
}

/** Writes a line for each task with a scored episode. A failure leaves an earlier file whole. */
export async function exportRun(store: Store, run: string, env: Env, file: string): Promise<void> {
  async function* lines(): AsyncGenerator<string> {
    for (const task of listTasks(store, run)) {
      const scored = lastAttempts(attemptsAt(store, task)).filter(({ scores }) => scores);
      if (scored.length === 0) continue;
      const row = env.export
        ? await env.export(scored.map((record) => outcomeOf(task, loadPlayed(store, record), noJudge)))
        : { id: task.id, task: JSON.parse(task.data), episodes: scored };
      if (row !== undefined) yield `${JSON.stringify(row)}\n`;
    }
  }

  const partial = `${file}.${process.pid}.partial`;
  await mkdir(dirname(file), { recursive: true });
  try {
    await pipeline(lines, createWriteStream(partial));
    await rename(partial, file);
  } finally {
    await rm(partial, { force: true });
  }
}

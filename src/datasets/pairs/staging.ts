// Output is written beside its place and moved in at the end, so that a failure leaves earlier output whole.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { assertReplaceable } from "../../envs/text-file.ts";
import { UsageError } from "../../trace/errors.ts";

const STAGING_NAME = /^\.pairs-(\d+)-\w{6}$/;

export async function withStaging<T>(out: string, use: (staging: string) => Promise<T>): Promise<T> {
  if (statSync(out, { throwIfNoEntry: false })?.isDirectory() === false) {
    throw new UsageError(`Cannot write to ${out}: it exists, and is not a folder.`);
  }
  mkdirSync(out, { recursive: true });
  for (const name of readdirSync(out)) {
    const pid = STAGING_NAME.exec(name)?.[1];
    if (pid && !isRunning(Number(pid))) rmSync(join(out, name), { recursive: true, force: true });
  }
  const staging = mkdtempSync(join(out, `.pairs-${process.pid}-`));
  try {
    return await use(staging);
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}

function isRunning(pid: number): boolean {
  try {
    // Signal 0 only asks.
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

/** Each name in `out` becomes what `staging` has under that name, or nothing. All of them do, or none. */
export function moveIntoPlace(staging: string, out: string, files: string[], folders: string[]): void {
  for (const file of files) assertReplaceable(join(out, file));
  const moves = [...files, ...folders]
    .flatMap((name) => [
      { from: join(out, name), to: join(staging, `${name}.old`) },
      { from: join(staging, name), to: join(out, name) },
    ])
    .filter(({ from }) => existsSync(from));
  for (const [done, { from, to }] of moves.entries()) {
    try {
      renameSync(from, to);
    } catch (error) {
      // Windows refuses to move a folder that a trainer has open.
      for (const move of moves.slice(0, done).reverse()) renameSync(move.to, move.from);
      throw error;
    }
  }
}

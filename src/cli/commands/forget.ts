import type { Command } from "commander";
import type { Forgotten } from "../../store/forget.ts";
import { command, type HomeFlags, type ReportFlags, report, withJson } from "../options.ts";

export function forgetCommand(): Command {
  const forget = command("forget <user>", "Delete a user's traces and feedback for good", "turnloom forget user-123");
  return withJson(forget).action(run);
}

async function run(user: string, flags: HomeFlags & ReportFlags): Promise<void> {
  const [{ withExistingStore }, { forgetUser }] = await Promise.all([
    import("../../store/with-store.ts"),
    import("../../store/forget.ts"),
  ]);
  const forgotten = await withExistingStore(flags.home, (store) => forgetUser(store, user));
  report(flags, forgotten, describe);
  if (!forgotten.erased) process.exitCode = 1;
}

function describe({ traces, feedback, learnt, unfinished, problem }: Forgotten): string {
  const lines = [`Deleted ${traces} traces and ${feedback} pieces of feedback.`];
  if (traces + feedback === 0) lines.push("A user is what a request gave as `user`, spelt exactly so.");
  for (const { adapter, version } of learnt) {
    lines.push(
      `The weights of ${adapter} have learnt from it since version ${version}. See: turnloom adapters list ${adapter}`,
    );
  }
  for (const id of unfinished)
    lines.push(
      `The unfinished training ${id} has learnt from it too. Stop it, and remove trainings/${id} from the home folder.`,
    );
  if (problem) lines.push(`The store may still hold copies, since rewriting it failed: ${problem}. Run this again.`);
  return lines.join("\n");
}

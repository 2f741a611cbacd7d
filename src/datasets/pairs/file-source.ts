// The four sets of a rollouts file.
import { statSync } from "node:fs";
import { UsageError } from "../../trace/errors.ts";
import type { JsonString } from "./bytes/json-string.ts";
import { type AgentSet, expectStageSets, type PairRow, type PairSource, STAGE_SETS, type Tally } from "./pair-sets.ts";
import { type Rollouts, readRollouts, type Stage, type Trajectory } from "./rollouts-file.ts";
import { MOST_OF_A_SIDE } from "./trace-pairs.ts";

const FIELDS = {
  planner: { prompt: "planner_prompt", output: "planner_output" },
  validator: { prompt: "validator_prompt", output: "validator_output" },
  fixer: { prompt: "fixer_prompt", output: "fixer_output" },
} as const;

/** What Python's `strip` removes, which is not quite what `trim` does. */
const SPACES = [..."\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"]
  .concat(Array.from({ length: 11 }, (_, at) => String.fromCharCode(0x2000 + at)))
  .map((space) => Buffer.from(space));

export function fileSource(path: string, samePrompt: boolean): PairSource {
  const canReread = statSync(path).isFile();
  return {
    canReread,
    async *read(tally) {
      expectStageSets(tally);
      for await (const rollouts of readRollouts(path, canReread)) {
        const { question, trajectories } = rollouts;
        tally.questions++;
        tally.trajectories += trajectories.length;
        if (trajectories.some((one) => one.is_fixed_correct !== trajectories[0]!.is_fixed_correct)) tally.mixed++;
        const rows: PairRow[] = [];
        for (const set of STAGE_SETS) addRows(rows, set, rollouts, samePrompt, tally);
        yield { question: question.utf8().toString(), rows };
      }
      // It is what a failed export leaves, and must not empty the earlier output.
      if (tally.questions === 0) throw new UsageError(`Cannot read ${path}: it has no questions.`);
    },
  };
}

function addRows(rows: PairRow[], set: AgentSet<Stage>, rollouts: Rollouts, samePrompt: boolean, tally: Tally): void {
  const { prompt, output } = FIELDS[set.agent];
  const label = set.by === "local" ? "is_planner_correct" : "is_fixed_correct";
  const counts = tally.of(set);
  const prompted = rollouts.trajectories.filter((trajectory) => trajectory[prompt]);
  for (let left = prompted.length; left < rollouts.trajectories.length; left++) tally.skip(set, "no_prompt");

  for (const group of groupsOf(prompted, set.agent)) {
    const winners = group.filter((trajectory) => trajectory[label]).slice(0, MOST_OF_A_SIDE);
    const losers = group.filter((trajectory) => !trajectory[label]).slice(0, MOST_OF_A_SIDE);
    if (winners.length === 0) tally.skip(set, "no_winner");
    if (losers.length === 0) tally.skip(set, "no_loser");
    for (const winner of winners) {
      for (const loser of losers) {
        const chosen = winner[output];
        const rejected = loser[output];
        const borrows = set.agent !== "planner" && !winner[prompt]!.equals(loser[prompt]!);
        const unfit = whyUnfit(chosen, rejected) ?? (borrows && samePrompt ? "borrowed_prompt" : undefined);
        if (unfit) {
          tally.skip(set, unfit);
          continue;
        }
        counts.pairs++;
        if (borrows) counts.borrowed++;
        rows.push({
          set,
          cells: [winner[prompt], chosen, rejected, rollouts.db_path, rollouts.question, rollouts.db_id],
        });
      }
    }
  }
}

/** The planner's trajectories go by their exact prompt, in the order that prompts first appear. */
function groupsOf(trajectories: Trajectory[], stage: Stage): Trajectory[][] {
  if (trajectories.length === 0) return [];
  const first = trajectories[0]!.planner_prompt!;
  if (stage !== "planner" || trajectories.every(({ planner_prompt }) => first.equals(planner_prompt!))) {
    return [trajectories];
  }
  const groups = new Map<string, Trajectory[]>();
  for (const trajectory of trajectories) {
    const key = trajectory.planner_prompt!.utf8().toString("latin1");
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)!.push(trajectory);
  }
  return [...groups.values()];
}

function whyUnfit(chosen: JsonString | undefined, rejected: JsonString | undefined): string | undefined {
  if (!chosen || !rejected || chosen.isEmpty || rejected.isEmpty) return "empty_side";
  return trimmed(chosen.utf8()).equals(trimmed(rejected.utf8())) ? "equal_sides" : undefined;
}

function trimmed(text: Buffer): Buffer {
  let start = 0;
  let end = text.length;
  while (start < end && spaceAt(text, start) > 0) start += spaceAt(text, start);
  while (start < end) {
    let last = end - 1;
    while ((text[last]! & 0xc0) === 0x80) last--;
    if (spaceAt(text, last) === 0) break;
    end = last;
  }
  return end - start === text.length ? text : text.subarray(start, end);
}

/** The length in bytes of the space at `at`, or 0 if another character is there. */
function spaceAt(text: Buffer, at: number): number {
  const first = text[at]!;
  if (first > 0x20 && first < 0x80) return 0;
  return SPACES.find((space) => space[0] === first && space.every((byte, n) => text[at + n] === byte))?.length ?? 0;
}

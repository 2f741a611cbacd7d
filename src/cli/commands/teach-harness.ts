// `teach` with --preference or --batches: lessons by feedback, measured step by step.
import type { OwnCheck } from "../../learn/gate.ts";
import { type HarnessOptions, runHarness } from "../../learn/harness/harness.ts";
import { type OwnLesson, ownPreference } from "../../learn/harness/own-preference.ts";
import type { PreferenceName } from "../../learn/harness/preference-names.ts";
import { PREFERENCES, type Preference } from "../../learn/harness/preferences.ts";
import { type LessonReport, stepRows, summaryRows } from "../../learn/harness/report.ts";
import type { TrainableModel } from "../../learn/sequences.ts";
import type { Store } from "../../store/store.ts";
import { type ReportFlags, report } from "../options.ts";
import { columns } from "../text.ts";

export interface HarnessFlags
  extends ReportFlags,
    Partial<Pick<HarnessOptions, "batches" | "measureEvery" | "inARow">> {
  preference?: PreferenceName[];
  seed: number;
}

export async function teachByFeedback(
  store: Store,
  model: TrainableModel,
  flags: HarnessFlags,
  {
    own,
    ...options
  }: Pick<HarnessOptions, "training"> & { own: OwnLesson | undefined; ownCheck: OwnCheck | undefined },
): Promise<void> {
  const { preference: names = [], batches = 20, measureEvery = 1, inARow, seed } = flags;
  const preferences: Preference[] = names.map((name) => ({ name, ...PREFERENCES[name] }));
  if (own) preferences.push(await ownPreference(model, own, seed));
  const result = await runHarness(store, model, {
    ...options,
    preferences,
    batches,
    measureEvery,
    inARow,
    seed,
    onStep,
  });
  report(flags, { ...result, seconds: Math.round(process.uptime()) }, ({ lessons, seconds }) => {
    const adapters = [...new Set(lessons.map(({ adapter }) => adapter))].join(", ");
    return `${columns(summaryRows(result))}\n\nTrained ${adapters} in ${seconds} s.`;
  });
}

function onStep(lesson: LessonReport): void {
  const { name, sentence, heldOut, inContext, steps } = lesson;
  const [heading = [], ...rows] = stepRows(lesson);
  const [top, line] = columns([heading, rows.at(-1)!]).split("\n");
  if (steps.length === 1) {
    console.error(
      `\n${name}: "${sentence}" In context, ${inContext.toFixed(2)} on ${heldOut} held-out prompts.\n${top}`,
    );
  }
  console.error(line);
}

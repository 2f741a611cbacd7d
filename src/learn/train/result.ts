import type { Store } from "../../store/store.ts";
import { listSteps, type PairedTest, type Training, type TrainingStep } from "../../store/trainings.ts";
import { sum } from "../../trace/arithmetic.ts";
import { countingInto } from "./job.ts";

export interface TrainResult extends Pick<Training, "method" | "status" | "validations" | "notes"> {
  /** The training's id, and that of the run with its episodes. */
  training: string;
  /** `NAME@VERSION`. Null if the training stopped before it chose one. */
  adapter: string | null;
  /** Why that version was stored but not put in service, if it was not. */
  refusal: string | null;
  from: string | null;
  steps: number;
  chosenStep: number | null;
  /** Through the trainer. */
  tokens: number;
  /** Everything that was left out, by reason. */
  skipped: Record<string, number>;
  /** From here to `runs`, each is null where there was no test. */
  metric: string | null;
  before: number | null;
  after: number | null;
  difference: number | null;
  interval: [number, number] | null;
  tasks: number | null;
  clusters: number | null;
  runs: NonNullable<PairedTest["runs"]> | null;
  extras: NonNullable<PairedTest["extras"]>;
  /** This call's, loading included. The other two also count what was done before a resume. */
  seconds: number;
  trainingSeconds: number;
  evalSeconds: number;
}

export function skippedInSteps(steps: readonly Pick<TrainingStep, "skipped">[]): Record<string, number> {
  const counts: Record<string, number> = {};
  const skip = countingInto(counts);
  for (const { skipped } of steps) for (const [reason, count] of Object.entries(skipped)) skip(reason, count);
  return counts;
}

export function resultOf(store: Store, training: Training, seconds: number): TrainResult {
  const { id, method, status, validations, notes, chosen, test } = training;
  const steps = listSteps(store, id);
  return {
    training: id,
    method,
    status,
    adapter: chosen?.version ?? null,
    refusal: chosen?.refusal ?? null,
    from: training.from ?? null,
    steps: steps.length,
    chosenStep: chosen?.step ?? null,
    tokens: sum(steps.map(({ tokens }) => tokens)),
    skipped: skippedInSteps([training, ...steps]),
    validations,
    metric: training.metric ?? null,
    before: test?.before ?? null,
    after: test?.after ?? null,
    difference: test?.difference ?? null,
    interval: test?.interval ?? null,
    tasks: test?.tasks ?? null,
    clusters: test?.clusters ?? null,
    runs: test?.runs ?? null,
    extras: test?.extras ?? {},
    notes,
    seconds,
    trainingSeconds: training.seconds.training,
    evalSeconds: training.seconds.evaluation,
  };
}

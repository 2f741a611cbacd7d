// A training's stored record: a new one, or the one to resume.
import { differences, newRunId, setUpConfig, stemOf } from "../../envs/run-config.ts";
import { contentHash } from "../../envs/tasks.ts";
import { faultInAdapterName, findAdapter, requireVersion } from "../../store/adapters.ts";
import type { Store } from "../../store/store.ts";
import { findTraining, listTrainings, type Training } from "../../store/trainings.ts";
import { UsageError } from "../../trace/errors.ts";
import { referenceTo } from "./checkpoints.ts";
import type { OpenInput } from "./input.ts";
import type { Job } from "./job.ts";

type Setting = Pick<Job, "store" | "model" | "options" | "settings">;

export function chooseTraining({ store, model, options, settings }: Setting, input: OpenInput): Training {
  const { method, from, resume, redact } = options;
  const adapter = options.adapter ?? `${stemOf(input.shortName)}-${method}`;
  const fault = faultInAdapterName(adapter);
  if (fault) throw new UsageError(fault);
  // Refuses another model's adapter now, instead of after the last step.
  findAdapter(store, adapter, model.name);

  const config = {
    method,
    input: input.name,
    fingerprint: input.fingerprint,
    model: model.name,
    adapter,
    from,
    ...settings,
    sampling: options.settings,
    variables: model.variables,
    env: input.judge?.env.name,
    limits: input.judge?.env.limits,
    redact: redact && contentHash(String(redact)),
    ...setUpConfig(options),
  };
  const training: Training = {
    id: newRunId(`${stemOf(input.shortName)}-${method}`),
    method,
    input: input.name,
    baseModel: model.name,
    adapter,
    config: JSON.parse(JSON.stringify(config)),
    startedAt: Date.now(),
    updatedAt: Date.now(),
    status: "running",
    items: 0,
    checkpoint: 0,
    skipped: {},
    validations: [],
    notes: [],
    seconds: { training: 0, evaluation: 0 },
  };
  const resumed = resume ? trainingToResume(store, resume, training) : undefined;
  return (
    resumed ?? {
      ...training,
      from: from === undefined ? undefined : referenceTo(requireVersion(store, from, model.name)),
    }
  );
}

/** Undefined if nothing has been trained into this adapter by this method. */
function trainingToResume(store: Store, reference: string | true, wanted: Training): Training | undefined {
  const candidates =
    reference === true
      ? listTrainings(store).filter(({ method, adapter }) => method === wanted.method && adapter === wanted.adapter)
      : [namedTraining(store, reference)];
  const same = candidates.find(({ config }) => differences(config, wanted.config).length === 0);
  const latest = candidates[0];
  if (same || !latest) return same;
  throw new UsageError(`Cannot resume ${latest.id}: ${differences(latest.config, wanted.config).join("; ")}.`);
}

function namedTraining(store: Store, id: string): Training {
  const training = findTraining(store, id);
  if (!training) throw new UsageError(`There is no training "${id}" in ${store.home}.`);
  return training;
}

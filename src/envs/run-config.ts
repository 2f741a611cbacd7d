// What makes one run the same as another, and so which run may be resumed.
import type { ModelChoice } from "../gateway/model-choice.ts";
import { findRun, listRuns, type Run } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { UsageError } from "../trace/errors.ts";
import { newId } from "../trace/ids.ts";
import type { JsonObject } from "../trace/json.ts";
import type { Session } from "./session.ts";
import { contentHash, type TaskSelection } from "./tasks.ts";

const OPTION = "set.";
const MAY_BE_SECRET = /key|token|secret|password|credential|auth|url/i;

/** A name in lower-case letters, digits and dashes. */
export function stemOf(name: string): string {
  return (
    name
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join("-")
      .slice(0, 40)
      .replace(/-$/, "") ?? "run"
  );
}

export function newRunId(name: string): string {
  return `${stemOf(name)}-${newId().slice(0, 8)}`;
}

export interface RunSetUp extends Pick<ModelChoice, "engine" | "template" | "bridge"> {
  set?: Record<string, unknown>;
}

/** Defaults are left out. */
export function setUpConfig({ engine, template, bridge, set }: RunSetUp): Record<string, unknown> {
  return {
    engine: engine === "embedded" ? undefined : engine,
    template: template === undefined ? undefined : contentHash(template),
    bridge: bridge === false ? false : undefined,
    ...optionsOf(set),
  };
}

/** The options that a run gave its environment, but for those that were stored only as a hash. */
export function optionsOfRun({ config }: Run): JsonObject {
  const given = Object.entries(config).filter(([key]) => key.startsWith(OPTION));
  const named = given.map(([key, value]) => [key.slice(OPTION.length), value] as const);
  return Object.fromEntries(named.filter(([name]) => !MAY_BE_SECRET.test(name)));
}

export function configOf(
  { env, roles }: Session,
  { split, limit, shard }: Partial<TaskSelection>,
  { rollouts, ...setUp }: RunSetUp & { rollouts: number },
): JsonObject {
  const config: Record<string, unknown> = {
    env: env.name,
    rollouts,
    split,
    limit,
    shard: shard && `${shard.index}/${shard.count}`,
    limits: env.limits,
    ...setUpConfig(setUp),
  };
  for (const [name, { weights, settings }] of roles) {
    const { model, version } = weights ?? {};
    config[`${name}.model`] = model ? model.name : "gold";
    config[`${name}.adapter`] = version && `${version.adapter}@${version.number}`;
    config[`${name}.variables`] = model?.kind === "tokens" ? model.variables : undefined;
    config[`${name}.settings`] = settings;
  }
  return JSON.parse(JSON.stringify(config));
}

function optionsOf(set: Record<string, unknown> = {}): JsonObject {
  const options = Object.entries(set).map(([name, value]) => [
    `${OPTION}${name}`,
    MAY_BE_SECRET.test(name) ? `sha256:${contentHash([value])}` : value,
  ]);
  return JSON.parse(JSON.stringify(Object.fromEntries(options)));
}

export function differences(before: JsonObject, now: JsonObject): string[] {
  const show = (value: unknown): string => JSON.stringify(value) ?? "unset";
  return Object.keys({ ...before, ...now })
    .filter((key) => contentHash([before[key]]) !== contentHash([now[key]]))
    .map((key) => `${key} was ${show(before[key])} and is now ${show(now[key])}`);
}

/** The named run, or with `true` the latest that has this config. Undefined if the environment has never been run. */
export function runToResume(store: Store, reference: string | true, config: JsonObject): Run | undefined {
  const candidates =
    reference === true
      ? listRuns(store).filter((run) => run.env === config.env && run.config.shard === config.shard)
      : [findRun(store, reference)];
  const same = candidates.find((run) => differences(run.config, config).length === 0);
  if (same || !candidates[0]) return same;
  throw new UsageError(`Cannot resume ${candidates[0].id}: ${differences(candidates[0].config, config).join("; ")}.`);
}

/** The named run, or with `true` the environment's latest, with the options that it is now to be scored by. */
export function runToRescore(store: Store, reference: string | true, env: string, set?: Record<string, unknown>): Run {
  const run = reference === true ? listRuns(store).find((run) => run.env === env) : findRun(store, reference);
  if (!run) throw new UsageError(`There is no run of "${env}" in ${store.home}.`);
  if (run.env !== env) throw new UsageError(`${run.id} is a run of "${run.env}", not of "${env}".`);
  // An option that is left out would fall back to its default, and BIRD's answers would be scored by Spider's rules.
  const options = optionsOf(set);
  const missing = Object.keys(run.config).find((key) => key.startsWith(OPTION) && !(key in options));
  if (missing) {
    const [name, value] = [missing.slice(OPTION.length), JSON.stringify(run.config[missing])];
    throw new UsageError(`${run.id} ran with the option ${name} = ${value}. Give ${name} again to rescore it.`);
  }
  return { ...run, config: { ...run.config, ...options } };
}

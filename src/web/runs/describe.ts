import type { Run } from "../../store/runs.ts";
import type { Training } from "../../store/trainings.ts";
import { lastPart } from "../lib/format.ts";

const SILENT_AFTER_MS = 30 * 60 * 1000;

/** The weights that played a run: each agent's adapter, or else its model. */
function weightsOf({ config }: Run): string {
  const agents = Object.keys(config).flatMap((key) =>
    /^(?!set\.).*\.model$/.test(key) ? key.slice(0, -".model".length) : [],
  );
  const names = agents.map((agent) => String(config[`${agent}.adapter`] ?? lastPart(String(config[`${agent}.model`]))));
  return [...new Set(names)].join(", ");
}

export function evalTitle(run: Run): string {
  return `${run.env}${run.config.split ? ` (${run.config.split})` : ""} · ${weightsOf(run)}`;
}

export function trainingTitle({ method, input }: Training): string {
  return `${method.toUpperCase()} on ${lastPart(input)}`;
}

/** A process that was killed leaves its training "running" for ever. */
export function statusOf({ status, updatedAt }: Training): string {
  return status === "running" && Date.now() - updatedAt > SILENT_AFTER_MS ? "no news" : status;
}

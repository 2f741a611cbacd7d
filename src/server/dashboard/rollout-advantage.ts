import { groupAdvantages } from "../../objectives/grpo.ts";
import { attemptsAt, findTask, lastAttempts } from "../../store/runs.ts";
import type { Store } from "../../store/store.ts";
import { findTraining } from "../../store/trainings.ts";
import type { TraceInfo } from "../../trace/trace.ts";

/** What GRPO gives every sampled token of a rollout. It follows from the group's rewards, so training stores none. */
export function rolloutAdvantage(store: Store, { run, task, episode, rewards }: TraceInfo): number | undefined {
  const training = run && rewards ? findTraining(store, run) : undefined;
  const played = training?.method === "grpo" && task !== undefined && findTask(store, training.id, task);
  if (!played) return undefined;
  const group = lastAttempts(attemptsAt(store, played)).filter(({ scores }) => scores);
  const { scaleRewards, negativeWeight = 1 } = training.config;
  const scores = group.map(({ scores }) => scores!.reward);
  const advantage = groupAdvantages(scores, scaleRewards !== false)?.[group.findIndex(({ id }) => id === episode)];
  return advantage !== undefined && advantage < 0 ? Number(negativeWeight) * advantage : advantage;
}

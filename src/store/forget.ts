// Deleting all that one person said.
import { messageOf } from "../trace/errors.ts";
import { allVersions, type VersionRecord } from "./history.ts";
import type { Store } from "./store.ts";
import { findTraining } from "./trainings.ts";

export interface Forgotten {
  traces: number;
  feedback: number;
  /** For each adapter whose weights have learnt from either, the first version that did. */
  learnt: { adapter: string; version: number }[];
  /** Trainings on those traces that have made no version yet. Their checkpoints have learnt too. */
  unfinished: string[];
  /** False if copies may stay in the database's free space or its log, for the reason in `problem`. */
  erased: boolean;
  problem?: string;
}

/** Deletes the traces that `user` began, all feedback on them, and the feedback that `user` gave on any other. */
export function forgetUser(store: Store, user: string): Forgotten {
  const owned = "FROM traces WHERE info ->> 'owner' = ?1";
  const { traces, feedback, trainings } = store.commitDurably(() => {
    const rows: { id: string }[] = store
      .sql(`DELETE FROM feedback WHERE data ->> 'user' = ?1 OR trace IN (SELECT id ${owned}) RETURNING id`)
      .all(user);
    const feedback = rows.map(({ id }) => id);
    const trained: { training: string }[] = store
      .sql("DELETE FROM training_users WHERE user = ? RETURNING training")
      .all(user);
    const trainings = trained.map(({ training }) => training);
    return { feedback, trainings, traces: Number(store.sql(`DELETE ${owned}`).run(user).changes) };
  });

  const problem = eraseDeleted(store);
  const learnt = firstToLearn(store, new Set([...feedback, ...trainings]));
  const unfinished = trainings.filter((id) => !findTraining(store, id)!.chosen);
  return { traces, feedback: feedback.length, learnt, unfinished, erased: problem === undefined, problem };
}

/** Returns what went wrong. Throwing would lose the one chance to say which weights have learnt from the deleted rows. */
function eraseDeleted(store: Store): string | undefined {
  try {
    // Deleted words stay in the text index until it is merged.
    store.sql("INSERT INTO message_text (message_text) VALUES ('optimize')").run();
    // Deleted rows linger in the file's free space and in the log until both are written anew.
    store.sql("VACUUM").run();
    const { busy } = store.sql("PRAGMA wal_checkpoint(TRUNCATE)").get();
    return busy === 0 ? undefined : "another process was reading it";
  } catch (error) {
    return messageOf(error);
  }
}

/**
 * `sources` are the ids of feedback and of trainings. A refused version has learnt too, and so has any that was trained
 * from one that had. An adapter in which all of those have lost their weights is left out.
 */
function firstToLearn(store: Store, sources: ReadonlySet<string>): Forgotten["learnt"] {
  const learnt = new Map<string, VersionRecord>();
  for (const version of allVersions(store)) {
    const { adapter, number, parent, origin } = version;
    const own = "feedback" in origin ? origin.feedback : "training" in origin ? [origin.training] : [];
    const from = ("training" in origin && origin.from) || `${adapter}@${parent}`;
    if (own.some((id) => sources.has(id)) || learnt.has(from)) learnt.set(`${adapter}@${number}`, version);
  }
  const versions = [...learnt.values()];
  const adapters = new Set(versions.filter(({ pruned }) => !pruned).map(({ adapter }) => adapter));
  return [...adapters].map((adapter) => ({
    adapter,
    version: versions.find((one) => one.adapter === adapter)!.number,
  }));
}

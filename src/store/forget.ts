// Deleting all that one person said.
import type { Store } from "./store.ts";

export interface Forgotten {
  traces: number;
  feedback: number;
  /** For each adapter whose weights have learnt from that feedback, the first version that did. */
  learnt: { adapter: string; version: number }[];
  /** False if another process was reading, so that copies may stay in the write-ahead log until it is next emptied. */
  erased: boolean;
}

/** Deletes the traces that `user` began, all feedback on them, and the feedback that `user` gave on any other. */
export function forgetUser(store: Store, user: string): Forgotten {
  const owned = "FROM traces WHERE info ->> 'owner' = ?1";
  const { traces, feedback } = store.commitDurably(() => {
    const rows: { id: string }[] = store
      .sql(`DELETE FROM feedback WHERE data ->> 'user' = ?1 OR trace IN (SELECT id ${owned}) RETURNING id`)
      .all(user);
    const feedback = rows.map(({ id }) => id);
    return { feedback, traces: Number(store.sql(`DELETE ${owned}`).run(user).changes) };
  });

  // Deleted words stay in the text index until it is merged.
  store.sql("INSERT INTO message_text (message_text) VALUES ('optimize')").run();
  // Deleted rows linger in the file's free space and in the log until both are written anew.
  store.sql("VACUUM").run();
  const { busy } = store.sql("PRAGMA wal_checkpoint(TRUNCATE)").get();

  return { traces, feedback: feedback.length, learnt: firstToLearn(store, feedback), erased: busy === 0 };
}

/** A refused version has learnt too, and keeps its weights. An adapter with no weights left from then on has not. */
function firstToLearn(store: Store, feedback: string[]): Forgotten["learnt"] {
  const rows: Forgotten["learnt"] = store
    .sql(
      `SELECT adapter, version FROM (
         SELECT adapter, min(number) AS version FROM versions, json_each(data, '$.origin.feedback') AS made
         WHERE made.value IN (SELECT value FROM json_each(?)) GROUP BY adapter
       ) AS firsts
       WHERE EXISTS (SELECT 1 FROM versions WHERE adapter = firsts.adapter AND number >= version AND NOT pruned)`,
    )
    .all(JSON.stringify(feedback));
  return rows.map(({ adapter, version }) => ({ adapter, version }));
}

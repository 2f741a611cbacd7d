// Deleting all that one person said.
import type { Feedback } from "./feedback.ts";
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
    const rows: { data: string }[] = store
      .sql(`DELETE FROM feedback WHERE data ->> 'user' = ?1 OR trace IN (SELECT id ${owned}) RETURNING data`)
      .all(user);
    const feedback = rows.map(({ data }): Feedback => JSON.parse(data));
    return { feedback, traces: Number(store.sql(`DELETE ${owned}`).run(user).changes) };
  });

  // Deleted words stay in the text index until it is merged.
  store.sql("INSERT INTO message_text (message_text) VALUES ('optimize')").run();
  // Deleted rows linger in the file's free space and in the log until both are written anew.
  store.sql("VACUUM").run();
  const { busy } = store.sql("PRAGMA wal_checkpoint(TRUNCATE)").get();

  const firsts = new Map<string, number>();
  for (const one of feedback) {
    if (one.status === "trained") firsts.set(one.adapter, Math.min(one.version, firsts.get(one.adapter) ?? Infinity));
  }
  const learnt = [...firsts].map(([adapter, version]) => ({ adapter, version }));
  return { traces, feedback: feedback.length, learnt, erased: busy === 0 };
}

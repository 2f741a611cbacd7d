// Notices how learning goes. The store is the record, so this also sees the updates of other processes on this home.
import type { FeedbackQueue } from "../../learn/feedback/queue.ts";
import type { UpdateRecord } from "../../store/feedback.ts";
import type { Store } from "../../store/store.ts";

const EVERY_MS = 1000;

export interface LearningListener {
  onUpdate(update: UpdateRecord): void;
  /** Once for each spell in which a fault keeps feedback waiting. */
  onStall(pending: number): void;
}

/** Returns a function that takes a last look, and stops. */
export function watchLearning(store: Store, queue: FeedbackQueue, listener: LearningListener): () => void {
  let seen: number = store.sql("SELECT coalesce(max(seq), 0) AS seq FROM updates").get().seq;
  let stalled = false;

  function look(): void {
    const { pending, trouble } = queue.state();
    if (trouble !== undefined && !stalled) listener.onStall(pending);
    stalled = trouble !== undefined;
    try {
      for (const { seq, data } of store.sql("SELECT seq, data FROM updates WHERE seq > ? ORDER BY seq").all(seen)) {
        seen = seq;
        listener.onUpdate(JSON.parse(data));
      }
    } catch {
      // A store that cannot be read fails requests, which report it. From a timer it would end the process.
    }
  }

  const timer = setInterval(look, EVERY_MS).unref();
  return () => {
    clearInterval(timer);
    look();
  };
}

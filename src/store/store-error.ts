import { messageOf } from "../trace/errors.ts";

/** A write failed through no fault of its own, and was undone. The same write may succeed later. */
export class StoreError extends Error {
  override name = "StoreError";
  /** For an HTTP caller. */
  readonly status: number;

  constructor(message: string, status: number, cause?: unknown) {
    super(`The store cannot be written: ${message}`, { cause });
    this.status = status;
  }
}

/** By SQLite's message, since the driver leaves the result code off some errors. */
const FAULTS = new Map<string, [status: number, explanation: string]>([
  ["database or disk is full", [507, "the disk is full. Free some space, or run `turnloom prune`."]],
  ["disk I/O error", [507, "the disk refused the write. It may be full, over a quota or failing."]],
  ["database is locked", [503, "another process has kept it locked. Try again once that has finished."]],
  ["attempt to write a readonly database", [503, "its folder is read-only, or belongs to another user."]],
  ["database disk image is malformed", [500, "its file is damaged. Restore a backup."]],
]);

/** Any other error is the write's own, and comes back as it is. */
export function explained(error: unknown): unknown {
  const fault = FAULTS.get(messageOf(error));
  return fault ? new StoreError(fault[1], fault[0], error) : error;
}

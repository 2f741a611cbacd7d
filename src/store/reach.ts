// Which traces and adapters a key reaches.
import { CallError } from "../trace/errors.ts";
import { hasScope, type Permit, reaches } from "../trace/permit.ts";
import type { Trace } from "../trace/trace.ts";
import { findAdapter } from "./adapters.ts";
import { isTied } from "./keys.ts";
import type { Store } from "./store.ts";
import { type FoundCall, findCall, findTrace, loadHead, tracesWithCall } from "./traces.ts";

/** `name` may be an alias. A key that is not tied reaches the adapters that no key has been tied to. */
export function reachesAdapter(store: Store, permit: Permit, name: string): boolean {
  if (hasScope(permit, "admin")) return true;
  const adapter = findAdapter(store, name)?.name ?? name;
  return permit.adapters.length === 0 ? !isTied(store, adapter) : tiedName(permit, adapter) !== undefined;
}

/** The permit's own spelling of an adapter's name, in which case does not count. */
export function tiedName({ adapters }: Permit, name: string): string | undefined {
  return adapters.find((adapter) => adapter.toLowerCase() === name.toLowerCase());
}

export function checkAdapterReach(store: Store, permit: Permit, name: string): void {
  if (reachesAdapter(store, permit, name)) return;
  throw new CallError("unauthorized", `This key is not tied to the adapter "${name}".`, { status: 403 });
}

/** Throws for the id of another key's trace or reply just as `findTrace` does for an id that is not there. */
export function checkTraceReach(store: Store, permit: Permit, id: string): void {
  if (hasScope(permit, "admin")) return;
  const holders = tracesWithCall(store, id);
  const heads = (holders.length > 0 ? holders : [id]).flatMap((trace) => loadHead(store, trace) ?? []);
  if (heads.every(({ info }) => reaches(permit, info))) return;
  throw new CallError("not_found", `No reply or trace has the id "${id}".`, { param: "id" });
}

/** A trace keeps what a hook kept from its caller, or added to a prompt. Only admins read such a trace's text. */
export function mayReadText(store: Store, permit: Permit, trace: string): boolean {
  const hooked = `SELECT 1 FROM traces JOIN calls ON seq = trace, json_each(data, '$.flags')
    WHERE traces.id = ? AND value IN ('request_rewritten', 'reply_rewritten', 'reply_withheld')`;
  return hasScope(permit, "admin") || store.sql(hooked).get(trace) === undefined;
}

export function findOwnTrace(store: Store, permit: Permit, id: string): Trace {
  checkTraceReach(store, permit, id);
  return findTrace(store, id);
}

export function findOwnCall(store: Store, permit: Permit, id: string): FoundCall {
  checkTraceReach(store, permit, id);
  return findCall(store, id);
}

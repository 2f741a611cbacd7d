// Other names for adapters, as CLaaS's clients use them: `team/bot` is known as `team/bot-init` and `team/bot-latest`,
// and in a request's `model` also as `team-bot-latest`. The adapter itself is named `team-bot`.
import { CallError } from "../trace/errors.ts";
import { type Adapter, addAdapter, dashed, findAdapter, listAdapters } from "./adapters.ts";
import type { Store } from "./store.ts";

const SUFFIXES = ["-init", "-latest"];

/**
 * Makes the adapter for an id, or sends the one that has it back to the base model's weights, keeping its history.
 * Returns its `-init` alias.
 */
export function initAdapter(store: Store, id: string, baseModel: string, shape: Adapter["shape"]): string {
  const stem = id.replace(/-latest$/, "");
  const name = dashed(stem);
  const aliases = SUFFIXES.map((suffix) => `${stem}${suffix}`);
  store.commitDurably(() => {
    const known = aliasesOf(store, name);
    const ours = known.length === 0 ? stem === name : known.includes(aliases[0]!);
    const holders = [name, ...aliases.map(dashed)].flatMap((taken) => findAdapter(store, taken) ?? []);
    const other = holders.find((holder) => !ours || holder.name.toLowerCase() !== name.toLowerCase());
    if (other) throw new CallError("conflict", `"${id}" would share a name with the adapter "${other.name}".`);
    const adapter = addAdapter(store, name, baseModel).name;
    store
      .sql("UPDATE adapters SET head = 0, pinned = NULL, shape = ? WHERE name = ?")
      .run(JSON.stringify(shape), adapter);
    for (const alias of aliases)
      store.sql("REPLACE INTO aliases VALUES (?, ?, ?, 0)").run(dashed(alias), alias, adapter);
  });
  return aliases[0]!;
}

export function aliasesOf(store: Store, adapter: string): string[] {
  const rows: { spelling: string }[] = store
    .sql("SELECT spelling FROM aliases WHERE adapter = ? AND NOT deleted ORDER BY spelling")
    .all(adapter);
  return rows.map(({ spelling }) => spelling);
}

/** Each adapter's aliases, or its name where it has none. */
export function adapterIds(store: Store, baseModel: string | undefined): string[] {
  const adapters = listAdapters(store).filter((adapter) => adapter.baseModel === baseModel);
  return adapters.flatMap(({ name }) => {
    const aliases = aliasesOf(store, name);
    return aliases.length > 0 ? aliases : [name];
  });
}

/** The weights stay. False if there is no such alias. */
export function removeAlias(store: Store, alias: string): boolean {
  const remove = store.sql("UPDATE aliases SET deleted = 1 WHERE name = ? AND ? IN (name, spelling) AND NOT deleted");
  return store.commitDurably(() => remove.run(dashed(alias), alias).changes > 0);
}

/** Whether `name` once named an adapter. A request for it must not be answered by another. */
export function wasDeleted(store: Store, name: string): boolean {
  const query = `SELECT 1 FROM adapters WHERE name = ?1 AND deleted UNION ALL SELECT 1 FROM aliases WHERE name = ?1 AND deleted`;
  return store.sql(query).get(dashed(name)) !== undefined;
}

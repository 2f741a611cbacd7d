import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, test } from "vitest";
import { MIGRATIONS, migrate } from "../../src/store/schema.ts";
import { openStore } from "../../src/store/store.ts";
import { loadTrace, saveInfo } from "../../src/store/traces.ts";
import { scratchStore } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";

const NEXT = MIGRATIONS.length + 1;

const FIRST = `CREATE TABLE parents (id INTEGER PRIMARY KEY);
  CREATE TABLE children (parent REFERENCES parents ON DELETE CASCADE);
  INSERT INTO parents VALUES (1); INSERT INTO children VALUES (1);`;
const RESHAPE = `CREATE TABLE named (id INTEGER PRIMARY KEY, name); INSERT INTO named SELECT id, 'a' FROM parents;
  DROP TABLE parents; ALTER TABLE named RENAME TO parents;`;

function firstRelease() {
  const db = new DatabaseSync(":memory:");
  migrate(db, [FIRST]);
  return db;
}

test("migrations run once and in order, and reshaping a table loses no row that refers to it", () => {
  const db = firstRelease();
  const migrations = [FIRST, RESHAPE, "UPDATE parents SET name = name || 'b'"];
  migrate(db, migrations);
  migrate(db, migrations);
  expect(db.prepare("SELECT name FROM children JOIN parents ON id = parent").all()).toEqual([{ name: "ab" }]);
  db.exec("DELETE FROM parents");
  expect(db.prepare("SELECT * FROM children").all()).toEqual([]);
});

test.each([
  ["SELECT missing FROM parents", /no such column/],
  ["DELETE FROM parents", /rows of children without their parents/],
])("an upgrade whose last step is %j changes nothing", (last, message) => {
  const db = firstRelease();
  expect(() => migrate(db, [FIRST, RESHAPE, last])).toThrow(message);
  expect(db.prepare("SELECT * FROM parents, pragma_user_version").all()).toEqual([{ id: 1, user_version: 1 }]);
});

test.each(["closed", "killed"])("a store that a newer release left when it was %s is refused untouched", (ending) => {
  const store = scratchStore();
  store.sql(`PRAGMA user_version = ${NEXT}`).run();
  const home = scratchFolder();
  if (ending === "closed") store.sql("PRAGMA wal_checkpoint(TRUNCATE)").get();
  const files = ending === "closed" ? ["turnloom.db"] : ["turnloom.db", "turnloom.db-wal"];
  for (const name of files) cpSync(join(store.home, name), join(home, name));
  const contents = () => files.map((name) => readFileSync(join(home, name), "base64"));
  const before = contents();
  expect(() => openStore(home)).toThrow(/newer Turnloom.*Upgrade/);
  expect(contents()).toEqual(before);
});

test("a process stops writing once a newer release has upgraded its store", async () => {
  const store = scratchStore();
  const write = (id: string) => store.commit(() => saveInfo(store, { id, startedAt: 0 }));
  await write("before");
  const newer = openStore(store.home);
  newer.sql(`PRAGMA user_version = ${NEXT}`).run();
  newer.close();
  await expect(write("after")).rejects.toThrow(/newer Turnloom has upgraded it/);
  expect(loadTrace(store, "after")).toBeUndefined();
});

import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { DatabaseSync } from "@photostructure/sqlite";
import { describe, expect, test } from "vitest";
import { LIMITS } from "../../../src/envs/sql/sandbox/protocol.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { ENDLESS, forEver, PETS, query, resultOf, rowsOf, sqliteFile } from "./fixtures.ts";

const pets = { script: PETS };

const filesIn = (folder: string) =>
  readdirSync(folder).map((name) => [name, readFileSync(join(folder, name)), statSync(join(folder, name)).mtimeMs]);

describe("what is refused", () => {
  const REFUSED = [
    "INSERT INTO owners VALUES (3, 'Cy')",
    "UPDATE pets SET age = 0",
    "DELETE FROM pets RETURNING *",
    "WITH x AS (SELECT 1) DELETE FROM pets",
    "DROP TABLE pets",
    "CREATE TEMP TABLE pets (a)",
    "ATTACH 'FOLDER/other.db' AS other",
    "ATTACH ':memory:' AS other",
    "VACUUM INTO 'FOLDER/copy.db'",
    "PRAGMA query_only = OFF",
    "PRAGMA hard_heap_limit = 0",
    "SELECT * FROM pragma_database_list",
    "BEGIN",
    "-- nothing",
  ];

  test("writes, ATTACH and PRAGMA are refused, and change neither a file nor a database in memory", async () => {
    const path = sqliteFile(PETS);
    const before = filesIn(dirname(path));
    for (const database of [{ path }, pets]) {
      for (const sql of REFUSED) {
        const result = await query(database, sql.replace("FOLDER", dirname(path)));
        expect(result, sql).toEqual({ kind: "error", message: "only SELECT is allowed" });
      }
      expect(await rowsOf(database, "SELECT SUM(age) FROM pets")).toEqual([[20]]);
    }
    expect(filesIn(dirname(path))).toEqual(before);
  });

  test.each(["SELECT 1; SELECT 2", "SELECT 1; DROP TABLE pets", "SELECT 1;; /* */ ; nonsense"])(
    "the stacked statements %j are refused",
    async (sql) => expect(await query(pets, sql)).toEqual({ kind: "error", message: "only one statement is allowed" }),
  );

  test("a semicolon in a string or a comment, or at the end, is not a second statement", async () => {
    expect(await rowsOf(pets, "SELECT 'a;b' /* ; */;; -- done; really")).toEqual([["a;b"]]);
  });

  test("a NUL cannot hide the rest of a statement", async () => {
    expect(await query(pets, "SELECT 1\0 WHERE 0")).toMatchObject({ message: "the SQL holds a NUL character" });
  });

  test("SQLite's own error reaches the caller", async () => {
    expect(await query(pets, "SELECT nmae FROM pets")).toEqual({ kind: "error", message: "no such column: nmae" });
    expect(await query(pets, "SELECT load_extension('x')")).toMatchObject({ kind: "error" });
  });
});

describe("limits", () => {
  const LONG_CALL = "SELECT instr(printf('%.*c', 8000000, 'a'), printf('%.*c', 4000000, 'a') || 'b')";

  test.each([
    ["an endless recursive query", ENDLESS],
    ["one long function call", LONG_CALL],
  ])("%s times out, the CPU is freed, and the next query works", async (_, sql) => {
    expect(await query(pets, sql, 100)).toEqual({ kind: "timeout", message: "stopped after 0.1 s" });
    // A thread left spinning would use CPU in every one of these pauses.
    const busyMicroseconds = async () => {
      const before = process.cpuUsage();
      await setTimeout(100);
      return process.cpuUsage(before).user;
    };
    await expect.poll(busyMicroseconds, { timeout: 10_000 }).toBeLessThan(3000);
    expect(await rowsOf(pets, "SELECT COUNT(*) FROM pets")).toEqual([[4]]);
  });

  test("time spent waiting for a worker is not counted against a query", async () => {
    const slow = Array.from({ length: 8 }, () => query(pets, ENDLESS, 150));
    expect(await query(pets, "SELECT 1", 150)).toMatchObject({ rows: [[1]] });
    expect((await Promise.all(slow)).map(({ kind }) => kind)).toEqual(Array(8).fill("timeout"));
  });

  test("a memory bomb is an error, and the next query works", async () => {
    const sorted = await query(pets, forEver("SELECT zeroblob(4000000) FROM n ORDER BY i DESC"));
    expect(sorted).toEqual({ kind: "error", message: "out of memory" });
    expect(await query(pets, "SELECT zeroblob(1000000000)")).toMatchObject({ message: "string or blob too big" });
    expect(await rowsOf(pets, "SELECT 1")).toEqual([[1]]);
  });

  test("an endless result is capped, by its rows or by its bytes", async () => {
    const narrow = await resultOf(pets, forEver("SELECT i FROM n"));
    expect([narrow.capped, narrow.rows.length]).toEqual([true, LIMITS.rows]);
    const wide = await resultOf(pets, forEver("SELECT zeroblob(10000000) FROM n"));
    expect([wide.capped, wide.rows.length]).toEqual([true, 3]);
  });

  test("SQL that overflows the stack is an error, and the next query works", async () => {
    const nested = `SELECT * FROM ${"(SELECT * FROM ".repeat(5000)}pets${")".repeat(5000)}`;
    expect(await query(pets, nested)).toMatchObject({ kind: "error" });
    expect(await rowsOf(pets, "SELECT COUNT(*) FROM pets")).toEqual([[4]]);
  });
});

describe("what is read", () => {
  test("big integers, blobs, bad UTF-8, NULs and same-named columns survive", async () => {
    const sql = `SELECT 9007199254740993 AS a, x'00ff' AS a, CAST(x'61e962' AS TEXT), 'a' || char(0) || 'b', '', NULL, 1.5`;
    const { columns, rows } = await resultOf(pets, sql);
    expect(columns.slice(0, 2)).toEqual(["a", "a"]);
    expect(rows).toEqual([[9007199254740993n, new Uint8Array([0, 255]), "a\ufffdb", "a\0b", "", null, 1.5]]);
  });

  test("double quotes make a string where no column has that name", async () => {
    expect(await rowsOf(pets, 'SELECT "name" FROM pets WHERE kind = "dog"')).toEqual([["Rex"]]);
  });

  test("views, full-text tables, JSON, the clock and random() work on a file with an awkward name", async () => {
    const extras = `CREATE VIEW cats AS SELECT * FROM pets WHERE kind = 'cat';
      CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('good dog');`;
    const path = sqliteFile(PETS + extras, join(scratchFolder(), "é #1 %20.db"));
    const sql = `SELECT (SELECT COUNT(*) FROM cats), (SELECT body FROM notes WHERE notes MATCH 'dog'),
      (SELECT SUM(value) FROM json_each('[1, 2]')), date('now') > '2024', typeof(random())`;
    expect(await rowsOf({ path }, sql)).toEqual([[2, "good dog", 3, 1, "integer"]]);
  });

  test("a WAL database shows what is only in its log, follows later commits, and is never touched", async () => {
    const path = sqliteFile(`PRAGMA journal_mode = WAL; ${PETS}`);
    const count = async () => {
      const before = filesIn(dirname(path));
      const rows = await rowsOf({ path }, "SELECT COUNT(*) FROM owners");
      expect(filesIn(dirname(path))).toEqual(before);
      return rows[0]![0];
    };
    expect(await count()).toBe(2);
    const writer = new DatabaseSync(path);
    writer.exec("INSERT INTO owners VALUES (3, 'Cy')");
    expect(await count()).toBe(3);
    writer.exec("INSERT INTO owners VALUES (4, 'Di'); BEGIN; INSERT INTO owners VALUES (5, 'Ed')");
    expect(await count()).toBe(4);
    writer.close();
  });

  test("a file that cannot be read is the caller's error, with its path and the cause", async () => {
    const path = join(scratchFolder(), "notes.db");
    await expect(query({ path }, "SELECT 1")).rejects.toThrow(/notes\.db: ENOENT/);
    writeFileSync(path, "not a database ".repeat(100));
    await expect(query({ path }, "SELECT 1")).rejects.toThrow(/notes\.db: file is not a database/);
    const wide = sqliteFile(`PRAGMA encoding = 'UTF-16'; ${PETS}`);
    await expect(query({ path: wide }, "SELECT 1")).rejects.toThrow(/UTF-16/);
  });
});

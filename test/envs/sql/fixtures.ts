import { existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { DatabaseSync } from "@photostructure/sqlite";
import { runGold } from "../../../src/envs/sql/gold.ts";
import type { Database } from "../../../src/envs/sql/sandbox/protocol.ts";
import { runSql } from "../../../src/envs/sql/sandbox/sandbox.ts";
import { scratchFolder } from "../../support/scratch.ts";

export const SPIDER = fileURLToPath(new URL("../../../../shared/data/spider", import.meta.url));
export const hasSpider = existsSync(SPIDER);
export const NO_SPIDER = "../shared/data/spider is absent";

export const PETS = `
  CREATE TABLE owners (id INTEGER PRIMARY KEY, name TEXT);
  INSERT INTO owners VALUES (1, 'Ada'), (2, 'Bo');
  CREATE TABLE pets (name TEXT, kind TEXT, age INTEGER, weight REAL, owner_id INTEGER REFERENCES owners(id));
  INSERT INTO pets VALUES
    ('Rex', 'dog', 9, 30.5, 1), ('Tom', 'cat', 5, 4.25, 1), ('Kit', 'cat', 5, 3.5, 2), ('Pip', 'bird', 1, NULL, 2);`;

const FOR_EVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";
export const forEver = (select: string) => `${FOR_EVER} ${select}`;
export const ENDLESS = forEver("SELECT COUNT(*) FROM n");

/** Written by another SQLite than the sandbox's. */
export function sqliteFile(script: string, path = join(scratchFolder(), "pets.sqlite")) {
  mkdirSync(dirname(path), { recursive: true });
  const db = new DatabaseSync(path);
  db.exec(`PRAGMA synchronous = OFF; ${script}`);
  db.close();
  return path;
}

export const query = (database: Database, sql: string, timeoutMs = 30_000) => runSql({ database, sql, timeoutMs });

export async function resultOf(database: Database, sql: string) {
  const result = await query(database, sql);
  if (result.kind !== "rows") throw new Error(`${result.message}: ${sql}`);
  return result;
}

export const rowsOf = async (database: Database, sql: string) => (await resultOf(database, sql)).rows;
export const goldOf = (database: Database, sql: string) => runGold((text) => query(database, text), sql);

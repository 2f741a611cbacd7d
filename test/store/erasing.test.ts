import { chmodSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { indexSlice } from "../../src/server/dashboard/text-index.ts";
import { backUp } from "../../src/store/backup.ts";
import { forgetUser } from "../../src/store/forget.ts";
import { pruneStore } from "../../src/store/prune/prune.ts";
import { openStore, type Store } from "../../src/store/store.ts";
import { loadTrace, saveTrace } from "../../src/store/traces.ts";
import { scratchStore } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";

const SHARED = "You are helpful. ".repeat(50);

function addTrace(store: Store, owner: string, startedAt: number, texts: string[]) {
  const usual = { sampled: false, tokens: Uint32Array.of(1), logprobs: new Float32Array(), createdAt: startedAt };
  const nodes = texts.map((content) => ({ ...usual, message: { role: "user" as const, content } }));
  store.commitDurably(() => saveTrace(store, { info: { id: owner, owner, startedAt }, nodes, calls: [] }));
}

const filesIn = (home: string) => readdirSync(home).map((name) => join(home, name));

test.each([
  ["forget", (store: Store) => forgetUser(store, "ann")],
  ["prune", (store: Store) => pruneStore(store, { before: 2 })],
])("%s leaves no short, long or indexed text in any file, and keeps a body that another shares", async (_, erase) => {
  const store = scratchStore();
  addTrace(store, "ann", 1, [SHARED, "zebracode", "Her long quokka. ".repeat(50)]);
  addTrace(store, "bo", 3, [SHARED, "Hi"]);
  while (await indexSlice(store));
  const { text } = store.sql("SELECT text FROM bodies ORDER BY id DESC").get();
  const found = () =>
    ["zebracode", "quokka", Buffer.from(text)].map((needle) =>
      filesIn(store.home).some((file) => readFileSync(file).includes(needle)),
    );
  expect(found()).toEqual([true, true, true]);
  await erase(store);
  expect(found()).toEqual([false, false, false]);
  expect(loadTrace(store, "bo")!.nodes.map(({ message }) => message.content)).toEqual([SHARED, "Hi"]);
});

test("forget still reports what it deleted when the database cannot be rewritten", () => {
  const store = scratchStore();
  addTrace(store, "ann", 1, ["Hi"]);
  function sql(text: string) {
    if (text === "VACUUM") throw new Error("database or disk is full");
    return store.sql(text);
  }
  const forgotten = forgetUser({ ...store, sql }, "ann");
  expect(forgotten).toMatchObject({ traces: 1, erased: false, problem: expect.stringContaining("disk is full") });
});

test.skipIf(process.platform === "win32")("a store and its backup are private in folders that are not", async () => {
  const [home, copy] = [scratchFolder(), scratchFolder()];
  for (const folder of [home, copy]) chmodSync(folder, 0o755);
  const store = openStore(home);
  onTestFinished(() => store.close());
  addTrace(store, "ann", 1, ["Hi"]);
  await backUp(store, copy);
  const modes = [home, copy].flatMap(filesIn).map((file) => statSync(file).mode & 0o777);
  expect(modes).toEqual([0o600, 0o600, 0o600, 0o600]);
});

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { evaluate } from "../../src/envs/evaluate.ts";
import { serveModel } from "../../src/server/serve.ts";
import { findHead, findVersion, versionAt } from "../../src/store/adapters.ts";
import { listFeedback } from "../../src/store/feedback.ts";
import { forgetUser } from "../../src/store/forget.ts";
import { pinVersion, rollBack, useVersion } from "../../src/store/history.ts";
import { holdVersion } from "../../src/store/locks.ts";
import { deleteAdapter, pruneVersions } from "../../src/store/pruning.ts";
import { type Publication, publishVersion } from "../../src/store/publish-version.ts";
import type { Store } from "../../src/store/store.ts";
import { letters } from "../learn/train/harness.ts";
import { scratchStore, scriptedModel } from "../support/gateway.ts";
import { learningServer } from "../support/learning-server.ts";
import { listTraces } from "../support/traces.ts";

const REFUSED = { gate: async () => ({ passed: false, reason: "Bad.", checks: [] }) };

function publish(store: Store, changes: Partial<Publication> = {}) {
  return publishVersion(store, {
    adapter: "notes",
    baseModel: "base",
    replaces: findHead(store, "notes", "base"),
    origin: { feedback: [], update: "update" },
    save: async (folder) => void mkdirSync(folder),
    ...changes,
  });
}

const foldersIn = (store: Store) =>
  readdirSync(join(store.home, "adapters/notes"))
    .map(Number)
    .sort((a, b) => a - b);

test("a rollback follows what each version was trained from, past refused ones, down to the base model", async () => {
  const store = scratchStore();
  for (const changes of [{}, REFUSED, REFUSED, {}]) await publish(store, changes);
  expect([rollBack(store, "notes").serving, rollBack(store, "notes").serving]).toEqual([1, 0]);
  expect(findVersion(store, "notes", "base")).toBeUndefined();
  expect(() => rollBack(store, "notes")).toThrow(/already serves the base/);
  expect(useVersion(store, "notes", 2)).toMatchObject({ serving: 2, head: 2 });
  expect(() => useVersion(store, "notes", 9)).toThrow(/no version "notes@9"/);
});

test("an update that a rollback overtook is not published, and what it saved is discarded", async () => {
  const store = scratchStore();
  const replaces = await publish(store);
  rollBack(store, "notes");
  const discard = vi.fn(async ({ folder }: { folder: string }) => expect(existsSync(folder)).toBe(true));
  expect(await publish(store, { replaces, discard })).toBeUndefined();
  expect(discard).toHaveBeenCalledOnce();
});

test("pruning spares lessons, the pin, the newest, the last of each recent day and three refused versions", async () => {
  const store = scratchStore();
  const now = vi.spyOn(Date, "now");
  const made: [daysAgo: number, changes?: Partial<Publication>][] = [
    [90, { origin: { lesson: "Be brief" } }],
    ...[80, 70, 60, 5, 5, 0, 0, 0].map((daysAgo): [number] => [daysAgo]),
    ...Array(4).fill([0, REFUSED]),
  ];
  for (const [daysAgo, changes] of made) {
    now.mockReturnValue((100 - daysAgo) * 86_400_000);
    await publish(store, changes);
  }
  pinVersion(store, "notes", 2);
  onTestFinished(holdVersion(store, versionAt(store, "notes", 3)));
  await pruneVersions(store, "notes", { newest: 2 });
  now.mockRestore();
  expect(foldersIn(store)).toEqual([1, 2, 3, 6, 8, 9, 11, 12, 13]);
  expect(() => useVersion(store, "notes", 7)).toThrow(/pruned/);
  useVersion(store, "notes", 8);
  expect(rollBack(store, "notes")).toMatchObject({ serving: 6, pinned: true });
});

test("the version that an eval plays, or that a server was started on, is pruned only afterwards", async () => {
  const store = scratchStore();
  const scripted = await scriptedModel(() => "ok");
  const model = {
    ...scripted,
    name: "base",
    sampler: { ...scripted.sampler, supports: new Set(["versions"] as const) },
  };
  for (let count = 0; count < 4; count++) await publish(store);
  const server = await serveModel(store, model, { adapter: "notes@2" });
  const prune = () => pruneVersions(store, "notes", { newest: 1 });
  const meanwhile: number[][] = [];
  const env = letters({ setup: async () => void meanwhile.push(await prune()) });
  await evaluate(env, { home: store, model, adapter: "notes@1", limit: 1 });
  expect([meanwhile, await prune()]).toEqual([[[3]], [1]]);
  await server.close();
  expect(await prune()).toEqual([2]);
  expect(() => holdVersion(store, versionAt(store, "notes", 2))).toThrow(/pruned/);
});

test("another process's hold on a version lasts until that process is killed", async () => {
  const store = scratchStore();
  for (let count = 0; count < 2; count++) await publish(store);
  const script = `
    const { holdVersion } = await import("./src/store/locks.ts");
    const { openStore } = await import("./src/store/store.ts");
    globalThis.release = holdVersion(openStore(process.argv[1]), { adapter: "notes", number: 1 });
    console.log("held");
    process.stdin.resume();`;
  const child = spawn(process.execPath, [
    "--import",
    "./scripts/run-typescript.mjs",
    "--input-type=module",
    "-e",
    script,
    store.home,
  ]);
  onTestFinished(() => void child.kill());
  await once(child.stdout, "data");
  expect(await pruneVersions(store, "notes", { newest: 1 })).toEqual([]);
  child.kill("SIGKILL");
  await once(child, "exit");
  expect(await pruneVersions(store, "notes", { newest: 1 })).toEqual([1]);
});

test("a deleted adapter's name can be used again, and its numbers are not", async () => {
  const store = scratchStore();
  await publish(store);
  await deleteAdapter(store, "notes");
  expect(foldersIn(store)).toEqual([]);
  expect(await publish(store, { baseModel: "other" })).toMatchObject({ number: 2 });
});

test("forgetting a user leaves none of their words in any file, and everyone else's", async () => {
  const { chat, send, store } = await learningServer(await scriptedModel(["OK."]));
  const say = (user: string, content: string) => chat({ user, messages: [{ role: "user", content }] });
  const [anns, bos] = [await say("ann", "zebracode one"), await say("bo", "harmless")];
  await send({ id: anns, feedback: "zebracode two" });
  await send({ id: bos, feedback: "zebracode three", user: "ann" });
  await send({ id: bos, feedback: "Fine." });
  const everything = () =>
    readdirSync(store.home)
      .map((name) => readFileSync(join(store.home, name), "latin1"))
      .join();
  expect(everything()).toContain("zebracode");

  expect(forgetUser(store, "ann")).toMatchObject({ traces: 1, feedback: 2, erased: true });
  expect([everything().includes("zebracode"), everything().includes("harmless")]).toEqual([false, true]);
  expect([listTraces(store).length, listFeedback(store, { limit: 9 }).total]).toEqual([1, 1]);
});

test("a call that is running when its user is forgotten brings nothing of their trace back", async () => {
  const model = await scriptedModel((prompt) => {
    if (prompt.includes("Again")) forgetUser(store, "ann");
    return "OK.";
  });
  const { reply, store } = await learningServer(model);
  const first = { role: "user", content: "Hi" };
  const { choices } = await reply({ user: "ann", messages: [first] });
  const next = await reply({ user: "ann", messages: [first, choices[0].message, { role: "user", content: "Again" }] });
  expect(next.error.message).toMatch(/was deleted/);
  expect(listTraces(store)).toEqual([]);
});

test("forgetting names the first version that learnt from the user, even a refused one, unless its adapter is gone", async () => {
  const { chat, give, store } = await learningServer(await scriptedModel(["OK."]));
  const origin = { feedback: [(await give(await chat({ user: "ann" }))).id], update: "update" };
  for (const changes of [{}, { origin, ...REFUSED }, { origin }]) await publish(store, changes);
  await publish(store, { adapter: "gone", replaces: undefined, origin });
  await deleteAdapter(store, "gone");
  expect(forgetUser(store, "ann").learnt).toEqual([{ adapter: "notes", version: 2 }]);
});

import { mkdirSync, readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findVersion, listAdapters } from "../../src/store/adapters.ts";
import { type Publication, publishVersion } from "../../src/store/publish-version.ts";
import { openStore, type Store } from "../../src/store/store.ts";
import { scratchFolder } from "../support/scratch.ts";

function open(home = scratchFolder()) {
  const store = openStore(home);
  onTestFinished(() => store.close());
  return store;
}

function publish(store: Store, weights: string, changes: Partial<Publication> = {}) {
  return publishVersion(store, {
    adapter: "notes",
    baseModel: "base",
    replaces: findVersion(store, "notes", "base"),
    origin: { lesson: "Be brief" },
    async save(folder) {
      mkdirSync(folder);
      writeFileSync(join(folder, "weights"), weights);
    },
    ...changes,
  });
}

const weightsOf = (store: Store, reference: string) =>
  readFileSync(join(findVersion(store, reference, "base")!.folder, "weights"), "utf8");

test("another process sees the newest version at once, and older ones by number", async () => {
  const writer = open();
  const reader = open(writer.home);
  expect(findVersion(reader, "notes", "base")).toBeUndefined();
  await publish(writer, "first");
  await publish(writer, "second");
  expect(weightsOf(reader, "notes")).toBe("second");
  expect(weightsOf(reader, "notes@1")).toBe("first");
  expect(findVersion(reader, "notes@3", "base")).toBeUndefined();
  expect(listAdapters(reader)).toEqual([{ name: "notes", baseModel: "base", serving: 2, head: 2, pinned: false }]);
});

test("of two updates that began from one version, only the first is published", async () => {
  const one = open();
  const results = await Promise.all([publish(one, "mine"), publish(open(one.home), "theirs")]);
  expect(results.map((version) => version?.number)).toEqual([1, undefined]);
  expect(weightsOf(one, "notes")).toBe("mine");
  expect(readdirSync(join(one.home, "adapters"))).toEqual(["notes"]);
});

test("an adapter of another base model is refused, naming both", async () => {
  const store = open();
  await publish(store, "first");
  expect(() => findVersion(store, "notes", "other")).toThrow(/trained on base, not on other/);
});

test.each(["../out", "a/b", "a\\b", "..", "", "notes@1", "notes."])("%j cannot name an adapter", async (adapter) => {
  await expect(publish(open(), "x", { adapter })).rejects.toThrow(/cannot name an adapter/);
});

test("names that differ only in case are one adapter", async () => {
  const store = open();
  await publish(store, "first");
  expect(await publish(store, "second", { adapter: "NOTES" })).toMatchObject({ adapter: "notes", number: 2 });
});

test("a folder that a crash left without a row is replaced", async () => {
  const store = open();
  mkdirSync(join(store.home, "adapters/notes/1"), { recursive: true });
  writeFileSync(join(store.home, "adapters/notes/1/weights"), "orphan");
  await publish(store, "first");
  expect(weightsOf(store, "notes")).toBe("first");
});

test("if a write alongside fails, the old version stays in service", async () => {
  const store = open();
  await publish(store, "first");
  const alongside = () => {
    throw new Error("disk full");
  };
  await expect(publish(store, "second", { alongside })).rejects.toThrow("disk full");
  expect(weightsOf(store, "notes")).toBe("first");
});

test("a new version clears saves abandoned over a day ago, and spares recent ones and old adapters", async () => {
  const store = open();
  const parent = join(store.home, "adapters");
  const hoursOld = { ".new-a": 25, "..new-b.c.partial": 25, ".new-d": 1, "..new-e.f.partial": 0, "mine.partial": 25 };
  for (const [name, hours] of Object.entries(hoursOld)) {
    mkdirSync(join(parent, name, "1"), { recursive: true });
    const time = new Date(Date.now() - hours * 3_600_000);
    utimesSync(join(parent, name), time, time);
  }
  await publish(store, "first");
  expect(readdirSync(parent).sort()).toEqual(["..new-e.f.partial", ".new-d", "mine.partial", "notes"]);
});

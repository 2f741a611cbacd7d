import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { findHead } from "../../src/store/adapters.ts";
import { backUp } from "../../src/store/backup.ts";
import { deleteAdapter } from "../../src/store/pruning.ts";
import { publishVersion } from "../../src/store/publish-version.ts";
import { openStore, type Store } from "../../src/store/store.ts";
import { saveInfo } from "../../src/store/traces.ts";
import { scratchStore } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";
import { listTraces } from "../support/traces.ts";

vi.mock("node:fs/promises", async (original) => {
  const real = await original<typeof import("node:fs/promises")>();
  return { ...real, cp: vi.fn(real.cp) };
});
const copy = vi.mocked(cp).getMockImplementation()!;

function beforeNextCopy(act: () => unknown) {
  vi.mocked(cp).mockImplementationOnce(async (...given) => {
    await act();
    return copy(...given);
  });
}

function publish(store: Store, adapter: string) {
  async function save(folder: string) {
    mkdirSync(folder);
    for (const name of ["config", "weights"]) writeFileSync(join(folder, name), adapter);
  }
  const replaces = findHead(store, adapter, "m");
  return publishVersion(store, { adapter, baseModel: "m", replaces, origin: { lesson: "" }, save });
}

const addTrace = (store: Store, id: string) => store.commit(() => saveInfo(store, { id, startedAt: 0 }));

async function restored(store: Store) {
  const backup = await backUp(store, join(scratchFolder(), "new"));
  expect(readdirSync(backup.folder).filter((name) => name !== "adapters")).toEqual(["turnloom.db"]);
  const opened = openStore(backup.folder);
  onTestFinished(() => opened.close());
  return { backup, opened, ids: listTraces(opened).map(({ info }) => info.id) };
}

test("a backup is of one moment, whatever is written while it is made", async () => {
  const store = scratchStore();
  await Promise.all([addTrace(store, "before"), publish(store, "a")]);
  beforeNextCopy(() => Promise.all([addTrace(store, "during"), publish(store, "a")]));
  const { backup, opened, ids } = await restored(store);
  expect(ids).toEqual(["before"]);
  expect(backup).toMatchObject({ traces: 1, versions: 1, missing: [] });
  expect(findHead(opened, "a", "m")!.folder).toBe(join(backup.folder, "adapters", "a", "1"));
  expect(readFileSync(join(backup.folder, "adapters/a/1/weights"), "utf8")).toBe("a");
});

test("weights that are half removed while they are copied move the backup to a later moment", async () => {
  const store = scratchStore();
  const doomed = (await publish(store, "a"))!;
  beforeNextCopy(async () => {
    await deleteAdapter(store, "a");
    mkdirSync(doomed.folder);
    writeFileSync(join(doomed.folder, "config"), "a");
    await publish(store, "b");
  });
  const { backup, opened } = await restored(store);
  expect(findHead(opened, "a", "m")).toBeUndefined();
  expect(existsSync(join(backup.folder, "adapters/a/1"))).toBe(false);
  expect(readdirSync(findHead(opened, "b", "m")!.folder)).toEqual(["config", "weights"]);
});

test("weights that the home has lost are named, and the rest is still copied", async () => {
  const store = scratchStore();
  rmSync((await publish(store, "a"))!.folder, { recursive: true });
  await addTrace(store, "t");
  expect(await restored(store)).toMatchObject({ backup: { missing: [join("adapters", "a", "1")] }, ids: ["t"] });
});

test("nothing is overwritten, and a backup that fails leaves nothing that looks like one", async () => {
  const store = scratchStore();
  await Promise.all([publish(store, "a"), publish(store, "b")]);
  await expect(backUp(store, store.home)).rejects.toThrow(/new or empty folder/);
  const to = scratchFolder();
  beforeNextCopy(() => {});
  beforeNextCopy(() => Promise.reject(new Error("ENOSPC: no space left on device")));
  await expect(backUp(store, to)).rejects.toThrow(/Cannot back up to .*no space/);
  expect(readdirSync(to)).toEqual([]);
});

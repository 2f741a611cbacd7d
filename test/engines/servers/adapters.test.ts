import { existsSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { basename, join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { writeEvents } from "../../support/fake-token-server.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { writeTinyAdapter, writeTinyModel } from "../../support/tiny-model.ts";
import { ENGINES, fakeServer, openFake } from "./open-fake.ts";

async function versions(count: number) {
  const model = writeTinyModel(scratchFolder(), { layers: 1, vocabSize: 8 });
  return Promise.all(
    Array.from({ length: count }, (_, i) => writeTinyAdapter(model, join(model, `${i}`), { seed: i })),
  );
}

const weightsIn = (folder: string) => readFileSync(join(folder, "adapter_model.safetensors"), "base64");

test.each(ENGINES)("%s: a version that the server lacks is an error, never the base model's reply", async (engine) => {
  const { fake, run } = await openFake({ engine });
  const [version] = await versions(1);
  await expect(run({ version })).rejects.toThrow(engine === "llamacpp" ? /restart .* --lora FILE/ : /--enable-lora/);
  expect(fake.requests).toEqual([]);
});

test.each(ENGINES)("%s: a learner is not paired with a server that cannot load its versions", async (engine) => {
  await expect(openFake({ engine }, { paired: true })).rejects.toThrow(/cannot load/);
});

describe.each(["vllm", "sglang"] as const)("%s", (engine) => {
  async function open(overrides = {}) {
    const adapters = new Map<string, string>();
    const opened = await openFake({ engine, adapters }, overrides);
    const named = () => opened.fake.requests.map(({ body }) => body.lora_path ?? body.model);
    return { ...opened, adapters, named };
  }

  test("requests that come together share one private copy, without the optimiser", async () => {
    const { run, adapters, named, sampler } = await open();
    const [version] = await versions(1);
    await Promise.all([run({ version }), run({ version }), run({ version })]);
    expect(adapters.size).toBe(1);
    const [name, copy] = [...adapters][0]!;
    expect(named()).toEqual([name, name, name]);
    expect(readdirSync(copy)).toEqual(["adapter_config.json", "adapter_model.safetensors"]);
    expect(weightsIn(copy)).toBe(weightsIn(version!.folder));
    if (process.platform !== "win32") expect(statSync(copy).mode & 0o077).toBe(0);
    await sampler.close();
    expect([adapters.size, existsSync(copy)]).toEqual([0, false]);
  });

  test("other weights under the same number and folder get another name", async () => {
    const { run, adapters, named } = await open();
    const [first] = await versions(1);
    await run({ version: first });
    rmSync(first!.folder, { recursive: true });
    await writeTinyAdapter(join(first!.folder, ".."), first!.folder, { seed: 9 });
    await run({ version: first });
    expect(weightsIn(adapters.get(named()[1])!)).toBe(weightsIn(first!.folder));
  });

  test("old versions are unloaded, but not while a reply is being sampled", async () => {
    const sharedDir = scratchFolder();
    const { fake, run, adapters, named } = await open({ sharedDir, sharedAs: "/mnt/adapters" });
    const [oldest, ...rest] = await versions(11);
    const held = new Promise<() => void>((resolve) => {
      fake.options.respond = (response: ServerResponse, chunks) => {
        fake.options.respond = undefined;
        resolve(() => {
          writeEvents(response, chunks);
          response.end();
        });
      };
    });
    const slow = run({ version: oldest });
    const finish = await held;
    for (const version of rest) await run({ version });
    await vi.waitFor(() => expect([...adapters.keys()]).toEqual([named()[0], ...named().slice(-8)]));
    finish();
    await slow;
    await vi.waitFor(() => expect(readdirSync(sharedDir).sort()).toEqual(named().slice(-8).sort()));
    expect([...adapters.values()]).toEqual(
      named()
        .slice(-8)
        .map((name) => `/mnt/adapters/${name}`),
    );
  });

  test("requests that meet a restarted server all succeed, once each", async () => {
    const { run, adapters, named } = await open();
    const [version] = await versions(1);
    await run({ version });
    adapters.clear();
    await Promise.all([run({ version }), run({ version })]);
    expect(named()).toEqual(Array(3).fill(basename([...adapters.values()][0]!)));
  });

  test("a load that failed is tried again by the next request", async () => {
    const { fake, run } = await openFake({ engine });
    const [version] = await versions(1);
    await expect(run({ version })).rejects.toThrow(/did not load/);
    fake.options.adapters = new Map();
    expect((await run({ version })).tokens.length).toBeGreaterThan(0);
  });

  test("each of several servers loads the version", async () => {
    const fakes = await Promise.all([1, 2].map(() => fakeServer({ engine, adapters: new Map() })));
    const { run } = await open({ urls: fakes.map(({ url }) => url), paired: true });
    const [version] = await versions(1);
    for (const affinity of ["a", "b"]) await run({ version, affinity });
    expect(fakes.map(({ options }) => options.adapters!.size)).toEqual([1, 1]);
  });

  test("a path on the server must be absolute, and must have a folder here", async () => {
    await expect(open({ sharedAs: "/mnt" })).rejects.toThrow(/Give both/);
    await expect(open({ sharedDir: scratchFolder(), sharedAs: "mnt" })).rejects.toThrow(/absolute/);
  });
});

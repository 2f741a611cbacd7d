import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { checkArchitecture } from "../../src/engines/embedded/architecture.ts";
import { modelFolder } from "../../src/engines/hub.ts";
import { scratchFolder } from "../support/scratch.ts";

const FILES = {
  "config.json": '{"model_type":"mamba"}',
  "tokenizer_config.json": "{}",
  "tokenizer.json": "{}",
  "model.safetensors": "weights",
  "training_args.bin": "unwanted",
};

async function fakeHub() {
  const hub = { fault: undefined as "cut" | 401 | undefined, fetched: [] as string[] };
  const server = createServer(({ url }, response) => {
    const name = url!.split("/").at(-1)!;
    if (url!.includes("/revision/")) return response.end(JSON.stringify({ sha: "abc" }));
    if (url!.includes("/tree/")) {
      return response.end(JSON.stringify(Object.entries(FILES).map(([path, text]) => ({ path, size: text.length }))));
    }
    hub.fetched.push(name);
    if (name !== "model.safetensors" || !hub.fault) return response.end(FILES[name]);
    if (hub.fault === 401) return response.writeHead(401).end("gated");
    response.writeHead(200, { "content-length": 7 }).write("wei", () => response.destroy());
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  vi.stubEnv("HF_ENDPOINT", `http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  vi.stubEnv("HF_HUB_CACHE", scratchFolder());
  const stop = () => void server.close().closeAllConnections();
  onTestFinished(() => {
    stop();
    vi.unstubAllEnvs();
  });
  return Object.assign(hub, { stop });
}

test("a download that is refused or cut leaves no file, the next one completes, and then no network is needed", async () => {
  const hub = await fakeHub();
  hub.fault = 401;
  await expect(modelFolder("owner/model")).rejects.toThrow(/HF_TOKEN/);
  hub.fault = "cut";
  await expect(modelFolder("owner/model")).rejects.toThrow(/Check the network/);
  hub.fault = undefined;
  const folder = await modelFolder("owner/model");
  expect(readdirSync(folder).toSorted()).toEqual([
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
  ]);
  expect(readFileSync(join(folder, "model.safetensors"), "utf8")).toBe("weights");

  hub.stop();
  expect(await modelFolder("owner/model")).toBe(folder);
  await expect(modelFolder("owner/other")).rejects.toThrow(/not in the Hugging Face cache.*--model/);
});

test("no weights are fetched for an unsupported architecture, or for a model that a server runs", async () => {
  const hub = await fakeHub();
  await expect(modelFolder("owner/model", { checkConfig: checkArchitecture })).rejects.toThrow(/mamba/);
  await modelFolder("owner/model", { weights: false });
  expect(hub.fetched).not.toContain("model.safetensors");
});

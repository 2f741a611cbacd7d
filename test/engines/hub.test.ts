import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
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
  const hub = { fault: undefined as "cut" | 401 | undefined, fetched: [] as string[], extraBytes: 0 };
  const server = createServer(({ url }, response) => {
    const name = url!.split("/").at(-1)!;
    if (url!.includes("/revision/")) return response.end(JSON.stringify({ sha: "abc" }));
    if (url!.includes("/tree/")) {
      return response.end(
        JSON.stringify(Object.entries(FILES).map(([path, text]) => ({ path, size: text.length + hub.extraBytes }))),
      );
    }
    hub.fetched.push(name);
    if (name !== "model.safetensors" || !hub.fault) return response.end(FILES[name]);
    if (hub.fault === 401) return response.writeHead(401).end("gated");
    response.writeHead(200, { "content-length": 7 }).write("wei", () => response.destroy());
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  vi.stubEnv("HF_ENDPOINT", `http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  vi.stubEnv("HF_HUB_CACHE", scratchFolder());
  vi.stubEnv("no_proxy", "*");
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

test("a download's size is told before any file is asked for", async () => {
  const hub = await fakeHub();
  const told: object[] = [];
  await modelFolder("owner/model", { onDownload: (progress) => told.push({ ...progress, asked: hub.fetched.length }) });
  const totalBytes = hub.fetched.map((name) => FILES[name]).join("").length;
  expect(told[0]).toEqual({ model: "owner/model", cache: process.env.HF_HUB_CACHE, bytes: 0, totalBytes, asked: 0 });
  expect(told.at(-1)).toMatchObject({ bytes: totalBytes });
});

test("a cache that is too small or cannot be written is named, and nothing is fetched", async () => {
  const hub = await fakeHub();
  hub.extraBytes = 1e15;
  await expect(modelFolder("owner/model")).rejects.toThrow(/download of \d+ MB, and .* has room for \d+ MB.*HF_HOME/);
  const file = join(scratchFolder(), "file");
  writeFileSync(file, "");
  vi.stubEnv("HF_HUB_CACHE", file);
  await expect(modelFolder("owner/model")).rejects.toThrow(/Cannot save owner\/model.*HF_HOME/);
  expect(hub.fetched).toEqual([]);
});

test("a download goes through the proxy that the environment names", async () => {
  await fakeHub();
  const hubPort = Number(new URL(process.env.HF_ENDPOINT!).port);
  let passed = "";
  const proxy = createServer().on("connect", (_, client) => {
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.on("data", (data) => (passed += data));
    pipeline(client, connect(hubPort, "127.0.0.1"), client, () => {});
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  vi.stubEnv("no_proxy", "");
  vi.stubEnv("http_proxy", `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`);
  await modelFolder("owner/model");
  for (const path of ["/revision/main", "/tree/abc", "/model.safetensors"]) expect(passed).toContain(path);
});

// Finds a model's files: in a folder, in the Hugging Face cache, or on the hub. A cached model needs no network.
import { createWriteStream, existsSync, readFileSync } from "node:fs";
import { mkdir, rename, rm, statfs, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import type { ListFileEntry } from "@huggingface/hub";
import { getHFHubCachePath, getRepoFolderName, HUB_URL, HubApiError, listFiles, modelInfo } from "@huggingface/hub";
import { messageOf, UsageError } from "../trace/errors.ts";
import { newId } from "../trace/ids.ts";

const HUB_ID = /^\w[\w.-]*\/\w[\w.-]*$/;
const WEIGHTS = /^model(-\d+-of-\d+)?\.safetensors$/;
const WEIGHTS_INDEX = "model.safetensors.index.json";
/** In the order they are fetched. The last is always needed, so a folder that has it has the optional ones too. */
const TEXT_FILES = [
  "config.json",
  "generation_config.json",
  "special_tokens_map.json",
  "chat_template.jinja",
  "tokenizer_config.json",
  "tokenizer.json",
];
const DISK_FAULTS = ["EACCES", "EPERM", "EROFS", "ENOENT", "ENOTDIR", "ENOSPC", "EDQUOT"];
const CACHE_ADVICE = "Set HF_HOME or HF_HUB_CACHE to a folder that has room and that you can write to.";

export interface DownloadProgress {
  model: string;
  /** The cache that it goes to. */
  cache: string;
  /** The first report has 0, and comes before any file is asked for. */
  bytes: number;
  totalBytes: number;
}

export interface ModelFolderOptions {
  /** False where a server holds the weights, and only the tokenizer and template are needed. */
  weights?: boolean;
  /** Sees `config.json` before any weights are fetched, and throws to refuse them. */
  checkConfig?(config: unknown): void;
  onDownload?(progress: DownloadProgress): void;
}

export function isLocalModel(model: string): boolean {
  return existsSync(join(model, "config.json")) || existsSync(join(model, "tokenizer.json"));
}

function cacheOf(model: string): string {
  return join(getHFHubCachePath(), getRepoFolderName({ type: "model", name: model }));
}

/** Where a model is on this machine, if it is. */
export function cachedModelFolder(model: string, { weights = true }: ModelFolderOptions = {}): string | undefined {
  if (isLocalModel(model)) return resolve(model);
  const ref = join(cacheOf(model), "refs", "main");
  if (!HUB_ID.test(model) || !existsSync(ref)) return undefined;
  const snapshot = join(cacheOf(model), "snapshots", readFileSync(ref, "utf8").trim());
  return isComplete(snapshot, weights) ? snapshot : undefined;
}

export async function modelFolder(model: string, options: ModelFolderOptions = {}): Promise<string> {
  const cached = cachedModelFolder(model, options);
  if (cached) return cached;
  if (!HUB_ID.test(model)) {
    throw new UsageError(`"${model}" is neither a folder with a config.json nor a hub id such as OWNER/NAME.`);
  }
  // Node's own fetch ignores HTTPS_PROXY, which other Hugging Face clients obey.
  const undici = await import("undici");
  const dispatcher = new undici.EnvHttpProxyAgent();
  const get = (url: string, init?: object): unknown => undici.fetch(url, { ...init, dispatcher });
  try {
    return await download(model, get as typeof fetch, options);
  } catch (error) {
    throw error instanceof UsageError ? error : explain(model, error);
  } finally {
    await dispatcher.destroy();
  }
}

function isComplete(folder: string, weights: boolean): boolean {
  const needed = ["config.json", "tokenizer_config.json", "tokenizer.json"];
  if (weights) {
    const index = join(folder, WEIGHTS_INDEX);
    const shards = existsSync(index) && Object.values<string>(JSON.parse(readFileSync(index, "utf8")).weight_map);
    needed.push(...new Set(shards || ["model.safetensors"]));
  }
  return needed.every((name) => existsSync(join(folder, name)));
}

async function download(model: string, fetch: typeof globalThis.fetch, options: ModelFolderOptions): Promise<string> {
  const cache = cacheOf(model);
  const { weights = true, checkConfig, onDownload } = options;
  const hub = { hubUrl: process.env.HF_ENDPOINT || HUB_URL, accessToken: process.env.HF_TOKEN, fetch };
  const { sha } = await modelInfo({ ...hub, name: model, revision: "main", additionalFields: ["sha"] });
  const source = { ...hub, repo: model, revision: sha };
  const listed: ListFileEntry[] = [];
  for await (const file of listFiles(source)) listed.push(file);

  const folder = join(cache, "snapshots", sha);
  const missing = listed.filter(({ path }) => !existsSync(join(folder, path)));
  const small = TEXT_FILES.flatMap((name) => missing.filter(({ path }) => path === name));
  const large = missing.filter(({ path }) => weights && (WEIGHTS.test(path) || path === WEIGHTS_INDEX));
  const totalBytes = [...small, ...large].reduce((sum, { size }) => sum + size, 0);
  const progress = { model, cache: getHFHubCachePath(), bytes: 0, totalBytes };

  async function* counted(path: string): AsyncGenerator<Uint8Array> {
    // The hub client's own download asks in a form that mirrors do not all answer, and reports no progress.
    const headers = hub.accessToken ? { authorization: `Bearer ${hub.accessToken}` } : undefined;
    const response = await fetch(`${hub.hubUrl}/${model}/resolve/${sha}/${path}`, { headers });
    if (!response.ok) throw new HubApiError(response.url, response.status, undefined, `HTTP ${response.status}`);
    for await (const chunk of response.body!) {
      progress.bytes += chunk.length;
      onDownload?.({ ...progress });
      yield chunk;
    }
  }

  await mkdir(folder, { recursive: true });
  await checkRoom(progress);
  if (totalBytes > 0) onDownload?.({ ...progress });
  for (const { path } of small) await saveWhole(counted(path), join(folder, path));
  if (isComplete(folder, false)) checkConfig?.(JSON.parse(readFileSync(join(folder, "config.json"), "utf8")));
  for (const { path } of large) await saveWhole(counted(path), join(folder, path));
  if (!isComplete(folder, weights)) {
    throw new UsageError(
      `${model} lacks a config.json, a tokenizer.json or safetensors weights. Choose another model.`,
    );
  }
  await mkdir(join(cache, "refs"), { recursive: true });
  await writeFile(join(cache, "refs", "main"), sha);
  return folder;
}

async function checkRoom({ model, cache, totalBytes }: DownloadProgress): Promise<void> {
  const { bavail, bsize, blocks } = await statfs(cache);
  // Some network file systems give no size at all.
  if (blocks === 0 || totalBytes <= bavail * bsize) return;
  throw new UsageError(
    `${model} is a download of ${Math.ceil(totalBytes / 1e6)} MB, and ${cache} has room for ` +
      `${Math.floor((bavail * bsize) / 1e6)} MB. ${CACHE_ADVICE}`,
  );
}

/** A plain file in the snapshot is the cache's layout where there are no symlinks, and other clients read it. */
async function saveWhole(chunks: AsyncIterable<Uint8Array>, file: string): Promise<void> {
  const partial = `${file}.${newId()}.incomplete`;
  try {
    await pipeline(chunks, createWriteStream(partial));
    await rename(partial, file);
  } finally {
    await rm(partial, { force: true });
  }
}

function explain(model: string, error: unknown): Error {
  if (error instanceof HubApiError && [401, 403, 404].includes(error.statusCode)) {
    return new UsageError(
      `The hub has no model ${model} that you can read (${error.statusCode}). Check the name; for a private or ` +
        "gated model, set HF_TOKEN. --model also takes a folder.",
    );
  }
  if (DISK_FAULTS.includes((error as NodeJS.ErrnoException).code ?? "")) {
    return new Error(`Cannot save ${model} in the Hugging Face cache: ${messageOf(error)}. ${CACHE_ADVICE}`, {
      cause: error,
    });
  }
  const reason = messageOf((error instanceof Error && error.cause) || error);
  return new Error(
    `${model} is not in the Hugging Face cache, and downloading it failed: ${reason}. ` +
      "Check the network and run the command again, or pass a model's folder with --model.",
    { cause: error },
  );
}

// A version's weights, fetched from the server that trained them.
import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { extract } from "tar";
import { type CallError, messageOf } from "../../trace/errors.ts";
import { readJsonFile } from "../embedded/json-file.ts";
import { CONFIG_FILE, WEIGHTS_FILE } from "../embedded/peft-folder.ts";
import { readSafetensors } from "../embedded/safetensors.ts";
import { withScratchFolder } from "../scratch-folder.ts";
import { writeWholeFolder } from "../whole-folder.ts";
import { type Pointer, readPointer } from "./pointer.ts";
import { parseCheckpoint, Server, type ServerOptions } from "./server.ts";
import { openCheckpoint } from "./weights.ts";

const FILES = [CONFIG_FILE, WEIGHTS_FILE];

/** Writes a PEFT folder, whole or not at all. The server is by default the one that the version was trained on. */
export async function fetchRemoteVersion(
  folder: string,
  destination: string,
  options: Omit<ServerOptions, "model"> = {},
): Promise<void> {
  const pointer = readPointer(folder);
  const server = await Server.connect({ ...options, url: options.url ?? pointer.server, model: pointer.baseModel });
  try {
    await withScratchFolder(async (scratch) => {
      await download(server, pointer, scratch);
      const missing = FILES.find((name) => !existsSync(join(scratch, name)));
      if (missing) throw new Error(`its checkpoint has no ${missing}`);
      await writeWholeFolder(destination, {
        [CONFIG_FILE]: [Buffer.from(`${JSON.stringify(completeConfig(scratch), null, 2)}\n`)],
        [WEIGHTS_FILE]: [await readFile(join(scratch, WEIGHTS_FILE))],
      });
    });
  } catch (error) {
    throw new Error(`Cannot fetch ${pointer.state} from ${server.url}: ${messageOf(error)}`, { cause: error });
  } finally {
    await server.close();
  }
}

async function download(server: Server, pointer: Pointer, into: string): Promise<void> {
  if (!pointer.sampler) {
    return withCopy(server, pointer, "save_weights_for_sampler", async ({ run, name }) => {
      // SkyRL's archive route only redirects here, to an address that is wrong behind a proxy.
      const { body } = await server.connection.send({ route: `training_runs/${run}/checkpoints/${name}/download` });
      await unpack(body, into);
    });
  }
  const archive = await archiveAddress(server, pointer.sampler);
  if (archive) return unpack(await fetchSigned(server, archive), into);
  return withCopy(server, pointer, "save_weights_external", async ({ run, kind, name }) => {
    const route = `training_runs/${run}/checkpoints/${kind}/${name}/external_weights_urls`;
    const { urls } = await server.connection.json<{ urls: Record<string, string> }>({ route });
    for (const [path, url] of Object.entries(urls)) {
      const file = posix.basename(path);
      if (FILES.includes(file)) await writeFile(join(into, file), await fetchSigned(server, url));
    }
  });
}

/** Saves the version in a form that can be downloaded, for as long as `job` takes. */
function withCopy(
  server: Server,
  pointer: Pointer,
  route: "save_weights_for_sampler" | "save_weights_external",
  job: (copy: ReturnType<typeof parseCheckpoint>) => Promise<void>,
): Promise<void> {
  return server.recovering(async () => {
    const model = await openCheckpoint(server, pointer);
    const path = await model.save(route).finally(() => model.unload());
    await job(parseCheckpoint(path)).finally(() => server.deleteCheckpoint(path));
  });
}

/** Undefined where the server has no archives, as the newest SDK expects. */
async function archiveAddress({ connection }: Server, path: string): Promise<string | undefined> {
  const { run, kind, name } = parseCheckpoint(path);
  try {
    const { status, headers, body } = await connection.send({
      route: `training_runs/${run}/checkpoints/${kind}/${name}/archive`,
      headers: { accept: "application/json" },
    });
    return status >= 300 ? String(headers.location) : connection.upstream.parse<{ url: string }>(body.toString()).url;
  } catch (error) {
    if ([400, 404, 405, 410].includes((error as CallError).status)) return undefined;
    throw error;
  }
}

/** The key goes only to the server's own routes. Any other address is signed, and so stays out of messages. */
async function fetchSigned({ url: base, connection }: Server, address: string): Promise<Uint8Array> {
  const url = new URL(address, base);
  const routes = `${base}/api/v1/`;
  if (url.href.startsWith(routes)) return (await connection.send({ route: url.href.slice(routes.length) })).body;
  if (!/^https?:$/.test(url.protocol)) throw new Error(`it offers only a ${url.protocol} address on its own machine`);
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url.origin} answered ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}

async function unpack(archive: Uint8Array, into: string): Promise<void> {
  const file = join(into, "archive");
  await writeFile(file, archive);
  await extract({
    file,
    cwd: into,
    strict: true,
    filter: (path, entry) => "type" in entry && entry.type === "File" && FILES.includes(posix.basename(path)),
    onReadEntry(entry: { path: string }): void {
      entry.path = posix.basename(entry.path);
    },
  });
}

/** SkyRL names no target modules, and PEFT would then load only those that it takes by default. */
function completeConfig(folder: string): object {
  const config = readJsonFile(join(folder, CONFIG_FILE)) as Record<string, unknown>;
  const modules = new Set<string>();
  readSafetensors(join(folder, WEIGHTS_FILE), (name) => {
    const module = /([^.]+)\.lora_A\./.exec(name)?.[1];
    if (module) modules.add(module);
    return false;
  });
  return {
    ...config,
    task_type: config.task_type ?? "CAUSAL_LM",
    target_modules: config.target_modules ?? [...modules],
  };
}

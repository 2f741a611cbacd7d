// Versions on servers that load adapters from a path. Each gets a copy of its own, under a name that no other weights
// have ever had, so that a server's caches cannot confuse two versions, nor two processes unload each other's.
import { randomBytes } from "node:crypto";
import { mkdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { posix, resolve } from "node:path";
import { CallError, messageOf } from "../../trace/errors.ts";
import type { Version } from "../../trace/trace.ts";
import { versionKey } from "../embedded/versions.ts";
import { withLocalWeights } from "../export/local-weights.ts";
import { peftFiles } from "../export/peft.ts";
import { writeFiles } from "../export/write-files.ts";
import type { UpstreamServer } from "../upstream.ts";
import type { AdapterRoutes } from "./protocol.ts";

export interface SharingOptions {
  model: string;
  /** Where the copies go. The default is the system's temporary folder. */
  sharedDir?: string;
  /** That folder's path on the servers, if it differs. */
  sharedAs?: string;
  /** The Tinker server that holds versions' weights. The default is the one that trained each. */
  learnerUrl?: string;
}

interface Copy {
  name: string;
  folder: string;
  /** Resolves once the files are there. */
  written: Promise<void>;
  loads: Map<UpstreamServer, Promise<void>>;
  requests: number;
}

const MOST_KEPT = 8;
const UNLOAD_TIMEOUT = 10_000;

export class SharedVersions {
  readonly #routes: AdapterRoutes;
  readonly #options: SharingOptions;
  /** The one that was used longest ago comes first. */
  readonly #copies = new Map<string, Copy>();
  readonly #leaving = new Set<Promise<void>>();

  constructor(routes: AdapterRoutes, options: SharingOptions) {
    this.#routes = routes;
    this.#options = options;
  }

  /** Has the server load the version, and keeps it there while `run` uses it by name. */
  async *serve<Event>(
    server: UpstreamServer,
    version: Version,
    run: (name: string) => AsyncIterable<Event>,
  ): AsyncGenerator<Event> {
    const copy = this.#take(version);
    try {
      await copy.written;
      const loading = this.#load(server, copy);
      await loading;
      try {
        yield* run(copy.name);
      } catch (error) {
        // A server that has restarted says so before it samples anything.
        if (!this.#routes.unknownName.test(messageOf(error))) throw error;
        if (copy.loads.get(server) === loading) copy.loads.delete(server);
        await this.#load(server, copy);
        yield* run(copy.name);
      }
    } finally {
      copy.requests--;
      this.#trim();
    }
  }

  /** Why the server cannot load adapters, if it cannot. Unloading a name that it lacks tells, and changes nothing. */
  async obstacle(server: UpstreamServer): Promise<string | undefined> {
    const answer = await this.#unload(server, `turnloom-check-${randomBytes(6).toString("hex")}`).catch(messageOf);
    if (this.#routes.unknownName.test(answer)) return undefined;
    return `The server at ${server.url} cannot load adapters: ${answer}\n${this.#routes.howToAllow}`;
  }

  async close(): Promise<void> {
    for (const key of this.#copies.keys()) this.#drop(key);
    await Promise.all(this.#leaving);
  }

  #take(version: Version): Copy {
    const key = versionKey(version);
    const copy = this.#copies.get(key) ?? this.#newCopy(version, key);
    this.#copies.delete(key);
    this.#copies.set(key, copy);
    copy.requests++;
    return copy;
  }

  #newCopy(version: Version, key: string): Copy {
    const name = `turnloom-${version.adapter}-${version.number}-${randomBytes(6).toString("hex")}`;
    const folder = resolve(this.#options.sharedDir ?? tmpdir(), name);
    const written = this.#write(version, folder);
    // The next request tries again.
    written.catch(() => this.#drop(key));
    return { name, folder, written, loads: new Map(), requests: 0 };
  }

  async #write(version: Version, folder: string): Promise<void> {
    const { model, sharedDir, learnerUrl } = this.#options;
    const files = await withLocalWeights(version, learnerUrl, (weights) => peftFiles(weights, model));
    // Every user can read the temporary folder.
    if (sharedDir === undefined) await mkdir(folder, { mode: 0o700 });
    await writeFiles(folder, files);
  }

  #load(server: UpstreamServer, copy: Copy): Promise<void> {
    const loading = copy.loads.get(server) ?? this.#askToLoad(server, copy);
    copy.loads.set(server, loading);
    return loading;
  }

  async #askToLoad(server: UpstreamServer, { name, folder, loads }: Copy): Promise<void> {
    const { sharedAs } = this.#options;
    const path = sharedAs === undefined ? folder : posix.join(sharedAs, name);
    try {
      await server.text({ path: this.#routes.load, body: JSON.stringify({ lora_name: name, lora_path: path }) });
    } catch (error) {
      // The answer to an earlier attempt was lost.
      if (/already (been )?loaded/.test(messageOf(error))) return;
      loads.delete(server);
      // Without `upstream`, it is the connection that failed.
      if (!(error instanceof CallError && error.upstream)) throw error;
      const advice = `${this.#routes.howToAllow} It must be able to read that path: see --shared-dir and --shared-as.`;
      throw new CallError("provider", `${server.url} did not load ${path}: ${error.message}\n${advice}`, {
        cause: error,
      });
    }
  }

  #unload(server: UpstreamServer, name: string): Promise<string> {
    const body = JSON.stringify({ lora_name: name });
    return server.text({ path: this.#routes.unload, body, signal: AbortSignal.timeout(UNLOAD_TIMEOUT) });
  }

  #trim(): void {
    const oldest = [...this.#copies].slice(0, -MOST_KEPT);
    for (const [key, { requests }] of oldest) if (requests === 0) this.#drop(key);
  }

  #drop(key: string): void {
    const copy = this.#copies.get(key);
    if (!copy) return;
    this.#copies.delete(key);
    const leaving = this.#remove(copy).finally(() => this.#leaving.delete(leaving));
    this.#leaving.add(leaving);
  }

  /** A failure here spoils no reply: a server that has gone or restarted holds nothing. */
  async #remove({ name, folder, written, loads }: Copy): Promise<void> {
    await Promise.allSettled([written]);
    await Promise.allSettled([...loads].map(([server, loading]) => loading.then(() => this.#unload(server, name))));
    // Only now, since vLLM reads the files again whenever the adapter has fallen out of its cache.
    await Promise.allSettled([rm(folder, { recursive: true, force: true })]);
  }
}

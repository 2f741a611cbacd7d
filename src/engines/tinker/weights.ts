// The base model and saved versions, made ready to sample from and to score under.
import pLimit from "p-limit";
import type { Version } from "../../trace/trace.ts";
import { Lost } from "./connection.ts";
import { type Pointer, readPointer } from "./pointer.ts";
import { RemoteModel } from "./remote-model.ts";
import { SamplingSession } from "./sampling-session.ts";
import type { Server } from "./server.ts";

/** Each holds a connection open while it waits. */
const MOST_IN_FLIGHT = 256;
/** Enough for the version in service and one before it. On SkyRL each takes one of a few slots. */
const MOST_IDLE = 2;
const BASE = "base";

export interface Ready {
  sampler(): Promise<SamplingSession>;
  /** Present where the version has a model of its own, which can also score. */
  model?: RemoteModel;
}

interface Entry {
  ready: Promise<Ready>;
  users: number;
}

export function openCheckpoint(server: Server, { rank, targets, state }: Pointer): Promise<RemoteModel> {
  return RemoteModel.open(server, { rank, targets, seed: 0, checkpoint: { path: state, optimizer: false } });
}

export class Weights {
  readonly #server: Server;
  /** By checkpoint, the one that was used last at the end. */
  readonly #entries = new Map<string, Entry>();
  readonly #limit = pLimit(MOST_IN_FLIGHT);

  constructor(server: Server) {
    this.#server = server;
  }

  /** The job runs again if the server loses the weights, so it must change nothing. */
  async use<Result>(version: Version | undefined, job: (ready: Ready) => Promise<Result>): Promise<Result> {
    const pointer = version && readPointer(version.folder);
    return this.#limit(() => this.#server.recovering(() => this.#lend(pointer, job)));
  }

  async forget(key: string): Promise<void> {
    const entry = this.#entries.get(key);
    this.#entries.delete(key);
    if (entry?.users === 0) await unload(entry);
  }

  async #lend<Result>(pointer: Pointer | undefined, job: (ready: Ready) => Promise<Result>): Promise<Result> {
    const key = pointer?.state ?? BASE;
    const entry = this.#entries.get(key) ?? { ready: this.#load(pointer), users: 0 };
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    entry.users++;
    let ready: Ready | undefined;
    try {
      ready = await entry.ready;
      return await job(ready);
    } catch (error) {
      if ((!ready || error instanceof Lost) && this.#entries.get(key) === entry) this.#entries.delete(key);
      throw error;
    } finally {
      entry.users--;
      if (entry.users === 0 && this.#entries.get(key) !== entry) await unload(entry);
      const idle = [...this.#entries].filter(([name, { users }]) => users === 0 && name !== BASE);
      await Promise.all(idle.slice(0, -MOST_IDLE).map(([name]) => this.forget(name)));
    }
  }

  async #load(pointer: Pointer | undefined): Promise<Ready> {
    const server = this.#server;
    if (!pointer || pointer.sampler) {
      const of = pointer?.sampler ? { model_path: pointer.sampler } : { base_model: server.baseModel };
      const sampler = await SamplingSession.open(await server.session(), of);
      return { sampler: async () => sampler };
    }
    // SkyRL samples from a checkpoint through the model that saved it: JAX by writing the checkpoint over the weights
    // in training, and PyTorch by using the newest save instead. So a version gets a model that never trains.
    const model = await openCheckpoint(server, pointer);
    let snapshot: Promise<SamplingSession> | undefined;
    function sampler(): Promise<SamplingSession> {
      snapshot ??= model.snapshot().catch((error) => {
        snapshot = undefined;
        throw error;
      });
      return snapshot;
    }
    return { model, sampler };
  }
}

async function unload({ ready }: Entry): Promise<void> {
  await (await ready.catch(() => undefined))?.model?.unload();
}

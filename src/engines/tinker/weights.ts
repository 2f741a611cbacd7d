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

export function openCheckpoint(server: Server, { rank, targets, state }: Pointer): Promise<RemoteModel> {
  return RemoteModel.open(server, { rank, targets, checkpoint: { path: state, optimizer: false } });
}

/** Made when it is first asked for, and again only if that failed. */
class Lazy<Value> {
  readonly #make: () => Promise<Value>;
  made: Promise<Value> | undefined;

  constructor(make: () => Promise<Value>) {
    this.#make = make;
  }

  get(): Promise<Value> {
    this.made ??= this.#make().catch((error) => {
      this.made = undefined;
      throw error;
    });
    return this.made;
  }
}

interface Entry {
  sampler: Lazy<SamplingSession>;
  /** One that never trains. For the base model, fresh weights. */
  model: Lazy<RemoteModel>;
  users: number;
}

/** A job runs again if the server loses the weights, so it must change nothing. */
export class Weights {
  /** That of the base model's fresh weights. SkyRL's PyTorch back ends want all ranks equal, and we train 16. */
  blankRank = 16;
  readonly #server: Server;
  /** By checkpoint, with the one that was used last at the end. */
  readonly #entries = new Map<string, Entry>();
  readonly #limit = pLimit(MOST_IN_FLIGHT);

  constructor(server: Server) {
    this.#server = server;
  }

  withSampler<Result>(
    version: Version | undefined,
    job: (sampler: SamplingSession) => Promise<Result>,
  ): Promise<Result> {
    return this.#use(version, async ({ sampler }) => job(await sampler.get()));
  }

  withModel<Result>(version: Version | undefined, job: (model: RemoteModel) => Promise<Result>): Promise<Result> {
    return this.#use(version, async ({ model }) => job(await model.get()));
  }

  /** Unloads a checkpoint's weights, now or when their last user has finished. */
  async forget(checkpoint: string): Promise<void> {
    const entry = this.#entries.get(checkpoint);
    this.#entries.delete(checkpoint);
    if (entry?.users === 0) await unload(entry);
  }

  async #use<Result>(version: Version | undefined, job: (entry: Entry) => Promise<Result>): Promise<Result> {
    const pointer = version && readPointer(version.folder);
    return this.#limit(() => this.#server.recovering(() => this.#lend(pointer, job)));
  }

  async #lend<Result>(pointer: Pointer | undefined, job: (entry: Entry) => Promise<Result>): Promise<Result> {
    const key = pointer?.state ?? BASE;
    const entry = this.#entries.get(key) ?? this.#entryFor(pointer);
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    entry.users++;
    try {
      return await job(entry);
    } catch (error) {
      if (error instanceof Lost && this.#entries.get(key) === entry) this.#entries.delete(key);
      throw error;
    } finally {
      entry.users--;
      if (entry.users === 0 && this.#entries.get(key) !== entry) await unload(entry);
      const idle = [...this.#entries].filter(([name, { users }]) => users === 0 && name !== BASE);
      await Promise.all(idle.slice(0, -MOST_IDLE).map(([name]) => this.forget(name)));
    }
  }

  #entryFor(pointer: Pointer | undefined): Entry {
    const server = this.#server;
    const model = new Lazy(() =>
      pointer ? openCheckpoint(server, pointer) : RemoteModel.open(server, { rank: this.blankRank, seed: 0 }),
    );
    const sampler = new Lazy(async () => {
      if (!pointer) return SamplingSession.open(await server.session(), { base_model: server.baseModel });
      if (pointer.sampler) return SamplingSession.open(await server.session(), { model_path: pointer.sampler });
      // SkyRL samples from a checkpoint through the model that saved it: JAX by writing the checkpoint over the weights
      // in training, and PyTorch by using the newest save instead. So a version has a model of its own there.
      return (await model.get()).snapshot();
    });
    return { model, sampler, users: 0 };
  }
}

async function unload({ model }: Entry): Promise<void> {
  await (await model.made?.catch(() => undefined))?.unload();
}

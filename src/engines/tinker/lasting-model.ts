// Weights in training are known here too: as an origin, and the steps taken since. So when the server loses them, or
// a step's fate is unknown, they are built again in a new model, and no step counts twice.
import { Lost } from "./connection.ts";
import type { Origin } from "./origin.ts";
import { RemoteModel } from "./remote-model.ts";
import type { Server } from "./server.ts";

const MOST_BYTES_KEPT = 256 * 2 ** 20;

type Job<Result> = (model: RemoteModel) => Promise<Result>;

/** One job at a time. */
export class LastingModel {
  readonly #server: Server;
  #origin: Origin;
  /** Undefined once there are too many to keep. */
  #changes: Job<unknown>[] | undefined = [];
  #bytesKept = 0;
  #model: RemoteModel | undefined;
  #closed = false;

  constructor(server: Server, origin: Origin) {
    this.#server = server;
    this.#origin = origin;
  }

  /** For a job that leaves the weights as they are. */
  async read<Result>(job: Job<Result>): Promise<Result> {
    if (this.#closed) throw new Error("These weights have been closed.");
    return this.#server.recovering(async () => {
      try {
        return await job(this.#model ?? (await this.#rebuild()));
      } catch (error) {
        if (error instanceof Lost && this.#model) {
          this.#server.connection.notice(`${error.message}\nRebuilding the weights in training from their last save.`);
        }
        await this.#model?.unload();
        this.#model = undefined;
        throw error;
      }
    });
  }

  /** For a job that changes them, and holds on to `bytes` of memory. If it throws, they are as they were. */
  async change<Result>(job: Job<Result>, bytes: number): Promise<Result> {
    const result = await this.read(job);
    this.#bytesKept += bytes;
    if (this.#bytesKept > MOST_BYTES_KEPT) this.#changes = undefined;
    this.#changes?.push(job);
    return result;
  }

  /** Says that a checkpoint has the weights and the optimiser's state as they are now. */
  savedAs(path: string): void {
    this.#origin = { ...this.#origin, checkpoint: { path, optimizer: true } };
    this.#changes = [];
    this.#bytesKept = 0;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#model?.unload();
  }

  async #rebuild(): Promise<RemoteModel> {
    if (!this.#changes) {
      throw new Error(`${this.#server.url} lost the weights too long after their last save. Resume from that save.`);
    }
    const model = await RemoteModel.open(this.#server, this.#origin);
    this.#model = model;
    for (const change of this.#changes) await change(model);
    return model;
  }
}

// One Tinker server and one base model on it, through however many sessions that takes.
import { messageOf, UsageError } from "../../trace/errors.ts";
import { type Address, resolveAddress, settingsOf } from "./address.ts";
import { Connection, type ConnectionOptions, Lost } from "./connection.ts";
import type { Encoding } from "./messages.ts";
import { Session } from "./session.ts";

const MOST_FRESH_STARTS = 3;

export interface ServerOptions extends Address, Pick<ConnectionOptions, "onNotice" | "timing"> {
  /** A hub id or a folder. */
  model: string;
}

interface Offer {
  model_name?: string;
  max_context_length?: number | null;
}

/** A checkpoint's path in parts. SkyRL leaves the kind out of a sampler's path. */
export function parseCheckpoint(path: string): { run: string; kind: string; name: string } {
  const [run, ...rest] = path.slice("tinker://".length).split("/").map(encodeURIComponent);
  return { run: run!, kind: rest.length > 1 ? rest.shift()! : "sampler_weights", name: rest.join("/") };
}

export class Server {
  readonly connection: Connection;
  /** The server's own name for it. */
  readonly baseModel: string;
  readonly contextLength: number | undefined;
  /** Settled by the first forward pass. */
  encoding: Encoding | undefined;
  /** What must be unloaded before the connection closes. */
  readonly loaded = new Set<{ unload(): Promise<void> }>();
  #session: Promise<Session> | undefined;

  /** Throws a `UsageError` that says what to change. */
  static async connect(options: ServerOptions): Promise<Server> {
    const connection = new Connection({ ...options, ...resolveAddress(options) });
    try {
      await connection.greet();
      const { supported_models } = await connection.json<{ supported_models: Offer[] }>({
        route: "get_server_capabilities",
      });
      return new Server(connection, offerOf(options.model, supported_models));
    } catch (error) {
      await connection.close();
      const unwelcome = [401, 403].includes((error as { status?: number }).status ?? 0);
      const advice = unwelcome ? ` Put its key in ${settingsOf(options).apiKey}.` : "";
      const reason = messageOf(error).replace(/\.?$/, ".");
      throw new UsageError(`Cannot use ${connection.upstream.url} as a Tinker server: ${reason}${advice}`);
    }
  }

  private constructor(connection: Connection, offer: Offer) {
    this.connection = connection;
    this.baseModel = offer.model_name!;
    this.contextLength = offer.max_context_length ?? undefined;
  }

  get url(): string {
    return this.connection.upstream.url;
  }

  async session(): Promise<Session> {
    const known = this.#session;
    const session = await known?.catch(() => undefined);
    if (session && !session.gone) return session;
    if (this.#session === known) this.#session = Session.start(this.connection);
    return this.#session!;
  }

  /** Runs `job` again where the server loses its work. The job must then build anew whatever it uses. */
  async recovering<Result>(job: () => Promise<Result>): Promise<Result> {
    for (let starts = 0; ; starts++) {
      try {
        return await job();
      } catch (error) {
        if (!(error instanceof Lost) || starts === MOST_FRESH_STARTS) throw error;
        await this.connection.pause(this.connection.timing.firstRetry * starts);
      }
    }
  }

  /** Never throws. `savedOn` is the address of the server that made it, which may have moved here since. */
  async deleteCheckpoint(path: string, savedOn = this.url): Promise<void> {
    const { run, kind, name } = parseCheckpoint(path);
    let retries = 0;
    try {
      await this.connection.send({
        route: `training_runs/${run}/checkpoints/${kind}/${name}`,
        method: "DELETE",
        // Tidying up is not worth a long wait.
        beforeRetry(fault: Error): void {
          if (++retries > MOST_FRESH_STARTS) throw fault;
        },
      });
    } catch (error) {
      if ((error as { status?: number }).status === 404 && savedOn === this.url) return;
      const reason = savedOn === this.url ? messageOf(error) : `${this.url} was asked instead: ${messageOf(error)}`;
      this.connection.notice(`The checkpoint ${path} is left on ${savedOn}: ${reason}`);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.loaded].map((model) => model.unload()));
    await (await this.#session?.catch(() => undefined))?.finish();
    await this.connection.close();
  }
}

/** A folder here and a hub id or folder there are one model if their last parts are the same. */
function offerOf(model: string, offers: Offer[]): Offer {
  const lastPart = (name = ""): string | undefined => name.split(/[\\/]/).filter(Boolean).at(-1);
  const alike = offers.filter(({ model_name }) => lastPart(model_name) === lastPart(model));
  const offer = alike.find(({ model_name }) => model_name === model) ?? (alike.length === 1 ? alike[0] : undefined);
  if (offer) return offer;
  const names = offers.map(({ model_name }) => model_name).join(", ");
  throw new Error(`it does not run ${model}. Give --model one of: ${names}`);
}

import { extname } from "node:path";
import { isMainThread, Worker } from "node:worker_threads";
import { CallError, messageOf, UsageError } from "../../trace/errors.ts";
import { ExitGate } from "./exit-gate.ts";
import type { CallContext, FromWorker, Operations, Setup, ToWorker } from "./protocol.ts";

const WORKER_FILE = new URL(`./worker${extname(import.meta.url)}`, import.meta.url);
/** A worker inherits Node's flags, and under `--input-type` it refuses to start from a file. */
const ENTRY = new URL(`data:text/javascript,${encodeURIComponent(`import ${JSON.stringify(WORKER_FILE)};`)}`);

interface PendingCall {
  resolve(result: unknown): void;
  reject(error: Error): void;
  onTokens?: CallContext["onTokens"];
}

/** ONNX Runtime reads the real environment, which only the main thread can change. Other threads have a copy. */
function turnTelemetryOff(): void {
  if (isMainThread) process.env.ORT_DISABLE_TELEMETRY = "1";
  if (process.env.ORT_DISABLE_TELEMETRY === "1") return;
  throw new UsageError(
    "A worker thread cannot turn off ONNX Runtime's telemetry. Open the model on the main thread, or start Node with ORT_DISABLE_TELEMETRY=1.",
  );
}

/** The worker ended without being asked to. */
export class WorkerStopped extends CallError {
  constructor(why: string) {
    super("provider", `The embedded engine's worker stopped (${why}). The next request loads the model again.`, {
      status: 503,
    });
  }
}

/** The main thread's end of the engine. The first call after a crash starts another worker. */
export class WorkerClient {
  readonly #setup: Setup;
  #worker: EngineWorker;

  constructor(setup: Setup) {
    this.#setup = setup;
    this.#worker = new EngineWorker(setup);
  }

  /** For calls that must all reach one worker, as a draft's must. */
  current(): EngineWorker {
    if (this.#worker.hasCrashed) {
      const worker = new EngineWorker(this.#setup);
      worker.call("ready", undefined).catch((error) => worker.abandon(messageOf(error)));
      this.#worker = worker;
    }
    return this.#worker;
  }

  readonly call: EngineWorker["call"] = (operation, input, context) => this.current().call(operation, input, context);

  /** Fails the calls that are pending. */
  close(): Promise<void> {
    return this.#worker.close();
  }
}

/** One thread. It keeps the process alive only while a call is pending. */
export class EngineWorker {
  readonly #worker: Worker;
  readonly #pending = new Map<number, PendingCall>();
  #calls = 0;
  #failure: Error | undefined;
  #closing: Promise<void> | undefined;

  constructor(setup: Setup) {
    turnTelemetryOff();
    const gate = new ExitGate();
    const shutGate = (): void => gate.shut();
    this.#worker = new Worker(ENTRY, { workerData: { setup, exitFlags: gate.flags } });
    process.on("exit", shutGate);
    this.#worker.on("exit", () => process.off("exit", shutGate));
    this.#worker.on("message", (message: FromWorker) => this.#receive(message));
    this.#worker.on("error", (error) => this.#crashed(messageOf(error)));
    this.#worker.on("exit", (code) => this.#crashed(`exit code ${code}`));
  }

  call<Name extends keyof Operations>(
    operation: Name,
    input: Parameters<Operations[Name]>[0],
    context?: CallContext,
  ): Promise<Awaited<ReturnType<Operations[Name]>>> {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      const id = this.#calls++;
      this.#send({ type: "call", id, operation, input });
      this.#pending.set(id, { resolve, reject, onTokens: context?.onTokens });
      this.#worker.ref();
      context?.signal.addEventListener("abort", () => this.#send({ type: "cancel", id }));
    });
  }

  get hasCrashed(): boolean {
    return this.#failure !== undefined && !this.#closing;
  }

  /** For a worker that could not load the model, and so would refuse every call for good. */
  abandon(why: string): void {
    if (this.#failure) return;
    this.#crashed(why);
    void this.#worker.terminate();
  }

  close(): Promise<void> {
    this.#closing ??= this.#shutDown();
    return this.#closing;
  }

  async #shutDown(): Promise<void> {
    const unfinished = [...this.#pending.values()];
    // Ending the thread inside a kernel would abort the process, so the worker first comes to rest.
    const atRest = this.call("close", undefined).catch(() => {});
    this.#failure ??= new CallError("provider", "The embedded engine has been closed.");
    for (const { reject } of unfinished) reject(this.#failure);
    await atRest;
    await this.#worker.terminate();
  }

  #send(message: ToWorker): void {
    this.#worker.postMessage(message);
  }

  #receive(message: FromWorker): void {
    const call = this.#pending.get(message.id);
    if (message.type === "tokens") {
      call?.onTokens?.(message.tokens);
      return;
    }
    this.#pending.delete(message.id);
    if (this.#pending.size === 0 && !this.#closing) this.#worker.unref();
    if (message.type === "result") call?.resolve(message.result);
    else call?.reject(message.isUsage ? new UsageError(message.message) : new Error(message.message));
  }

  #crashed(why: string): void {
    this.#failure ??= new WorkerStopped(why);
    for (const { reject } of this.#pending.values()) reject(this.#failure);
    this.#pending.clear();
  }
}

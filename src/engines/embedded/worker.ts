import { parentPort, workerData } from "node:worker_threads";
import { messageOf, UsageError } from "../../trace/errors.ts";
import { ExitGate } from "./exit-gate.ts";
import type { CallContext, FromWorker, Operations, ToWorker } from "./protocol.ts";

const port = parentPort!;
const calls = new Map<number, AbortController>();
const engine = start();

async function start(): Promise<Operations> {
  const modules = Promise.all([import("./engine.ts"), import("./load-model.ts")]);
  const [{ Engine }, { loadModel }] = await modules.catch((error) => {
    throw new UsageError(
      `The embedded engine cannot load ONNX Runtime on ${process.platform}-${process.arch}: ${messageOf(error)}\nServe the model with vLLM, SGLang or llama.cpp and pass --engine and --url.`,
    );
  });
  return new Engine(workerData.setup, await loadModel(workerData.setup, new ExitGate(workerData.exitFlags)));
}

function send(message: FromWorker): void {
  port.postMessage(message);
}

async function answer(id: number, operation: keyof Operations, input: unknown): Promise<void> {
  const controller = new AbortController();
  const context: CallContext = {
    signal: controller.signal,
    onTokens: (tokens) => send({ type: "tokens", id, tokens }),
  };
  calls.set(id, controller);
  try {
    send({ type: "result", id, result: await (await engine)[operation](input as never, context) });
  } catch (error) {
    send({ type: "error", id, message: messageOf(error), isUsage: error instanceof UsageError });
  } finally {
    calls.delete(id);
  }
}

// A failure to start is reported to each call, and the first call may not have arrived yet.
engine.catch(() => {});

port.on("message", (message: ToWorker) => {
  if (message.type === "call") void answer(message.id, message.operation, message.input);
  else calls.get(message.id)?.abort();
});

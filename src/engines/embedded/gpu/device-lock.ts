import type { ExitGate } from "../exit-gate.ts";

/** The engines of one process share one WebGPU context, which only one thread may use at a time. */
export function withLock(gate: ExitGate, lock: Int32Array): Pick<ExitGate, "pass"> {
  return {
    pass: (call) =>
      gate.pass(async () => {
        while (Atomics.compareExchange(lock, 0, 0, 1) !== 0) Atomics.wait(lock, 0, 1);
        try {
          return await call();
        } finally {
          Atomics.store(lock, 0, 0);
          Atomics.notify(lock, 0, 1);
        }
      }),
  };
}

const IN_NATIVE_CODE = 0;
const SHUT = 1;
const LONGEST_WAIT_MILLISECONDS = 30_000;

/**
 * Node stops its workers on the way out, and ONNX Runtime aborts the process if that happens during one of its calls.
 * So the worker makes those calls through this gate, and the main thread shuts it before it exits.
 */
export class ExitGate {
  /** Shared between the threads. */
  readonly flags: Int32Array;

  constructor(flags: Int32Array = new Int32Array(new SharedArrayBuffer(2 * Int32Array.BYTES_PER_ELEMENT))) {
    this.flags = flags;
  }

  /** For one call at a time. Once the gate is shut, it never resolves. */
  async pass<Result>(call: () => Promise<Result>): Promise<Result> {
    Atomics.store(this.flags, IN_NATIVE_CODE, 1);
    try {
      if (!Atomics.load(this.flags, SHUT)) return await call();
    } finally {
      Atomics.store(this.flags, IN_NATIVE_CODE, 0);
      Atomics.notify(this.flags, IN_NATIVE_CODE);
    }
    return new Promise(() => {});
  }

  /** Blocks until the call that is under way has returned. */
  shut(): void {
    Atomics.store(this.flags, SHUT, 1);
    Atomics.wait(this.flags, IN_NATIVE_CODE, 1, LONGEST_WAIT_MILLISECONDS);
  }
}

import { free } from "../free.ts";
import { sizeOf, type Tensor, zeros } from "../tensor.ts";

const SPARE_MILLISECONDS = 60_000;

/**
 * The memory of one pass, handed out as a stack. Pages that are new to the process cost more to touch than the
 * arithmetic done on them, so the next pass gets the same ones.
 */
export class Workspace {
  readonly #memory: Float32Array;
  /** In floats. Set it back to an earlier value to free everything since. */
  used = 0;

  constructor(bytes: number) {
    this.#memory = new Float32Array(Math.floor(bytes / Float32Array.BYTES_PER_ELEMENT));
  }

  get room(): number {
    return this.#memory.length - this.used;
  }

  /** Its contents are arbitrary. What does not fit is allocated as usual. */
  readonly allocate = (...dims: number[]): Tensor => {
    const size = sizeOf(dims);
    if (size > this.room) return zeros(...dims);
    this.used += size;
    return { data: this.#memory.subarray(this.used - size, this.used), dims };
  };

  free(): void {
    free([this.#memory]);
  }
}

/** Keeps the last workspace for as long as passes keep coming. */
export class Workspaces {
  readonly #bytes: number;
  #spare: Workspace | undefined;
  readonly #expiry = setTimeout(() => this.#dropSpare(), SPARE_MILLISECONDS).unref();

  constructor(bytes: number) {
    this.#bytes = bytes;
  }

  take(): Workspace {
    const workspace = this.#spare ?? new Workspace(this.#bytes);
    this.#spare = undefined;
    return workspace;
  }

  giveBack(workspace: Workspace): void {
    this.#dropSpare();
    workspace.used = 0;
    this.#spare = workspace;
    this.#expiry.refresh();
  }

  #dropSpare(): void {
    this.#spare?.free();
    this.#spare = undefined;
  }
}

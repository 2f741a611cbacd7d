/** The memory that one pass may spend on activations, to spare its backward half from computing them again. */
export class Budget {
  #bytes: number;

  constructor(bytes: number) {
    this.#bytes = bytes;
  }

  /** Sets room aside for this many floats, if there is that much left. */
  spend(floats: number): boolean {
    const bytes = floats * Float32Array.BYTES_PER_ELEMENT;
    if (bytes > this.#bytes) return false;
    this.#bytes -= bytes;
    return true;
  }
}

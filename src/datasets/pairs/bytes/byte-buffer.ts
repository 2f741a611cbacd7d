/** Bytes that are added at the end. Emptying it keeps its room, so that a stream of any length needs no more. */
export class ByteBuffer {
  length = 0;
  #room = Buffer.allocUnsafeSlow(4096);

  append(bytes: Uint8Array): void {
    const length = this.length + bytes.length;
    if (length > this.#room.length) {
      const larger = Buffer.allocUnsafeSlow(Math.max(length, 2 * this.#room.length));
      larger.set(this.bytes());
      this.#room = larger;
    }
    this.#room.set(bytes, this.length);
    this.length = length;
  }

  /** Valid until the next `append`. */
  bytes(): Buffer {
    return this.#room.subarray(0, this.length);
  }
}

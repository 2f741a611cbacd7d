// A file that takes many small pieces. Full blocks are written on another thread while the caller goes on.
import { closeSync, openSync, write } from "node:fs";
import { promisify } from "node:util";

const BLOCK_BYTES = 1 << 20;
const MOST_BLOCKS_WAITING = 3;

const writeAt = promisify(write);

export class FileSink {
  readonly #descriptor: number;
  readonly #spare: Buffer[] = [];
  readonly #writes = new Set<Promise<void>>();
  #block: Buffer = Buffer.allocUnsafeSlow(BLOCK_BYTES);
  #used = 0;
  #position = 0;
  #failure: unknown;
  #closed = false;

  constructor(path: string) {
    this.#descriptor = openSync(path, "w");
  }

  /** The bytes are copied at once. */
  append(bytes: Uint8Array): void {
    let rest = bytes;
    while (this.#used + rest.length > BLOCK_BYTES) {
      const room = BLOCK_BYTES - this.#used;
      this.#block.set(rest.subarray(0, room), this.#used);
      this.#used = BLOCK_BYTES;
      this.#send();
      rest = rest.subarray(room);
    }
    this.#block.set(rest, this.#used);
    this.#used += rest.length;
  }

  /** Whether to wait for `catchUp` before appending much more. */
  get isBehind(): boolean {
    return this.#writes.size > MOST_BLOCKS_WAITING || this.#failure !== undefined;
  }

  async catchUp(): Promise<void> {
    while (this.#writes.size > MOST_BLOCKS_WAITING) await Promise.race(this.#writes);
    if (this.#failure) throw this.#failure;
  }

  /** Writes what is left, and throws if any write failed. */
  async finish(): Promise<void> {
    this.#send();
    await this.close();
    if (this.#failure) throw this.#failure;
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    await Promise.all(this.#writes);
    closeSync(this.#descriptor);
  }

  #send(): void {
    const writing = this.#write(this.#block, this.#used, this.#position)
      .catch((error: unknown) => {
        this.#failure ??= error;
      })
      .finally(() => this.#writes.delete(writing));
    this.#writes.add(writing);
    this.#position += this.#used;
    this.#block = this.#spare.pop() ?? Buffer.allocUnsafeSlow(BLOCK_BYTES);
    this.#used = 0;
  }

  async #write(block: Buffer, length: number, position: number): Promise<void> {
    for (let done = 0; done < length; ) {
      done += (await writeAt(this.#descriptor, block, done, length - done, position + done)).bytesWritten;
    }
    this.#spare.push(block);
  }
}

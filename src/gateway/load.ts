// How much a server takes on at once. A request counts from when its body is read, which is after its key is checked.
import type { IncomingMessage } from "node:http";
import { getHeapStatistics } from "node:v8";
import { CallError } from "../trace/errors.ts";
import { checkBodySize, MOST_BODY_BYTES } from "./request-limits.ts";

export const DEFAULT_MAX_REQUESTS = 4096;

/** While its call runs, a body is held as text, parsed, and rendered or sent on. */
const MOST_HELD_BYTES = Math.max(MOST_BODY_BYTES, getHeapStatistics().heap_size_limit / 8);

const decoder = new TextDecoder();

export interface Load {
  readonly maxRequests: number;
  requests: number;
  bytes: number;
}

/** One request's part of a server's load. */
export class Share {
  readonly #load: Load;
  readonly #request: IncomingMessage;
  #text: Promise<string> | undefined;
  #isCounted = false;
  #bytes = 0;

  constructor(load: Load, request: IncomingMessage) {
    this.#load = load;
    this.#request = request;
  }

  text(): Promise<string> {
    this.#text ??= this.#read();
    return this.#text;
  }

  release(): void {
    if (!this.#isCounted) return;
    this.#load.requests -= 1;
    this.#load.bytes -= this.#bytes;
  }

  #read(): Promise<string> {
    const [load, request] = [this.#load, this.#request];
    return new Promise((resolve, reject) => {
      this.#checkRoom(Number(request.headers["content-length"] ?? 0));
      if (load.requests >= load.maxRequests) throw busy(`${load.maxRequests} requests`);
      load.requests += 1;
      this.#isCounted = true;

      const chunks: Buffer[] = [];
      // Bytes count as they come, so that callers who promise much and send nothing keep nobody out.
      const take = (chunk: Buffer): void => {
        try {
          this.#checkRoom(chunk.length);
          this.#bytes += chunk.length;
          load.bytes += chunk.length;
          chunks.push(chunk);
        } catch (error) {
          request.off("data", take);
          chunks.length = 0;
          reject(error);
        }
      };
      const breakOff = (): void => reject(new CallError("cancelled", "The request's body broke off."));
      if (request.destroyed) return breakOff();
      request
        .on("data", take)
        .on("error", breakOff)
        .on("end", () => resolve(decoder.decode(chunks.length === 1 ? chunks.pop() : Buffer.concat(chunks.splice(0)))));
    });
  }

  #checkRoom(bytes: number): void {
    checkBodySize(this.#bytes + bytes);
    if (this.#load.bytes + bytes > MOST_HELD_BYTES)
      throw busy(`${Math.floor(MOST_HELD_BYTES / 2 ** 20)} MiB of bodies`);
  }
}

function busy(limit: string): CallError {
  return new CallError("invalid_request", `The server is at its limit of ${limit} at once. Try again.`, {
    status: 429,
  });
}

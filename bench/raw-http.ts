// Just enough HTTP/1.1 for a load generator and a stub. They share the machine with the server under test, so they
// must cost far less than it does.
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

const PATIENCE_MS = 60_000;

/** `body` is joined and decoded only if it is asked for. */
type OnMessage = (head: string, body: () => string) => void;

const LAST_CHUNK = "\r\n0\r\n\r\n";

/** The other end sends one message and then waits, so a piece never holds parts of two. */
function readMessages(socket: Socket, onMessage: OnMessage): void {
  let pieces: Buffer[] = [];
  let head: string | undefined;
  let missing = 0;
  let chunked = false;
  socket.on("data", (piece: Buffer) => {
    pieces.push(piece);
    missing -= piece.length;
    if (head === undefined) {
      const start = pieces.length === 1 ? piece : Buffer.concat(pieces);
      const end = start.indexOf("\r\n\r\n");
      if (end < 0) return;
      head = start.toString("latin1", 0, end);
      pieces = [start.subarray(end + 4)];
      chunked = /^transfer-encoding: *chunked/im.test(head);
      missing += end + 4 + Number(/^content-length: *(\d+)/im.exec(head)?.[1] ?? 0);
    }
    if (chunked ? !Buffer.concat(pieces.slice(-2)).includes(LAST_CHUNK) : missing > 0) return;
    const [wholeHead, parts, decode] = [head, pieces, chunked ? joinChunks : String];
    head = undefined;
    pieces = [];
    missing = 0;
    onMessage(wholeHead, () => decode(Buffer.concat(parts)));
  });
}

/** No body here holds a carriage return, so the lines are sizes and data in turn. */
function joinChunks(body: Buffer): string {
  const lines = body.toString().split("\r\n");
  return lines.filter((_, index) => index % 2 === 1).join("");
}

export function httpResponse(body: string, type = "application/json"): string {
  return `HTTP/1.1 200 OK\r\ncontent-type: ${type}\r\ncontent-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`;
}

/** Gives the whole response, head and all. */
export type Respond = (path: string, body: () => string) => string | Buffer;

export async function withStub<T>(respond: Respond, use: (url: string) => Promise<T>): Promise<T> {
  const server = createServer({ noDelay: true }, (socket) => {
    // A program that is stopped resets its connections.
    socket.on("error", () => socket.destroy());
    readMessages(socket, (head, body) => socket.write(respond(head.split(" ", 2)[1]!, body)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    return await use(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  } finally {
    server.close();
  }
}

export interface Connection {
  /** The body of the answer, which must be a 200. */
  post(path: string, key: string, body: readonly Buffer[]): Promise<string>;
  close(): void;
}

/** `headers` go with every request, each ended by CRLF. */
export async function openConnection(port: number, headers = ""): Promise<Connection> {
  const socket = connect({ host: "127.0.0.1", port, noDelay: true, timeout: PATIENCE_MS });
  await once(socket, "connect");
  let waiting: { resolve(body: string): void; reject(error: Error): void } | undefined;
  socket.on("error", (error) => waiting?.reject(error));
  socket.on("close", () => waiting?.reject(new Error("The server hung up.")));
  socket.on("timeout", () => socket.destroy(new Error("The server did not answer.")));
  readMessages(socket, (head, body) => {
    if (head.startsWith("HTTP/1.1 200")) waiting?.resolve(body());
    else waiting?.reject(new Error(`${head}\n${body()}`));
  });
  return {
    post: (path, key, body) =>
      new Promise((resolve, reject) => {
        waiting = { resolve, reject };
        const length = body.reduce((sum, part) => sum + part.length, 0);
        socket.cork();
        // The official SDKs mark each request with a retry count, which makes both servers keep a digest of it.
        socket.write(
          `POST ${path} HTTP/1.1\r\nhost: 127.0.0.1:${port}\r\nauthorization: Bearer ${key}\r\n${headers}` +
            `x-stainless-retry-count: 0\r\ncontent-type: application/json\r\ncontent-length: ${length}\r\n\r\n`,
        );
        for (const part of body) socket.write(part);
        socket.uncork();
      }),
    close: () => socket.destroy(),
  };
}

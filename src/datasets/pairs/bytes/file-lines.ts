// The lines of a file as bytes. The next piece is read while this one is in use, into the same two buffers.
import { open } from "node:fs/promises";
import { ByteBuffer } from "./byte-buffer.ts";

const PIECE_BYTES = 1 << 20;
const LONGEST_LINE_MB = 256;
const NEWLINE = 0x0a;

export interface Line {
  /** Valid until the next line is asked for. */
  bytes: Buffer;
  /** From 1. */
  line: number;
}

async function* piecesOf(path: string): AsyncGenerator<Buffer> {
  const file = await open(path);
  const buffers = [Buffer.allocUnsafeSlow(PIECE_BYTES), Buffer.allocUnsafeSlow(PIECE_BYTES)];
  try {
    let reading = file.read({ buffer: buffers[0]! });
    for (let turn = 1; ; turn++) {
      const { buffer, bytesRead } = await reading;
      if (bytesRead === 0) return;
      reading = file.read({ buffer: buffers[turn % 2]! });
      // A failure is met at the next turn, and must not end the process before then.
      reading.catch(() => {});
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
}

export async function* linesOf(path: string): AsyncGenerator<Line> {
  const unfinished = new ByteBuffer();
  let line = 1;
  for await (const piece of piecesOf(path)) {
    let start = 0;
    for (let end = piece.indexOf(NEWLINE); end >= 0; end = piece.indexOf(NEWLINE, start)) {
      let bytes = piece.subarray(start, end);
      if (unfinished.length > 0) {
        unfinished.append(bytes);
        bytes = unfinished.bytes();
        unfinished.length = 0;
      }
      yield { bytes, line: line++ };
      start = end + 1;
    }
    unfinished.append(piece.subarray(start));
    if (unfinished.length > LONGEST_LINE_MB * 1e6) {
      throw new Error(`line ${line}: it is longer than ${LONGEST_LINE_MB} MB. Give one question a line.`);
    }
  }
  yield { bytes: unfinished.bytes(), line };
}

// A JSON string as the bytes that spell it. It is copied to JSON Lines as it is, and unescaped once for Arrow, so
// the text never becomes a JavaScript string. Decoding and encoding again would take most of the job's time.

export const BACKSLASH = 0x5c;
export const LETTER_U = 0x75;

/** The byte that each short escape stands for, by its letter; 0 where there is no such escape. */
export const ESCAPED = new Uint8Array(256);
for (const letter of '"\\/bfnrt') ESCAPED[letter.charCodeAt(0)] = JSON.parse(`"\\${letter}"`).charCodeAt(0);

const HEX = Int8Array.from({ length: 256 }, (_, byte) => {
  const digit = Number.parseInt(String.fromCharCode(byte), 16);
  return Number.isNaN(digit) ? -1 : digit;
});

/** The four hex digits at `at`. Negative if they are not that. */
export function codeUnitAt(bytes: Uint8Array, at: number): number {
  if (at + 4 > bytes.length) return -1;
  return (HEX[bytes[at]!]! << 12) | (HEX[bytes[at + 1]!]! << 8) | (HEX[bytes[at + 2]!]! << 4) | HEX[bytes[at + 3]!]!;
}

function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** JSON in UTF-8, and as much room again. Each string is unescaped into the room at the place where it stands. */
export interface JsonBytes {
  bytes: Buffer;
  view: DataView;
  room: Buffer;
  roomView: DataView;
}

/** It takes over the room of `earlier` where that is enough, which ends the life of `earlier`'s strings. */
export function jsonBytes(bytes: Buffer, earlier?: JsonBytes): JsonBytes {
  const room = earlier && earlier.room.length >= bytes.length ? earlier.room : Buffer.allocUnsafe(bytes.length);
  return { bytes, view: viewOf(bytes), room, roomView: viewOf(room) };
}

export class JsonString {
  /** Of its spelling, with the quotes. */
  readonly length: number;
  readonly #source: JsonBytes;
  readonly #start: number;
  #json: Buffer | undefined;
  #utf8: Buffer | undefined;

  /** From `start` to `end` lies a valid string, with its quotes. */
  constructor(source: JsonBytes, start: number, end: number) {
    this.#source = source;
    this.#start = start;
    this.length = end - start;
  }

  static of(text: string): JsonString {
    const bytes = Buffer.from(JSON.stringify(text));
    return new JsonString(jsonBytes(bytes), 0, bytes.length);
  }

  get isEmpty(): boolean {
    return this.length === 2;
  }

  json(): Buffer {
    this.#json ??= this.#source.bytes.subarray(this.#start, this.#start + this.length);
    return this.#json;
  }

  utf8(): Buffer {
    this.#utf8 ??= withoutEscapes(this.#source, this.#start + 1, this.#start + this.length - 1);
    return this.#utf8;
  }

  /** How much of its spelling is repeated from `start` in `other`. It never stops inside an escape. */
  sharedWith(other: JsonBytes, start: number): number {
    const { bytes, view } = this.#source;
    const otherView = other.view;
    const from = this.#start;
    const most = Math.min(this.length, other.bytes.length - start);
    let shared = 0;
    // Eight bytes at a time. Only zeros are equal with other bits, and a valid string has no zero bytes.
    while (shared + 8 <= most && view.getFloat64(from + shared, true) === otherView.getFloat64(start + shared, true)) {
      shared += 8;
    }
    while (shared < most && bytes[from + shared] === other.bytes[start + shared]) shared++;
    return outsideEscape(bytes, from, from + shared) - from;
  }

  /** However either is spelled: `"é"` equals `"\u00e9"`. */
  equals(other: JsonString): boolean {
    const shared = this === other ? this.length : this.sharedWith(other.#source, other.#start);
    if (shared === this.length) return true;
    const mayBeRespelled = [this, other].some((one) => one.#source.bytes[one.#start + shared] === BACKSLASH);
    return mayBeRespelled && this.utf8().equals(other.utf8());
  }
}

/** `at`, or the start of the escape that it lies inside, in the valid string whose quote is at `start`. */
function outsideEscape(bytes: Uint8Array, start: number, at: number): number {
  for (let last = at - 1; last > start && last > at - 6; last--) {
    if (bytes[last] !== BACKSLASH) continue;
    let backslashes = 1;
    while (bytes[last - backslashes] === BACKSLASH) backslashes++;
    const isOpen = backslashes % 2 === 1 && (last === at - 1 || bytes[last + 1] === LETTER_U);
    return isOpen ? last : at;
  }
  return at;
}

function withoutEscapes({ bytes, view, room: out, roomView: outView }: JsonBytes, start: number, end: number): Buffer {
  let to = start;
  let at = start;
  while (at < end) {
    // Four bytes at a time, up to the next backslash.
    while (at + 4 <= end) {
      const word = view.getInt32(at, true);
      outView.setInt32(to, word, true);
      const found = ((word ^ 0x5c5c5c5c) - 0x01010101) & ~word & 0x80808080;
      if (found !== 0) {
        const plain = bytesBefore(found);
        at += plain;
        to += plain;
        break;
      }
      at += 4;
      to += 4;
    }
    if (at === end) break;
    if (bytes[at] !== BACKSLASH) {
      out[to++] = bytes[at++]!;
    } else if (bytes[at + 1] !== LETTER_U) {
      out[to++] = ESCAPED[bytes[at + 1]!]!;
      at += 2;
    } else {
      const point = codePointAt(bytes, at);
      at += point > 0xffff ? 12 : 6;
      to = writeCodePoint(out, to, point);
    }
  }
  return out.subarray(start, to);
}

/** How many bytes of a little-endian word come before the first that has its high bit set in `found`. */
export function bytesBefore(found: number): number {
  return (31 - Math.clz32(found & -found)) >> 3;
}

/** The character of the `\u` escape at `at`. Half a surrogate pair has no UTF-8, and gives U+FFFD. */
function codePointAt(bytes: Uint8Array, at: number): number {
  const unit = codeUnitAt(bytes, at + 2);
  if (unit < 0xd800 || unit > 0xdfff) return unit;
  const low = bytes[at + 6] === BACKSLASH && bytes[at + 7] === LETTER_U ? codeUnitAt(bytes, at + 8) : 0;
  const paired = unit < 0xdc00 && low >= 0xdc00 && low <= 0xdfff;
  return paired ? 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00) : 0xfffd;
}

const LEADING_BITS = [0, 0xc0, 0xe0, 0xf0];

function writeCodePoint(out: Uint8Array, to: number, point: number): number {
  const following = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  out[to] = LEADING_BITS[following]! | (point >> (6 * following));
  for (let at = 1; at <= following; at++) out[to + at] = 0x80 | ((point >> (6 * (following - at))) & 0x3f);
  return to + following + 1;
}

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

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

export class JsonString {
  readonly #bytes: Buffer;
  readonly #view: DataView;
  readonly #start: number;
  readonly #end: number;
  readonly #escaped: boolean;
  #json: Buffer | undefined;
  #utf8: Buffer | undefined;

  /** From `start` to `end` lies a valid string, with its quotes. `view` is over the same bytes. */
  constructor(bytes: Buffer, view: DataView, start: number, end: number, escaped: boolean) {
    this.#bytes = bytes;
    this.#view = view;
    this.#start = start;
    this.#end = end;
    this.#escaped = escaped;
  }

  static of(text: string): JsonString {
    const bytes = Buffer.from(JSON.stringify(text));
    return new JsonString(bytes, viewOf(bytes), 0, bytes.length, true);
  }

  /** Of its spelling, with the quotes. */
  get length(): number {
    return this.#end - this.#start;
  }

  get isEmpty(): boolean {
    return this.length === 2;
  }

  /** How much of its spelling is repeated from `start` in `view`. It never stops inside an escape. */
  sharedWith(view: DataView, start: number): number {
    const own = this.#view;
    const from = this.#start;
    const most = Math.min(this.length, view.byteLength - start);
    let shared = 0;
    while (shared + 4 <= most && own.getInt32(from + shared, true) === view.getInt32(start + shared, true)) shared += 4;
    while (shared < most && own.getUint8(from + shared) === view.getUint8(start + shared)) shared++;
    if (shared === this.length) return shared;
    // An escape is at most six bytes long, so none is open where the last five hold no backslash.
    for (let at = shared - 1; at > 0 && at >= shared - 5; at--) if (own.getUint8(from + at) === BACKSLASH) shared = at;
    return shared;
  }

  json(): Buffer {
    this.#json ??= this.#bytes.subarray(this.#start, this.#end);
    return this.#json;
  }

  utf8(): Buffer {
    this.#utf8 ??= this.#escaped
      ? withoutEscapes(this.#bytes, this.#view, this.#start + 1, this.#end - 1)
      : this.#bytes.subarray(this.#start + 1, this.#end - 1);
    return this.#utf8;
  }

  /** However either is spelled: `"é"` equals `"\u00e9"`. */
  equals(other: JsonString): boolean {
    const shared = this === other ? this.length : this.sharedWith(other.#view, other.#start);
    if (shared === this.length) return true;
    const mayBeRespelled = [this, other].some((one) => one.#bytes[one.#start + shared] === BACKSLASH);
    return mayBeRespelled && this.utf8().equals(other.utf8());
  }
}

const SLAB_BYTES = 1 << 16;

/** Unescaped strings are cut from one slab after another, which costs far less than a buffer each. */
let slab = Buffer.alloc(0);
let slabView = viewOf(slab);
let slabUsed = 0;

function withoutEscapes(bytes: Buffer, view: DataView, start: number, end: number): Buffer {
  if (slabUsed + end - start > slab.length) {
    slab = Buffer.allocUnsafeSlow(Math.max(SLAB_BYTES, end - start));
    slabView = viewOf(slab);
    slabUsed = 0;
  }
  const out = slab;
  const outView = slabView;
  const first = slabUsed;
  let to = first;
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
  slabUsed = to;
  return out.subarray(first, to);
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

// Token ids as unsigned LEB128: seven bits a byte, lowest first. Common tokens have low ids, so most take two bytes.

const MOST_BYTES_AN_ID = 5;
const MORE = 0x80;

export function tokensToBytes(tokens: Uint32Array): Uint8Array {
  const bytes = Buffer.allocUnsafe(tokens.length * MOST_BYTES_AN_ID);
  let length = 0;
  for (let id of tokens) {
    for (; id >= MORE; id >>>= 7) bytes[length++] = id | MORE;
    bytes[length++] = id;
  }
  return bytes.subarray(0, length);
}

export function bytesToTokens(bytes: Uint8Array): Uint32Array {
  let count = 0;
  for (const byte of bytes) if (byte < MORE) count++;
  const tokens = new Uint32Array(count);
  let [index, shift] = [0, 0];
  for (const byte of bytes) {
    tokens[index]! |= (byte & ~MORE) << shift;
    shift = byte < MORE ? 0 : shift + 7;
    if (shift === 0) index++;
  }
  return tokens;
}

function isPrintable(byte: number): boolean {
  return (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte !== 0xad);
}

function byteCharacters(): string[] {
  let spare = 0x100;
  return Array.from({ length: 256 }, (_, byte) => String.fromCharCode(isPrintable(byte) ? byte : spare++));
}

/** The character that stands for each byte in a byte-level vocabulary, such as `Ġ` for a space. */
export const BYTE_CHARACTERS: readonly string[] = byteCharacters();

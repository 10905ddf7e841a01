import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';

/** The bytes, strings or messages that a path of field numbers leads to, in a message for which there is no descriptor. */
export function valuesAt(message: Uint8Array, [wanted, ...deeper]: readonly number[]): Uint8Array[] {
  if (wanted === undefined) return [message];
  const values: Uint8Array[][] = [];
  for (const reader = new BinaryReader(message); reader.pos < reader.len;) {
    const [number, wireType] = reader.tag();
    if (number === wanted && wireType === WireType.LengthDelimited) values.push(valuesAt(reader.bytes(), deeper));
    else reader.skip(wireType, number);
  }
  return values.flat();
}

export function textsAt(message: Uint8Array, path: readonly number[]): string[] {
  return valuesAt(message, path).map((bytes) => Buffer.from(bytes).toString());
}

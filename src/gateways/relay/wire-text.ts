/** Percent-encodes as UTF-8 each run of characters that `unsafe` matches. */
export function percentEncode(text: string, unsafe: RegExp): string {
  return text.replace(unsafe, (run) => Buffer.from(run).toString('hex').toUpperCase().replace(/../g, '%$&'));
}

/** `info.key` as a header's value. A workflow's id may hold any character. */
export function keyHeader(key: string): string {
  return percentEncode(key, /[^!-$&-~]+/g);
}

/** The text of a raw handler's input. */
export function textOf(input: Uint8Array): string {
  return Buffer.from(input.buffer, input.byteOffset, input.byteLength).toString();
}

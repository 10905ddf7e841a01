const utf8 = new TextDecoder('utf-8', { fatal: true });

/** A payload's text, without a byte order mark. */
export function textOf(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw new Error('the payload is not UTF-8 text');
  }
}

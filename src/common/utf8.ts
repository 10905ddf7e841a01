import { isAscii, isUtf8, transcode } from 'node:buffer';

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** On Node 20, `transcode` reads text that is not ASCII in half the time. It makes a copy of twice the size. */
const TRANSCODES = process.versions.node.startsWith('20.');
const MIN_TRANSCODED_BYTES = 4096;
const MAX_TRANSCODED_BYTES = 1024 * 1024;

/** A payload's text, without a byte order mark. */
export function textOf(bytes: Uint8Array): string {
  const mayTranscode = TRANSCODES && bytes.length >= MIN_TRANSCODED_BYTES && bytes.length <= MAX_TRANSCODED_BYTES;
  if (mayTranscode && !isAscii(bytes) && isUtf8(bytes)) {
    const text = transcode(bytes, 'utf8', 'utf16le').toString('utf16le');
    return text.startsWith('\ufeff') ? text.slice(1) : text;
  }
  try {
    return utf8.decode(bytes);
  } catch {
    throw new Error('the payload is not UTF-8 text');
  }
}

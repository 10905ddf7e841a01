// Finds the ids of stored files in what runs pass around. An id is plain data, which any code may copy anywhere.
import type { Steps } from '../common/turns.ts';

const FILE_ID = /\d{1,16}-[\da-f]{8}-[\da-f-]{27}/g;

/** The middle of an id. Its classes are written out, which is several times quicker to search for than with counts. */
export const ID_MIDDLE = new RegExp(`\\d-${[8, 4, 4, 4].map((length) => `${'[\\da-f]'.repeat(length)}-`).join('')}`);

/** A multiple of 4, for base64. */
export const SLICE_BYTES = 256 * 1024;

/** Longer than a match, also in base64, and a multiple of 4. */
const OVERLAP_BYTES = 128;

/** The platform's envelopes, as JSON, hold the author's JSON in base64. */
const ENVELOPED = /"payload":\s*"/;

/** Wherever they stand in a text. */
export function fileIdsIn(text: string): string[] {
  return text.match(FILE_ID) ?? [];
}

export function expiryOf(id: string): number {
  return parseInt(id);
}

/** What `pattern` matches in bytes of any length, or its first group. A match must hold an id, and be no longer than 90 bytes. */
export function* search(content: Uint8Array, pattern = FILE_ID): Steps<Set<string>> {
  const bytes = Buffer.from(content.buffer, content.byteOffset, content.length);
  const found = new Set<string>();
  const searchFrom = function* (start: number, end: number, decode: (text: string) => string): Steps<void> {
    for (let at = start; at < end; at += SLICE_BYTES) {
      const from = Math.max(at - OVERLAP_BYTES, start);
      const text = decode(bytes.toString('latin1', from, Math.min(at + SLICE_BYTES, end)));
      // What begins a later slice may be the end of a match that the one before had whole.
      for (const match of ID_MIDDLE.test(text) ? text.matchAll(pattern) : [])
        if (at === start || match.index > 0) found.add(Buffer.from(match[1] ?? match[0]).toString());
      yield;
    }
  };
  yield* searchFrom(0, bytes.length, (text) => text);
  const key = bytes.indexOf('"payload":');
  const opening = key < 0 ? null : ENVELOPED.exec(bytes.toString('latin1', key, key + 16));
  if (opening) {
    const start = key + opening[0].length;
    yield* searchFrom(start, bytes.indexOf('"', start), (text) => Buffer.from(text, 'base64').toString('latin1'));
  }
  return found;
}

/** A quick test for small content that is no envelope. If it is false, the content has no id. */
export function mayNameFiles(content: Uint8Array): boolean {
  if (content.length > SLICE_BYTES) return true;
  return ID_MIDDLE.test(Buffer.from(content.buffer, content.byteOffset, content.length).toString('latin1'));
}

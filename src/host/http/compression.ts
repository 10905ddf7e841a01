// Expands a compressed body, in Node's own threads.
//
// A few kilobytes can expand to gigabytes. So a first pass only counts, and stops at the limit. A body that fits then
// waits for room in its port's budget, and a second pass writes it into one buffer of its size.
import type { IncomingMessage } from 'node:http';
import type { Transform } from 'node:stream';
import { createBrotliDecompress, createGunzip, createInflate, createInflateRaw } from 'node:zlib';
import pLimit from 'p-limit';
import { type ByteBudget, FREE_BYTES, NO_ROOM, NOTHING_HELD, type Release } from '../../common/byte-budget.ts';
import { CallError } from '../../common/failure.ts';
import { formatBytes } from '../../common/quantities.ts';
import { namesNoCoding } from './body.ts';
import { bytesFor } from './connections.ts';

const OPTIONS = { chunkSize: 64 * 1024 };
const MAX_CODINGS = 2;

/** Leaves half of Node's threads to files and DNS, and bounds Brotli's windows, of up to 16 MB each. */
const inTurn = pLimit(2);

type Expander = (bytes: Buffer) => Transform;

interface Expanded {
  readonly bytes: Buffer;
  readonly release: Release;
}

const gunzip: Expander = () => createGunzip(OPTIONS);

const EXPANDERS = new Map<string, Expander>([
  ['gzip', gunzip],
  ['x-gzip', gunzip],
  // Some senders leave zlib's header out.
  ['deflate', (bytes) => (hasZlibHeader(bytes) ? createInflate(OPTIONS) : createInflateRaw(OPTIONS))],
  ['br', () => createBrotliDecompress(OPTIONS)],
]);

/** Gives undefined for a body that is not compressed. Rejects with a `CallError`. */
export async function expandBody(request: IncomingMessage, sent: Buffer, limit: number): Promise<Expanded | undefined> {
  let body: Expanded | undefined;
  for (const coding of codingsOf(request, sent)) {
    const outer = body;
    body = await expand(coding, outer?.bytes ?? sent, limit, bytesFor(request)).finally(outer?.release);
  }
  return body;
}

/** The outermost first. A proxy may expand gzip and leave its header, or drop the header alone, so the bytes decide. */
function codingsOf({ headers }: IncomingMessage, bytes: Buffer): string[] {
  if (bytes.length === 0) return [];
  const header = headers['content-encoding'] ?? '';
  const named = header.split(',').map((each) => each.trim().toLowerCase());
  const codings = named.filter((each) => !namesNoCoding(each)).reverse();
  if (codings.length > MAX_CODINGS || codings.some((each) => !EXPANDERS.has(each))) {
    const message = `the body has the Content-Encoding ${header}; send it with gzip, deflate, br or none`;
    throw new CallError({ code: 'unsupported-encoding', message });
  }
  const isGzip = bytes[0] === 0x1f && bytes[1] === 0x8b;
  if (codings.length === 0) return isGzip ? ['gzip'] : [];
  return codings.length === 1 && codings[0]!.endsWith('gzip') && !isGzip ? [] : codings;
}

async function expand(coding: string, bytes: Buffer, limit: number, budget: ByteBudget): Promise<Expanded> {
  const pass = (onChunk: (chunk: Buffer) => void): Promise<void> =>
    inTurn(async () => {
      try {
        for await (const chunk of EXPANDERS.get(coding)!(bytes).end(bytes)) onChunk(chunk as Buffer);
      } catch (error) {
        if (error instanceof CallError) throw error;
        throw new CallError({ code: 'bad-request', message: `the body is not valid ${coding}` });
      }
    });

  const chunks: Buffer[] = [];
  let size = 0;
  await pass((chunk) => {
    size += chunk.length;
    if (size > limit)
      throw new CallError({
        code: 'too-large',
        message: `the body expands to over the limit of ${formatBytes(limit)}`,
      });
    if (size <= FREE_BYTES) chunks.push(chunk);
  });
  if (size <= FREE_BYTES) return { bytes: Buffer.concat(chunks), release: NOTHING_HELD };

  const release = await new Promise<Release | undefined>((resolve) => budget.wait(size, resolve));
  if (!release) throw new CallError(NO_ROOM);
  try {
    const whole = Buffer.allocUnsafeSlow(size);
    let filled = 0;
    await pass((chunk) => (filled += chunk.copy(whole, filled)));
    return { bytes: whole, release };
  } catch (error) {
    release();
    throw error;
  }
}

function hasZlibHeader(bytes: Buffer): boolean {
  return bytes.length >= 2 && (bytes[0]! & 0x0f) === 8 && bytes.readUInt16BE() % 31 === 0;
}

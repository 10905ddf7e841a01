// The files of requests and answers under `files: upload`. They pass between the store and the connection as streams.
import { unescape } from 'node:querystring';
import { pipeline, type Readable, type Transform } from 'node:stream';
import zlib from 'node:zlib';
import { openUpload, saveUpload, type Upload } from '../../plugins/author/index.ts';
import { finalError } from '../relay/calls.ts';

/** A body that is written as its files are read. */
export type Pieces = readonly (Buffer | Upload)[];

export interface OpenBody {
  readonly length: number;
  readonly chunks: AsyncIterable<Buffer>;
  readonly close: () => void;
}

/** Node 20 has no zstd. */
const EXPANDERS: ReadonlyMap<string, (() => Transform) | undefined> = new Map([
  ['gzip', zlib.createUnzip],
  ['x-gzip', zlib.createUnzip],
  ['deflate', zlib.createUnzip],
  ['br', zlib.createBrotliDecompress],
  ['zstd', (zlib as { createZstdDecompress?: () => Transform }).createZstdDecompress],
]);

/** Every file is opened now, while the code runs for its own call. A connection's callbacks may run for another. */
export function openBody(pieces: Pieces): OpenBody {
  const streams = pieces.map((piece) => (Buffer.isBuffer(piece) ? undefined : openUpload(piece)));
  async function* chunks(): AsyncGenerator<Buffer> {
    for (const [index, piece] of pieces.entries()) {
      if (Buffer.isBuffer(piece)) yield piece;
      else yield* ofSize(streams[index]!, piece);
    }
  }
  return {
    length: pieces.reduce((sum, piece) => sum + (Buffer.isBuffer(piece) ? piece.length : piece.size), 0),
    chunks: chunks(),
    close: () => streams.forEach((stream) => stream?.destroy()),
  };
}

/** The last chunk is held back, so that the service never gets a whole request with a part of the file. */
async function* ofSize(content: AsyncIterable<Buffer>, { size }: Upload): AsyncGenerator<Buffer> {
  let held: Buffer | undefined;
  let length = 0;
  for await (const chunk of content) {
    length += chunk.length;
    if (length > size) break;
    if (held) yield held;
    held = chunk;
  }
  if (length !== size) throw finalError(`a file does not have the ${size} bytes that its reference says`);
  if (held) yield held;
}

/** The file's own type, if it is one of those that the document lists. Any of them may have a `*`. */
export function typeAmong(listed: readonly string[], { type }: Upload): string | undefined {
  const [, kind, subtype] = /^([\w.+-]+)\/([\w.+-]+)(?: *;[ -~]*)?$/.exec(type.toLowerCase()) ?? [];
  const fitting = ['*/*', `${kind}/*`, `${kind}/${subtype}`];
  return kind && listed.some((each) => fitting.includes(each.split(';')[0]!.trim().toLowerCase())) ? type : undefined;
}

/** `header` gives one of the answer's headers. `complain` hears of an encoding that is left as it is. */
export function saveAnswer(
  content: Readable | undefined,
  header: (name: string) => string | undefined,
  complain: (message: string) => void,
): Promise<Upload> {
  let expanded = content;
  for (const encoding of encodingsIn(header('content-encoding'))) {
    const expander = EXPANDERS.get(encoding);
    if (!expander) complain(undecodable(encoding));
    if (!expander || !expanded) break;
    expanded = pipeline(expanded, expander(), () => {});
  }
  return saveUpload(expanded ?? '', {
    name: nameIn(header('content-disposition') ?? ''),
    type: header('content-type'),
  }).catch((error: NodeJS.ErrnoException) => {
    const isOfZlib = error.errno !== undefined && error.syscall === undefined;
    throw isOfZlib ? new Error(`the answer ${undecodable(header('content-encoding')!)}: ${error.message}`) : error;
  });
}

/** In the order in which they are undone. */
export function encodingsIn(header: string | string[] | undefined = ''): string[] {
  const encodings = String(header)
    .toLowerCase()
    .split(/\s*,\s*/);
  return encodings.filter((each) => !/^(?:identity|none|utf-?8|)$/.test(each)).reverse();
}

export function undecodable(encoding: string): string {
  return `cannot be decoded as ${encoding.slice(0, 20)}, which its Content-Encoding names`;
}

/** As in RFC 6266, without any folder. */
export function nameIn(disposition: string): string {
  const [, exact] = /(?:^|;)\s*filename\*=utf-8'[^']*'([^;\s]+)/i.exec(disposition) ?? [];
  const [, quoted, bare] = /(?:^|;)\s*filename=(?:"((?:[^"\\]|\\.)*)"|([^;]*))/i.exec(disposition) ?? [];
  const name = exact === undefined ? (quoted?.replace(/\\(["\\])/g, '$1') ?? bare?.trim() ?? '') : unescape(exact);
  return name.split(/[/\\]/).at(-1)!;
}

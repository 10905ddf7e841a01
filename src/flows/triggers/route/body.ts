import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import { CallError } from '../../../envelope/call-error.ts';
import type { Schema } from '../../../schema/contract.ts';
import type { FileStore } from '../../files.ts';
import { hasBody, NO_BODY, readBytes } from '../../public/raw-body.ts';
import { isFile, withUploads } from './event.ts';
import { PartReader } from './fields.ts';
import type { RouteSettings } from './format.ts';
import { limited, Uploads } from './uploads.ts';

type BodyKind = 'json' | 'text' | 'form' | 'multipart' | 'file';

/** Reads a route's bodies: JSON, text, a form with or without files, or a file. */
export class BodyReader {
  readonly #reader: PartReader;
  readonly #limit: number;
  readonly #isFile: boolean;
  readonly #store: FileStore;

  constructor({ body, maxBody }: RouteSettings, store: FileStore) {
    this.#reader = new PartReader('body', body === undefined ? undefined : withUploads(body as Schema));
    this.#limit = maxBody;
    this.#isFile = isFile(body);
    this.#store = store;
  }

  raw(request: IncomingMessage): Buffer | Promise<Buffer> {
    return hasBody(request, this.#limit) ? readBytes(request, this.#limit) : NO_BODY;
  }

  /** Gives the body or a promise of it, and a `CallError` for one that will not do. `raw` is what has been read already. */
  read(request: IncomingMessage, raw?: Buffer): unknown {
    if (!hasBody(request, this.#limit)) return this.#reader.fromJson('');
    const type = request.headers['content-type'] ?? '';
    const kind = this.#isFile ? 'file' : kindOf(type);
    if (kind === 'file' || kind === 'multipart') {
      return this.#withFiles(kind, raw ? Readable.from([raw]) : limited(request, this.#limit), type);
    }
    return raw ? this.#parse(kind, raw) : readBytes(request, this.#limit).then((bytes) => this.#parse(kind, bytes));
  }

  #parse(kind: BodyKind, bytes: Buffer): unknown {
    if (!isUtf8(bytes)) throw new CallError({ code: 'bad-request', message: 'the body is not UTF-8 text' });
    const text = bytes.toString();
    const reader = this.#reader;
    // `curl -d` calls JSON a form, and `fetch` calls it text.
    if (kind === 'form' && !/^\s*[{[]/.test(text)) return reader.fromFields(new URLSearchParams(text));
    if (kind === 'text' && reader.node?.types.has('string') !== false) return reader.fromValue(text);
    return reader.fromJson(text, bytes);
  }

  async #withFiles(kind: BodyKind, body: Readable, type: string): Promise<unknown> {
    const uploads = new Uploads(this.#store);
    try {
      if (kind === 'file') return this.#reader.fromValue(await uploads.whole(body, type));
      return this.#reader.fromFields(await uploads.multipart(body, type, this.#limit));
    } catch (error) {
      body.destroy();
      await uploads.discard();
      throw error;
    }
  }
}

function kindOf(contentType: string): BodyKind {
  if (contentType === 'application/json' || contentType === '') return 'json';
  const type = contentType.split(';', 1)[0]!.trim().toLowerCase();
  if (type === 'application/json' || type.endsWith('+json')) return 'json';
  if (type === 'application/x-www-form-urlencoded') return 'form';
  if (type === 'multipart/form-data') return 'multipart';
  return type.startsWith('text/') || /[/+]xml$/.test(type) ? 'text' : 'file';
}

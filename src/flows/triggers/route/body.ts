import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import { CallError } from '../../../envelope/call-error.ts';
import { hasBody, NO_BODY, readBody } from '../../../host/http-body.ts';
import type { Schema } from '../../../schema/contract.ts';
import type { FileStore } from '../../files.ts';
import { filePlacesOf, withTrueFiles } from './declared-files.ts';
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
  readonly #filePlaces: ReturnType<typeof filePlacesOf>;
  readonly #store: FileStore;

  constructor({ body, maxBody }: RouteSettings, store: FileStore) {
    this.#reader = new PartReader('body', body === undefined ? undefined : withUploads(body as Schema), store);
    this.#limit = maxBody;
    this.#isFile = isFile(body);
    this.#filePlaces = filePlacesOf(body);
    this.#store = store;
  }

  /**
   * `onError` gets a `CallError` for a body that will not do, and whatever `onBody` throws.
   * `raw` is what has been read already.
   */
  read(
    request: IncomingMessage,
    raw: Buffer | undefined,
    onBody: (body: unknown) => void,
    onError: (error: unknown) => void,
  ): void {
    const type = request.headers['content-type'] ?? '';
    const kind = !hasBody(request) ? undefined : this.#isFile ? 'file' : kindOf(type);
    if (kind === 'file' || kind === 'multipart') {
      const body = raw ? Readable.from([raw]) : limited(request, this.#limit);
      return void this.#withFiles(kind, body, type).then(onBody).catch(onError);
    }
    const onBytes = (bytes: Buffer): void => {
      try {
        onBody(this.#filePlaces.length > 0 ? this.#withoutFiles(kind, bytes) : this.#parse(kind, bytes));
      } catch (error) {
        onError(error);
      }
    };
    if (raw || !kind) onBytes(raw ?? NO_BODY);
    else readBody(request, this.#limit, onBytes, (failure) => onError(new CallError(failure)));
  }

  #withoutFiles(kind: BodyKind | undefined, bytes: Buffer): unknown {
    return withTrueFiles(this.#filePlaces, [], () => this.#parse(kind, bytes));
  }

  #parse(kind: BodyKind | undefined, bytes: Buffer): unknown {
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
      const sent = await (kind === 'file' ? uploads.whole(body, type) : uploads.multipart(body, type, this.#limit));
      const decode = (): unknown =>
        Array.isArray(sent) ? this.#reader.fromFields(sent) : this.#reader.fromValue(sent, [sent.id]);
      return withTrueFiles(this.#filePlaces, await uploads.saved(), decode);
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

import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import { CallError } from '../../../envelope/call-error.ts';
import { NOTHING_HELD, type Release } from '../../../host/byte-budget.ts';
import { bytesFor } from '../../../host/connections.ts';
import { hasBody, NO_BODY, readBody } from '../../../host/http-body.ts';
import type { Schema } from '../../../schema/contract.ts';
import type { FileStore } from '../../files.ts';
import type { HeldBody } from '../../public/raw-body.ts';
import type { Services } from '../trigger.ts';
import { filePlacesOf } from './declared-files.ts';
import { isFile, withUploads } from './event.ts';
import type { RouteSettings } from './format.ts';
import type { Part } from './part.ts';
import { limited, Uploads } from './uploads.ts';

type BodyKind = 'json' | 'text' | 'form' | 'multipart' | 'file';

/** Reads a route's bodies: JSON, text, a form with or without files, or a file. */
export class BodyReader {
  readonly #part: Part;
  readonly #limit: number;
  readonly #isFile: boolean;
  readonly #store: FileStore;

  constructor({ body, maxBody }: RouteSettings, { files, partOf }: Services) {
    const schema = body === undefined ? undefined : withUploads(body as Schema);
    this.#part = partOf('body', schema, { filePlaces: filePlacesOf(body) });
    this.#limit = maxBody;
    this.#isFile = isFile(body);
    this.#store = files;
  }

  /** `onBody` must release the body. `onError` gets a `CallError` for one that will not do, and whatever `onBody` throws. */
  read(
    request: IncomingMessage,
    held: HeldBody | undefined,
    onBody: (body: unknown, release: Release) => void,
    onError: (error: unknown) => void,
  ): void {
    const type = request.headers['content-type'] ?? '';
    const kind = !hasBody(request) ? undefined : this.#isFile ? 'file' : kindOf(type);
    const take = (decode: () => unknown, release: Release): void => {
      const fail = (error: unknown): void => {
        release();
        onError(error);
      };
      try {
        const body = decode();
        if (body instanceof Promise) body.then((decoded) => onBody(decoded, release)).catch(fail);
        else onBody(body, release);
      } catch (error) {
        fail(error);
      }
    };
    if (kind === 'file' || kind === 'multipart') {
      const body = held ? Readable.from([held.bytes]) : limited(request, this.#limit);
      const uploads = new Uploads(this.#store, held ? undefined : bytesFor(request));
      return take(() => this.#withFiles(kind, body, type, uploads), held?.release ?? uploads.release);
    }
    const onBytes = (bytes: Buffer, release: Release): void => take(() => this.#parse(kind ?? 'json', bytes), release);
    if (held || !kind) onBytes(held?.bytes ?? NO_BODY, held?.release ?? NOTHING_HELD);
    else readBody(request, this.#limit, onBytes, (failure) => onError(new CallError(failure)));
  }

  #parse(as: 'json' | 'text' | 'form', bytes: Buffer): unknown {
    if (!isUtf8(bytes)) throw new CallError({ code: 'bad-request', message: 'the body is not UTF-8 text' });
    return this.#part.read({ as, bytes });
  }

  async #withFiles(kind: BodyKind, body: Readable, type: string, uploads: Uploads): Promise<unknown> {
    try {
      if (kind === 'file') return await this.#part.read({ as: 'file', upload: await uploads.whole(body, type) });
      return await this.#part.read({ as: 'fields', fields: await uploads.multipart(body, type, this.#limit) });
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

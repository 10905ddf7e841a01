import type { IncomingMessage } from 'node:http';
import { PassThrough, Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { Busboy } from '@fastify/busboy';
import { CallError } from '../../../envelope/call-error.ts';
import { watchBody } from '../../../host/http-body.ts';
import type { Upload } from '../../../plugins/author/uploads.ts';
import type { FileStore } from '../../files.ts';
import type { Field } from './fields.ts';

const MAX_PARTS = 1000;

/** Puts the files of one request in the store as they come, so that none is in memory whole. */
export class Uploads {
  readonly #store: FileStore;
  readonly #files: Promise<Upload>[] = [];
  readonly #streams: Readable[] = [];

  constructor(store: FileStore) {
    this.#store = store;
  }

  /** A body that is itself a file. */
  whole(body: Readable, type: string): Promise<Upload> {
    return this.#save(body, '', type);
  }

  async multipart(body: Readable, contentType: string, limit: number): Promise<Field[]> {
    const fields: Promise<Field>[] = [];
    try {
      const parser = new Busboy({
        headers: { 'content-type': contentType },
        limits: { fieldSize: limit, parts: MAX_PARTS },
      });
      parser.on('field', (name, value) => void fields.push(Promise.resolve([name, value])));
      parser.on('file', (name, stream, filename: string | undefined, _encoding, type) => {
        // A browser sends a file input that was left empty as a file with no name.
        if (filename === '') return void stream.on('error', () => {}).resume();
        const field = this.#save(stream, filename ?? '', type).then((upload): Field => [name, upload]);
        field.catch((error: Error) => parser.destroy(error));
        fields.push(field);
      });
      parser.on('partsLimit', () => parser.destroy(new Error(`it has more than ${MAX_PARTS} parts`)));
      await new Promise((resolve, reject) => {
        body.on('error', reject);
        body.pipe(parser).on('error', reject).on('finish', resolve);
      });
    } catch (error) {
      if (error instanceof CallError || (error as NodeJS.ErrnoException).syscall) throw error;
      throw new CallError({ code: 'bad-request', message: `the form is malformed: ${(error as Error).message}` });
    }
    return Promise.all(fields);
  }

  saved(): Promise<Upload[]> {
    return Promise.all(this.#files);
  }

  /** For a request that starts no run. */
  async discard(): Promise<void> {
    for (const stream of this.#streams) stream.destroy();
    await Promise.allSettled(this.#files.map(async (file) => this.#store.remove((await file).id)));
  }

  #save(stream: Readable, name: string, type: string): Promise<Upload> {
    let size = 0;
    const counted = async function* (): AsyncGenerator<Buffer> {
      for await (const chunk of stream as AsyncIterable<Buffer>) {
        size += chunk.length;
        yield chunk;
      }
    };
    // An error may come before the file is open, and is then met when the stream is read.
    finished(stream).catch(() => {});
    const file = this.#store.write(Readable.from(counted())).then((id) => ({ id, name, type, size }));
    this.#streams.push(stream);
    this.#files.push(file);
    return file;
  }
}

/** A request's body as a stream that fails at the limit, without closing the connection that the refusal needs. */
export function limited(request: IncomingMessage, limit: number): Readable {
  // It may fail before anything reads it.
  const body = new PassThrough().on('error', () => {});
  watchBody(request, limit, (failure) => body.destroy(new CallError(failure)));
  // Reading it would invite a caller who waits for 100 Continue to send it.
  if (body.destroyed) return body;
  body.on('close', () => request.unpipe(body).resume());
  return request.pipe(body);
}

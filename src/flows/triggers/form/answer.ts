// An answer as a request brings it: its text, its files, and an id that shows when it is sent again.
//
// A page cannot be given a chosen file again, and must not hold a secret in clear. So the page that shows a mistake
// carries both sealed, and sends them back. Whoever has the link can seal anything, so a kept file counts only with the
// digest of its content: nobody can name a stored file that they could not have uploaded themselves.
import { createCipheriv, createDecipheriv, createHash, hash, randomBytes } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import type { Release } from '../../../common/byte-budget.ts';
import { CallError } from '../../../common/failure.ts';
import { limited } from '../../../host/http/body.ts';
import { bytesFor } from '../../../host/http/connections.ts';
import type { Upload } from '../../../plugins/author/uploads.ts';
import type { FileStore } from '../../../store/files.ts';
import { rawBody } from '../../public/requests.ts';
import { kindOf, Uploads } from '../route/body.ts';

/** The fields that a page has besides those of its schema. */
export const OWN_FIELDS = {
  /** A random id for each time that the page is shown. */
  showing: '.showing',
  /** The secrets and the files of an answer that was refused, sealed. */
  kept: '.kept',
  /** Names a kept field that is to be left out. */
  dropped: '.dropped',
} as const;

const MAX_TEXT_BYTES = 256 * 1024;
const MAX_FIELDS = 10_000;
/** An answer is read this far past its limits, so that the page can come back with what was typed. */
const READ_LIMITS = { text: 1024 * 1024, excessOfFiles: 1024 * 1024 * 1024 };

const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

const keptFile = z.object({ id: z.string(), name: z.string(), type: z.string(), size: z.number(), digest: z.string() });
const keptEntries = z.array(z.tuple([z.string(), z.union([z.string(), keptFile])]));

type SentFile = z.output<typeof keptFile>;
type Entry = readonly [name: string, value: string | SentFile];

export type AnswerStore = Pick<FileStore, 'open' | 'write' | 'remove'>;

export interface Reading {
  /** The secret part of the form's link. Every host has it, and the page does not. */
  readonly token: string;
  /** For the answer of a program, which has seen no page. */
  readonly showing: string;
  readonly store: AnswerStore;
  /** The most that its files may come to. */
  readonly maxFileBytes: number;
}

export class Answer {
  showing: string;
  isTooLong = false;
  /** The fields that lack a file which was given for them, and why. */
  readonly lostFiles = new Map<string, 'too-large' | 'expired'>();
  readonly #key: Buffer;
  readonly #store: AnswerStore;
  /** The files that this request has stored. Kept ones may be in use, so only a sweep removes those. */
  readonly #written = new Map<string, { digest: string }>();
  #entries: Entry[] = [];
  #room: number;
  #release: Release | undefined;

  constructor({ token, showing, store, maxFileBytes }: Reading) {
    this.showing = showing;
    this.#key = hash('sha256', token, 'buffer');
    this.#store = store;
    this.#room = maxFileBytes;
  }

  /** Each field's texts and uploads. */
  get fields(): (readonly [string, string | Upload])[] {
    return this.#entries.map(([field, value]) => {
      if (typeof value === 'string') return [field, value];
      const { id, name, type, size } = value;
      return [field, { id, name, type, size }];
    });
  }

  /** Rejects with a `CallError` for a body that cannot be read. Call `close` either way. */
  async read(request: IncomingMessage): Promise<void> {
    const type = request.headers['content-type'] ?? '';
    const sent = await (kindOf(type) === 'multipart' ? this.#readParts(request, type) : this.#readText(request, type));
    const own = (name: string): string[] => textsIn(sent, name);
    const ownNames: string[] = Object.values(OWN_FIELDS);
    const given = sent.filter(([name]) => !ownNames.includes(name));
    const typed = given.filter(([, value]) => value !== '').map(([name]) => name);
    const replaced = new Set([...typed, ...own(OWN_FIELDS.dropped), ...this.lostFiles.keys()]);
    const kept = this.#unseal(own(OWN_FIELDS.kept)[0]).filter(([name]) => !replaced.has(name));
    this.showing = own(OWN_FIELDS.showing)[0] ?? this.showing;
    this.#entries = given;
    for (const [name, value] of kept) {
      if (typeof value === 'string' || (await this.#isStored(name, value))) this.#entries.push([name, value]);
    }
    this.isTooLong = sizeOfText(this.#entries) > MAX_TEXT_BYTES;
  }

  /** Removes the files that it has stored, but for those of these fields. */
  async close(keptFields: readonly string[]): Promise<void> {
    this.#release?.();
    for (const name of keptFields) for (const { id } of this.filesOf(name)) this.#written.delete(id);
    await Promise.allSettled([...this.#written.keys()].map((id) => this.#store.remove(id)));
  }

  /** The same for the same values from the same showing. It gives nothing away, since the link's token goes into it. */
  idWithout(names: readonly string[] = []): string {
    const given = new URLSearchParams();
    for (const [name, value] of this.#entries) {
      if (value === '' || names.includes(name)) continue;
      given.append(name, typeof value === 'string' ? value : `${value.digest} ${value.name}`);
    }
    given.sort();
    return hash('sha256', JSON.stringify([this.#key.toString('hex'), this.showing, String(given)]), 'base64url');
  }

  /** What was typed or chosen in a field. */
  textsOf(name: string): string[] {
    return textsIn(this.#entries, name);
  }

  filesOf(field: string): Upload[] {
    return this.#entries.flatMap(([name, value]) => (name === field && typeof value !== 'string' ? value : []));
  }

  /** Some fields, for a page to send back without holding them in clear. */
  sealed(names: readonly string[]): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key, nonce);
    const plain = JSON.stringify(this.#entries.filter(([name]) => names.includes(name)));
    return Buffer.concat([nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()]).toString('base64url');
  }

  /** Any other body would be read as a form that was left blank, and use up its answer. `curl -d` calls JSON a form. */
  async #readText(request: IncomingMessage, type: string): Promise<Entry[]> {
    const { bytes, release } = await rawBody(request, READ_LIMITS.text);
    this.#release = release;
    const text = bytes.toString();
    if (text.split('&', MAX_FIELDS + 1).length > MAX_FIELDS) throw tooLong();
    if (text === '' || (kindOf(type) === 'form' && !/^\s*[{[]/.test(text))) return [...new URLSearchParams(text)];
    throw new CallError({ code: 'unsupported-encoding', message: 'the body is not a form' });
  }

  async #readParts(request: IncomingMessage, type: string): Promise<Entry[]> {
    const body = limited(request, this.#room + READ_LIMITS.excessOfFiles);
    // What has been read, and has not gone to a file. Small files wait in memory for their turn.
    let held = 0;
    const mostHeld = this.#room + 2 * READ_LIMITS.text;
    const write = (content: Uint8Array | AsyncIterable<Uint8Array>): Promise<string> =>
      this.#write(content as AsyncIterable<Uint8Array>, (bytes) => (held -= bytes));
    const uploads = new Uploads({ write, remove: (id) => this.#store.remove(id) }, bytesFor(request));
    this.#release = uploads.release;
    try {
      const reading = uploads.multipart(body, type, READ_LIMITS.text + 1);
      body.on('data', ({ length }: Buffer) => (held += length) > mostHeld && body.destroy(tooLong()));
      const entries = (await reading).flatMap(([name, value]): Entry[] => {
        if (typeof value === 'string') return [[name, value]];
        const written = this.#written.get(value.id);
        if (!written) this.lostFiles.set(name, 'too-large');
        return written ? [[name, { ...value, ...written }]] : [];
      });
      if (sizeOfText(entries) > READ_LIMITS.text) throw tooLong();
      return entries;
    } catch (error) {
      body.destroy();
      await uploads.discard();
      throw error;
    }
  }

  /** A file that there is no room for is read to its end and not kept, so that the fields after it still come. */
  async #write(content: AsyncIterable<Uint8Array>, onRead: (bytes: number) => void): Promise<string> {
    const digest = createHash('sha256');
    const room = this.#room;
    let size = 0;
    async function* withinRoom(): AsyncGenerator<Uint8Array> {
      for await (const chunk of content) {
        onRead(chunk.length);
        if ((size += chunk.length) > room) continue;
        digest.update(chunk);
        yield chunk;
      }
    }
    const id = await this.#store.write(withinRoom());
    if (size > room) return this.#store.remove(id).then(() => id);
    this.#room -= size;
    this.#written.set(id, { digest: digest.digest('base64url') });
    return id;
  }

  /** Whether a kept file is what it says it is, and there is room for it. */
  async #isStored(field: string, { id, size, digest }: SentFile): Promise<boolean> {
    const fits = size >= 0 && size <= this.#room;
    const mayBeKept = fits && this.lostFiles.get(field) !== 'expired';
    if (fits) this.#room -= size;
    if (mayBeKept && (await digestOf(this.#store, id, size)) === digest) return true;
    this.lostFiles.set(field, fits ? 'expired' : 'too-large');
    return false;
  }

  #unseal(sealed: string | undefined): Entry[] {
    if (!sealed) return [];
    try {
      const bytes = Buffer.from(sealed, 'base64url');
      const decipher = createDecipheriv(CIPHER, this.#key, bytes.subarray(0, NONCE_BYTES), {
        authTagLength: TAG_BYTES,
      });
      decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
      const plain = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
      return keptEntries.parse(JSON.parse(plain.toString()));
    } catch {
      throw new CallError({ code: 'bad-input', message: `the field ${OWN_FIELDS.kept} is not from this form's page` });
    }
  }
}

function tooLong(): CallError {
  return new CallError({ code: 'too-large', message: 'the form has too much text' });
}

function textsIn(entries: readonly Entry[], field: string): string[] {
  return entries.flatMap(([name, value]) => (name === field && typeof value === 'string' && value ? value : []));
}

function sizeOfText(entries: readonly Entry[]): number {
  const sizeOf = (text: string): number => Buffer.byteLength(text);
  return entries.reduce(
    (sum, [name, value]) => sum + sizeOf(name + (typeof value === 'string' ? value : value.name)),
    0,
  );
}

/** Undefined for a file that is not there, or has another size. */
async function digestOf(store: AnswerStore, id: string, size: number): Promise<string | undefined> {
  const file = await store.open(id);
  if (file?.size !== size) return void file?.content.destroy();
  const digest = createHash('sha256');
  for await (const chunk of file.content) digest.update(chunk as Buffer);
  return digest.digest('base64url');
}

// Seals objects so that any range of one can be read and checked by itself. A sealed object's key ends in `.sealed`,
// so no content can pass for one, and what was stored before there was a key is still read.
//
//   0x01 | key id (8 bytes) | salt (32) | segments
//
// A segment is 64 kB of the content, or what is left of it, under AES-256-GCM, with its tag (16). The object's own key
// comes by HKDF-SHA256 from the sealing key, the salt and the object's name. A nonce is the segment's number in 11
// bytes, and then 1 for the last segment, else 0. So segments cannot be moved, exchanged or cut off unnoticed.
import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { CallError } from '../common/failure.ts';
import { KEY_HEADER_BYTES, KeyRing } from '../envelope/key-ring.ts';
import {
  type ByteRange,
  chunksOf,
  type Content,
  type KeyRange,
  type OpenObject,
  readObject,
  type Store,
  type StoredObject,
} from './store.ts';

const SUFFIX = '.sealed';
const HEADER_BYTES = KEY_HEADER_BYTES + 32;
const TAG_BYTES = 16;
const SEGMENT_BYTES = 64 * 1024;
const SEALED_SEGMENT_BYTES = SEGMENT_BYTES + TAG_BYTES;

/** The store has the object, but it is damaged or this host lacks its key. */
export class UnsealingError extends CallError {}

/** With no keys it writes objects as they are, and says which key a sealed one needs. */
export class SealedStore implements Store {
  readonly name: string;
  /** The same store with no sealing, for what is sealed already or is no secret. */
  readonly plain: Store;
  readonly #keys: KeyRing;

  constructor(plain: Store, keys: readonly Uint8Array[]) {
    this.name = plain.name;
    this.plain = plain;
    this.#keys = new KeyRing(keys);
  }

  write(key: string, content: Content): Promise<void> {
    const { current } = this.#keys;
    if (!current) return this.plain.write(key, content);
    const header = Buffer.concat([current.header, randomBytes(HEADER_BYTES - KEY_HEADER_BYTES)]);
    return this.plain.write(key + SUFFIX, sealed(header, secretOf(current.secret, header, key), content));
  }

  async open(key: string, range?: ByteRange): Promise<OpenObject | undefined> {
    if (this.#keys.current) return (await this.#openSealed(key, range)) ?? this.plain.open(key, range);
    return (await this.plain.open(key, range)) ?? this.#openSealed(key, range);
  }

  async stat(key: string): Promise<StoredObject | undefined> {
    const [first, second] = this.#keys.current ? [key + SUFFIX, key] : [key, key + SUFFIX];
    const object = (await this.plain.stat(first)) ?? (await this.plain.stat(second));
    return object && asOpened(object);
  }

  async *list(folder: string, range?: KeyRange): AsyncGenerator<StoredObject> {
    for await (const object of this.plain.list(folder, range)) yield asOpened(object);
  }

  async remove(key: string): Promise<void> {
    await Promise.all([key, key + SUFFIX].map((each) => this.plain.remove(each)));
  }

  removeUnfinished(before: number): Promise<void> {
    return this.plain.removeUnfinished(before);
  }

  async #openSealed(key: string, { start, end }: ByteRange = { start: 0 }): Promise<OpenObject | undefined> {
    const first = Math.floor(start / SEGMENT_BYTES);
    // The header comes with the first segment, in one request, so that an object that is replaced is read whole.
    const header = first > 0 ? await readObject(this.plain, key + SUFFIX, { start: 0, end: HEADER_BYTES - 1 }) : null;
    if (header === undefined) return undefined;
    const object = await this.plain.open(key + SUFFIX, {
      start: header ? offsetOf(first) : 0,
      end: end === undefined ? undefined : offsetOf(Math.floor(end / SEGMENT_BYTES) + 1) - 1,
    });
    if (!object) return undefined;
    const size = sizeOpened(object.size);
    const wanted = { start, end: Math.min(end ?? size, size - 1) };
    const chunks = this.#opened(key, new Segments(object.content), header, object.size, wanted);
    const content = Readable.from(chunks, { objectMode: false });
    // A fault that comes before anything reads is still thrown at the first read.
    object.content.on('error', () => {});
    return { size, content: content.once('close', () => object.content.destroy()) };
  }

  async *#opened(
    key: string,
    segments: Segments,
    knownHeader: Buffer | null,
    sealedSize: number,
    { start, end }: Required<ByteRange>,
  ): AsyncGenerator<Buffer> {
    const header = knownHeader ?? (await segments.take(HEADER_BYTES));
    const last = segmentsIn(sealedSize) - 1;
    const secret = this.#unsealing(key, () => secretOf(this.#keys.for(header, 'it').secret, header, key));
    // An empty object's one segment is checked too, or else any object could be cut down to one.
    for (let index = Math.floor(start / SEGMENT_BYTES); index <= last; index++) {
      const segment = await segments.take(SEALED_SEGMENT_BYTES);
      const bytes = this.#unsealing(key, () => openSegment(segment, secret, nonceOf(index, index === last)));
      const at = index * SEGMENT_BYTES;
      yield bytes.subarray(Math.max(start - at, 0), end - at + 1);
      if (end < at + SEGMENT_BYTES) return;
    }
  }

  /** Another host may have the key, so this is retryable too. */
  #unsealing<Result>(key: string, work: () => Result): Result {
    try {
      return work();
    } catch (error) {
      const message = `${key} in the store ${this.name} cannot be read: ${(error as Error).message}`;
      throw new UnsealingError({ code: 'storage-unavailable', message });
    }
  }
}

/** Cuts a stream into pieces of the sizes that are asked for. */
class Segments {
  readonly #source: AsyncIterator<Uint8Array> | Iterator<Uint8Array>;
  #rest: Uint8Array = new Uint8Array();

  constructor(content: Content) {
    const chunks = chunksOf(content);
    this.#source = Symbol.asyncIterator in chunks ? chunks[Symbol.asyncIterator]() : chunks[Symbol.iterator]();
  }

  /** Gives fewer bytes only at the end. */
  async take(length: number): Promise<Buffer> {
    const parts: Uint8Array[] = [];
    for (let lacking = length; lacking > 0;) {
      if (this.#rest.length === 0) {
        const next = await this.#source.next();
        if (next.done) break;
        this.#rest = next.value;
      }
      const part = this.#rest.subarray(0, lacking);
      parts.push(part);
      this.#rest = this.#rest.subarray(part.length);
      lacking -= part.length;
    }
    return Buffer.concat(parts);
  }

  async close(): Promise<void> {
    await this.#source.return?.();
  }
}

async function* sealed(header: Buffer, secret: Uint8Array, content: Content): AsyncGenerator<Buffer> {
  const segments = new Segments(content);
  try {
    yield header;
    let bytes = await segments.take(SEGMENT_BYTES);
    for (let index = 0; ; index++) {
      const next = await segments.take(SEGMENT_BYTES);
      const cipher = createCipheriv('aes-256-gcm', secret, nonceOf(index, next.length === 0));
      yield Buffer.concat([cipher.update(bytes), cipher.final(), cipher.getAuthTag()]);
      if (next.length === 0) return;
      bytes = next;
    }
  } finally {
    await segments.close();
  }
}

function openSegment(segment: Buffer, secret: Uint8Array, nonce: Buffer): Buffer {
  try {
    const decipher = createDecipheriv('aes-256-gcm', secret, nonce, { authTagLength: TAG_BYTES });
    const bytes = decipher.setAuthTag(segment.subarray(-TAG_BYTES)).update(segment.subarray(0, -TAG_BYTES));
    decipher.final();
    return bytes;
  } catch {
    throw new Error('it is damaged, or has been changed');
  }
}

function secretOf(sealingKey: Uint8Array, header: Buffer, key: string): Uint8Array {
  return new Uint8Array(hkdfSync('sha256', sealingKey, header, `riser/store/${key}`, 32));
}

function nonceOf(index: number, isLast: boolean): Buffer {
  const nonce = Buffer.alloc(12);
  nonce.writeUIntBE(index, 5, 6);
  nonce[11] = Number(isLast);
  return nonce;
}

function offsetOf(segment: number): number {
  return HEADER_BYTES + segment * SEALED_SEGMENT_BYTES;
}

function segmentsIn(sealedSize: number): number {
  return Math.max(Math.ceil((sealedSize - HEADER_BYTES) / SEALED_SEGMENT_BYTES), 1);
}

function sizeOpened(sealedSize: number): number {
  return Math.max(sealedSize - HEADER_BYTES - segmentsIn(sealedSize) * TAG_BYTES, 0);
}

/** An object of the plain store as a `SealedStore` lists it. */
export function asOpened(object: StoredObject): StoredObject {
  if (!object.key.endsWith(SUFFIX)) return object;
  return { ...object, key: object.key.slice(0, -SUFFIX.length), size: sizeOpened(object.size) };
}

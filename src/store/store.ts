// What the hosts of a queue share beside Temporal: objects under keys such as `uploads/<id>`, in a folder or a bucket.
import type { Readable } from 'node:stream';
import { CallError } from '../common/failure.ts';

export type Content = Uint8Array | AsyncIterable<Uint8Array>;

/** As in HTTP, `end` is the last byte. What lies past the end of the object is left out. */
export interface ByteRange {
  readonly start: number;
  readonly end?: number;
}

/** Bounds on the names in a folder, which are compared as text and are both left out. */
export interface KeyRange {
  readonly after?: string;
  readonly before?: string;
}

export interface StoredObject {
  readonly key: string;
  readonly size: number;
  /** By the store's own clock, which may count whole seconds. */
  readonly modifiedAt: number;
}

export interface OpenObject {
  /** Of the whole object, whatever the range. */
  readonly size: number;
  /** Must be read to its end, or destroyed. */
  readonly content: Readable;
}

/** A fault of the store is a retryable `storage-unavailable` that names it. An object that is not there is undefined. */
export interface Store {
  /** The folder's path, or `s3://bucket/prefix`. */
  readonly name: string;
  /** Replaces the object at once or not at all. A failure of `content` is passed on as it is. */
  write(key: string, content: Content): Promise<void>;
  open(key: string, range?: ByteRange): Promise<OpenObject | undefined>;
  stat(key: string): Promise<StoredObject | undefined>;
  /** All that is below a folder such as `uploads`, in no order. */
  list(folder: string, range?: KeyRange): AsyncIterable<StoredObject>;
  remove(key: string): Promise<void>;
  /** Removes what hosts that died left of their writes, if it is from before that time. */
  removeUnfinished(before: number): Promise<void>;
}

export async function readObject(
  store: Pick<Store, 'open'>,
  key: string,
  range?: ByteRange,
): Promise<Buffer | undefined> {
  const object = await store.open(key, range);
  return object && Buffer.concat((await object.content.toArray()) as Buffer[]);
}

export function isInRange(name: string, { after, before }: KeyRange = {}): boolean {
  return (after === undefined || name > after) && (before === undefined || name < before);
}

export function chunksOf(content: Content): Iterable<Uint8Array> | AsyncIterable<Uint8Array> {
  return content instanceof Uint8Array ? [content] : content;
}

/** For a message that has come back through Temporal, which keeps no code. */
export function tellsOfStore(message: string): boolean {
  return /\bthe store \S.* (?:cannot be (?:read|written)|has no room)|\bis not in the store /.test(message);
}

export function storeFault(store: Store, attempt: 'read' | 'written', cause: unknown): CallError {
  const { code, name, message } = cause as NodeJS.ErrnoException;
  const reason = code ?? (name === 'Error' ? message : `${name}: ${message}`);
  const failure = `the store ${store.name} cannot be ${attempt} (${reason})`;
  return Object.assign(new CallError({ code: 'storage-unavailable', message: failure, retryAfterMs: 5000 }), { cause });
}

/** Has `write` take the content, and blames the store for any failure but the content's own. */
export async function writeTo(
  store: Store,
  content: Content,
  write: (content: Content) => Promise<unknown>,
): Promise<void> {
  let source: { error: unknown } | undefined;
  async function* watched(): AsyncGenerator<Uint8Array> {
    // A reader that gives up throws its own error in at `yield`.
    let isReading = true;
    try {
      for await (const chunk of chunksOf(content)) {
        isReading = false;
        yield chunk;
        isReading = true;
      }
    } catch (error) {
      if (isReading) source = { error };
      throw error;
    }
  }
  await write(content instanceof Uint8Array ? content : watched()).catch((error: unknown) => {
    throw source ? source.error : storeFault(store, 'written', error);
  });
}

import { hash, randomUUID } from 'node:crypto';
import { PLATFORM_SERVICE } from '../common/temporal-names.ts';
import type { Settings } from '../settings/settings.ts';
import type { Exceeded } from '../telemetry/metrics.ts';
import { FILES, fileKeyOf, isStoredId, storeIn } from './paths.ts';
import type { SealedStore } from './sealed.ts';
import { type Allowance, StoreSpace } from './space.ts';
import { type ByteRange, chunksOf, type Content, type OpenObject, readObject } from './store.ts';

const NO_SPACE: readonly unknown[] = ['ENOSPC', 'EDQUOT'];

/** A service's record that it needs a file. */
export interface Claim {
  /** When it was last renewed. */
  readonly at: number;
  /** The id of a workflow that needs the file, or empty. */
  readonly run: string;
}

/** The ids of stored files, wherever they stand in a text. */
export function fileIdsIn(text: string): string[] {
  return text.match(/\d{1,16}-[\da-f-]{36}/g) ?? [];
}

export function expiryOf(id: string): number {
  return parseInt(id);
}

/**
 * Files and large values, in the store. A file's id says when it expires.
 *
 * Services may share a store, and each can read only its own runs. So a service claims the files that it writes or
 * finds in use, as `claims/<service>@<namespace>/<id>`, and a file goes with its last claim.
 */
export class FileStore {
  readonly dir: string;
  readonly space: StoreSpace;
  readonly #store: SealedStore;
  readonly #service: string;
  readonly #namespace: () => string;
  readonly #keepMs: number;

  /** The namespace is known once the host has its link to Temporal. */
  constructor(
    store: SealedStore,
    { service, keepUploadsMs, uploadQuotaBytes }: Pick<Settings, 'service' | 'keepUploadsMs' | 'uploadQuotaBytes'>,
    namespace: () => string,
    exceeded: Exceeded,
  ) {
    this.#store = store;
    this.space = new StoreSpace(store, uploadQuotaBytes, exceeded);
    this.dir = storeIn(store.name);
    // Any other name may not be that of a folder, or of only one.
    this.#service = PLATFORM_SERVICE.test(service) && service.length < 200 ? service : hash('sha256', service);
    this.#namespace = namespace;
    this.#keepMs = keepUploadsMs;
  }

  get #ownClaims(): string {
    return `claims/${this.#service}@${encodeURIComponent(this.#namespace())}`;
  }

  /** Gives the new file's id. Nothing is left of one whose source fails. `isOwed` is as for `StoreSpace.allow`. */
  async write(content: Content, isOwed = false): Promise<string> {
    const id = `${Date.now() + this.#keepMs}-${randomUUID()}`;
    const room = await this.space.allow(isOwed);
    try {
      await this.#store.write(fileKeyOf(id), within(room, content));
      await this.#writeClaim(id, '');
    } catch (error) {
      room.end(false);
      void this.#unlink(id).catch(() => {});
      if (NO_SPACE.includes(((error as Error).cause as NodeJS.ErrnoException | undefined)?.code)) this.space.refuse(0);
      throw error;
    }
    room.end(true);
    return id;
  }

  async read(id: string): Promise<Buffer> {
    return (isStoredId(id) && (await readObject(this.#store, fileKeyOf(id)))) || this.#missing();
  }

  /** Undefined if there is no such file. An id may have come from a caller, and have any form. */
  async open(id: string, range?: ByteRange): Promise<OpenObject | undefined> {
    return isStoredId(id) ? this.#store.open(fileKeyOf(id), range) : undefined;
  }

  /** Undefined if there is no such file. */
  async sizeOf(id: string): Promise<number | undefined> {
    return isStoredId(id) ? (await this.#store.stat(fileKeyOf(id)))?.size : undefined;
  }

  async remove(id: string): Promise<void> {
    this.space.noteRemoval((await this.sizeOf(id)) ?? 0);
    await this.#unlink(id);
  }

  /** The files that there are, and those that this service has a claim on. */
  async ids(): Promise<Set<string>> {
    const ids = new Set<string>();
    for (const folder of [FILES, this.#ownClaims])
      for await (const { key } of this.#store.list(folder)) ids.add(key.slice(folder.length + 1));
    return new Set([...ids].filter(isStoredId));
  }

  /** Says that the file is needed now. Does nothing if there is no such file. */
  async claim(id: string, run = ''): Promise<void> {
    if ((await this.sizeOf(id)) !== undefined) await this.#writeClaim(id, run);
  }

  async claimOn(id: string): Promise<Claim | undefined> {
    const key = `${this.#ownClaims}/${id}`;
    const [object, run] = await Promise.all([this.#store.plain.stat(key), readObject(this.#store.plain, key)]);
    return object && { at: object.modifiedAt, run: String(run ?? '') };
  }

  /** Gives up this service's claim, and removes the file unless another service has one. */
  async release(id: string): Promise<void> {
    await this.#store.plain.remove(`${this.#ownClaims}/${id}`);
    for await (const { key } of this.#store.list('claims')) if (key.endsWith(`/${id}`)) return;
    await this.remove(id);
  }

  #missing(): never {
    throw new Error(`a stored value has expired, or is not in the store ${this.#store.name}`);
  }

  async #unlink(id: string): Promise<void> {
    await Promise.all([this.#store.remove(fileKeyOf(id)), this.#store.plain.remove(`${this.#ownClaims}/${id}`)]);
  }

  #writeClaim(id: string, run: string): Promise<void> {
    return this.#store.plain.write(`${this.#ownClaims}/${id}`, Buffer.from(run));
  }
}

async function* within(room: Allowance, content: Content): AsyncGenerator<Uint8Array> {
  for await (const chunk of chunksOf(content)) {
    room.take(chunk.length);
    yield chunk;
  }
}

import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { remember } from '../common/memo.ts';
import { atOnce, inTurns } from '../common/turns.ts';
import type { Settings } from '../settings/settings.ts';
import type { Exceeded } from '../telemetry/metrics.ts';
import { Claims, type Holder, MANY, tagOf } from './claims.ts';
import { mayNameFiles, search, SLICE_BYTES } from './file-ids.ts';
import { isStoredId } from '../schema/upload.ts';
import { fileKeyOf } from './paths.ts';
import type { SealedStore } from './sealed.ts';
import { type Allowance, StoreSpace } from './space.ts';
import { type ByteRange, chunksOf, type Content, type OpenObject, readObject, type Store } from './store.ts';

export type { Holder } from './claims.ts';

const NO_SPACE: readonly unknown[] = ['ENOSPC', 'EDQUOT'];
const LONGEST_SWEEP_INTERVAL_MS = 3_600_000;

/** A file that every call names, such as a template, must not cost a write for each. */
const NAMED_HOLDERS = 8;
const REMEMBERED_FILES = 10_000;

/** A caller can write any number of ids. A sweep still finds the rest, in the runs that are open. */
const NOTICES = { atOnce: 4, waiting: 20_000, inOneText: 2000, retryMs: 2000 };

/** A claim that this host has written or is writing. `isWritten` gives false if there is no such file. */
interface Made {
  readonly at: number;
  readonly isWritten: Promise<boolean>;
}

/** Files and large values, in the store. A file's id says when it expires, and its claims what keeps it after that. */
export class FileStore {
  readonly space: StoreSpace;
  readonly claims: Claims;
  readonly sweepIntervalMs: number;
  readonly #store: SealedStore;
  readonly #keepMs: number;
  /** By file, and then by tag. */
  readonly #made = new Map<string, Map<string, Made>>();
  readonly #inTurn = pLimit(NOTICES.atOnce);
  readonly #noticing = new Set<Promise<unknown>>();

  /** The namespace is known once the host has its link to Temporal. */
  constructor(
    store: SealedStore,
    { service, keepUploadsMs, uploadQuotaBytes }: Pick<Settings, 'service' | 'keepUploadsMs' | 'uploadQuotaBytes'>,
    namespace: () => string,
    exceeded: Exceeded,
  ) {
    this.#store = store;
    this.space = new StoreSpace(store, uploadQuotaBytes, exceeded);
    this.claims = new Claims(store.plain, service, namespace);
    this.sweepIntervalMs = Math.min(LONGEST_SWEEP_INTERVAL_MS, keepUploadsMs);
    this.#keepMs = keepUploadsMs;
  }

  /**
   * Gives the new file's id. Nothing is left of one whose source fails. `isOwed` is as for `StoreSpace.allow`. Name the
   * `holder` if it is known. Content that is given as bytes keeps the files that it names.
   */
  async write(content: Content, isOwed = false, holder?: Holder): Promise<string> {
    const id = await this.#writeTo(this.#store, content, isOwed, holder);
    if (content instanceof Uint8Array) this.notice(content, { kind: 'file', id });
    return id;
  }

  /** As `write`, for content that is sealed already if the host has a key. The caller notices the files that it names. */
  writeSealed(content: Content, isOwed: boolean, holder?: Holder): Promise<string> {
    return this.#writeTo(this.#store.plain, content, isOwed, holder);
  }

  async #writeTo(store: Store, content: Content, isOwed: boolean, holder: Holder | undefined): Promise<string> {
    const id = `${Date.now() + this.#keepMs}-${randomUUID()}`;
    const tag = tagOf(holder);
    const room = await this.space.allow(isOwed);
    const writes = [store.write(fileKeyOf(id), within(room, content)), this.claims.write(id, tag, holder)];
    const failed = (await Promise.allSettled(writes)).find((write) => write.status === 'rejected');
    room.end(!failed);
    if (failed) {
      await Promise.race([this.#unlink(id, tag).catch(() => {}), sleep(100)]);
      const error = failed.reason as Error | undefined;
      if (NO_SPACE.includes((error?.cause as NodeJS.ErrnoException | undefined)?.code)) this.space.refuse(0);
      throw error;
    }
    this.#madeFor(id).set(tag, { at: Date.now(), isWritten: Promise.resolve(true) });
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

  /** For a file that nothing has been given. `holder` is the one that it was written for. */
  async remove(id: string, holder?: Holder): Promise<void> {
    this.space.noteRemoval((await this.sizeOf(id)) ?? 0);
    await this.#unlink(id, tagOf(holder));
  }

  /**
   * Keeps a file while Temporal retains the holder, which as text is a workflow's id. Without one, it is kept for the next
   * two sweeps. Gives false if there is no such file, or if the claim must be repeated for as long as the holder is open.
   */
  async claim(id: string, given?: Holder | string): Promise<boolean> {
    const holder: Holder | undefined =
      typeof given === 'string' ? (given ? { kind: 'workflow', id: given } : undefined) : given;
    const tag = this.#tagFor(id, holder);
    const named = tag === MANY ? undefined : holder;
    return (await (this.#recent(id, tag) ?? this.#make(id, tag, named)).isWritten) && named !== undefined;
  }

  /** Claims the files that some bytes name, in the background. It never fails, and costs next to nothing if they name none. */
  notice(bytes: Uint8Array, holder: Holder, mayBeEnvelope = false): void {
    if (!mayBeEnvelope && !mayNameFiles(bytes)) return;
    const claimAll = (ids: Set<string>): void => {
      for (const id of [...ids].slice(0, NOTICES.inOneText)) {
        if (this.#recent(id, this.#tagFor(id, holder)) || this.#inTurn.pendingCount >= NOTICES.waiting) continue;
        this.#track(this.#inTurn(() => this.#claimAtLast(id, holder)));
      }
    };
    if (bytes.length > SLICE_BYTES) this.#track(inTurns(search(bytes)).then(claimAll));
    else claimAll(atOnce(search(bytes)));
  }

  /** Resolves when all that has been noticed is claimed. */
  async idle(): Promise<void> {
    while (this.#noticing.size > 0) await Promise.all(this.#noticing);
  }

  /** Bytes that were handed to a thread meanwhile cannot be searched. */
  #track(work: Promise<unknown>): void {
    const ended: Promise<unknown> = work.catch(() => {}).then(() => this.#noticing.delete(ended));
    this.#noticing.add(ended);
  }

  async #claimAtLast(id: string, holder: Holder): Promise<void> {
    while ((await this.claim(id, holder).catch(() => undefined)) === undefined)
      await sleep(NOTICES.retryMs, undefined, { ref: false });
  }

  #tagFor(id: string, holder: Holder | undefined): string {
    const [tag, made] = [tagOf(holder), this.#made.get(id)];
    return holder && made && made.size >= NAMED_HOLDERS && !made.has(tag) ? MANY : tag;
  }

  #recent(id: string, tag: string): Made | undefined {
    const made = this.#made.get(id)?.get(tag);
    return made && Date.now() - made.at < this.sweepIntervalMs / 2 ? made : undefined;
  }

  #make(id: string, tag: string, holder: Holder | undefined): Made {
    const tags = this.#madeFor(id);
    const write = async (): Promise<boolean> => {
      if ((await this.sizeOf(id)) === undefined) return false;
      await this.claims.write(id, tag, holder);
      return true;
    };
    const made = { at: Date.now(), isWritten: write() };
    made.isWritten.catch(() => tags.delete(tag));
    tags.set(tag, made);
    return made;
  }

  /** The file that has gone unnamed the longest is forgotten first. */
  #madeFor(id: string): Map<string, Made> {
    const tags = remember(this.#made, id, () => new Map<string, Made>());
    this.#made.delete(id);
    if (this.#made.size >= REMEMBERED_FILES) this.#made.delete(this.#made.keys().next().value!);
    this.#made.set(id, tags);
    return tags;
  }

  #missing(): never {
    throw new Error(`a stored value has expired, or is not in the store ${this.#store.name}`);
  }

  async #unlink(id: string, tag: string): Promise<void> {
    this.#made.delete(id);
    await Promise.all([this.#store.remove(fileKeyOf(id)), this.claims.remove(id, tag)]);
  }
}

async function* within(room: Allowance, content: Content): AsyncGenerator<Uint8Array> {
  for await (const chunk of chunksOf(content)) {
    room.take(chunk.length);
    yield chunk;
  }
}

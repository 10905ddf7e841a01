/*
 * One key of `ctx.state`: how many threads on many hosts make its next value once between them, and never lose it.
 *
 * Whoever makes a value holds the key's lock, and renews it until the value is stored. The others wait for the value.
 * One who has watched a lock go without renewal for `staleMs` breaks it. So no two clocks are compared, and an outage of
 * Temporal, which also interrupts the watching, breaks no lock.
 *
 * Where there is a Temporal, it has the lock and the entry that counts, and the state folder has a copy. The copy is
 * written first, since making a value may have used up the old one. If the host then dies, or cannot reach Temporal,
 * the copy is the newer entry, and the next thread that sees it passes it on.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Log } from '../author/context.ts';
import { nonRetryable } from '../author/errors.ts';
import type { Entry, Holder, Place } from './place.ts';

const POLL_MS = 100;
const RETRY_MS = 500;
const STALE_MS = 15_000;
const RENEWALS_BEFORE_STALE = 6;

/** Who has a newer copy acts on a silent lock sooner than the others, who would make a value from the old one. */
const SHARE_WITH_NEWER_COPY = 0.5;

export interface ValueParts {
  readonly folder: Place;
  /** Also in the state folder: what was last read from Temporal. It is written without the lock, so it stands apart. */
  readonly lastRead: Place;
  readonly temporal: Place | undefined;
  readonly log: Log;
  /** The caller is no host, and so may be looking in another place than the hosts do. */
  readonly isVisitor?: boolean;
  /** Once it aborts, a value whose copy is stored is not offered to Temporal again. */
  readonly stopping: AbortSignal;
  readonly staleMs?: number;
}

interface Reading {
  readonly newest: Entry | undefined;
  /** What the place with the lock has. */
  readonly shared: Entry | undefined;
}

export class SharedValue {
  readonly #parts: ValueParts;
  readonly #place: Place;
  readonly #staleMs: number;
  readonly #closing = new AbortController();
  readonly #pending = new Set<Promise<unknown>>();

  constructor(parts: ValueParts) {
    this.#parts = parts;
    this.#place = parts.temporal ?? parts.folder;
    this.#staleMs = parts.staleMs ?? STALE_MS;
  }

  /** While Temporal cannot be reached, it gives the copy if there is one. */
  async read(): Promise<string | undefined> {
    const { newest, shared } = await this.#read().catch(async (error: unknown) => {
      const copy = await this.#copy();
      if (!copy) throw error;
      return { newest: copy, shared: copy };
    });
    const mayPassOn = !this.#parts.isVisitor && this.#pending.size === 0;
    if (newest !== shared && mayPassOn) void this.#track(this.#passOn()).catch(() => {});
    return newest?.value;
  }

  /** Resolves after the first try at storing. If that has failed, the tries go on under the lock. */
  replace(seen: string | undefined, make: () => string | Promise<string>): Promise<string | undefined> {
    return new Promise((resolve, reject) => void this.#track(this.#replace(seen, make, resolve)).then(resolve, reject));
  }

  /** Lets no other value be made, and resolves when each value that is being made has been stored. */
  async close(): Promise<void> {
    this.#closing.abort(new Error("the plugin's thread is ending"));
    await Promise.allSettled(this.#pending);
  }

  async #replace(
    seen: string | undefined,
    make: () => string | Promise<string>,
    onMade: (value: string) => void,
  ): Promise<string | undefined> {
    if (this.#parts.isVisitor) await this.#refuseOtherPlace();
    const isReplaced = ({ newest }: Reading): boolean => newest?.value !== seen;
    const reading = await this.#withLock(isReplaced, async ({ newest }) => {
      const value: unknown = await make();
      if (typeof value !== 'string') throw nonRetryable(new TypeError('a value of ctx.state must be a string'));
      const entry = { serial: (newest?.serial ?? 0) + 1, value, inTemporal: this.#parts.temporal !== undefined };
      await this.#store(entry, () => onMade(value));
      return { newest: entry, shared: entry };
    });
    return reading.newest?.value;
  }

  #passOn(): Promise<unknown> {
    return this.#withLock(
      ({ newest, shared }) => newest === shared,
      (reading) => this.#share(reading),
    );
  }

  /** Runs `work` under the lock, unless another holder leaves it nothing to do. */
  async #withLock(
    isDone: (reading: Reading) => boolean,
    work: (reading: Reading) => Promise<Reading>,
  ): Promise<Reading> {
    let watched: (Holder & { since: number }) | undefined;
    for (;;) {
      this.#closing.signal.throwIfAborted();
      const holder = await this.#place.holder();
      const reading = await this.#read();
      if (isDone(reading)) return reading;
      const id = holder ? undefined : await this.#place.lock();
      if (id !== undefined) {
        return this.#holding(id, async () => {
          const latest = await this.#read();
          return isDone(latest) ? latest : work(latest);
        });
      }
      if (holder?.id !== watched?.id || holder?.renewal !== watched?.renewal)
        watched = holder && { ...holder, since: performance.now() };
      const silentMs = watched ? performance.now() - watched.since : 0;
      if (
        !this.#parts.isVisitor &&
        reading.newest !== reading.shared &&
        silentMs > this.#staleMs * SHARE_WITH_NEWER_COPY
      )
        await this.#finishFor(watched!.id);
      if (silentMs > this.#staleMs) await this.#place.unlock(watched!.id);
      else await sleep(POLL_MS * (1 + Math.random()));
    }
  }

  /**
   * Stores the copy that a dead holder left, under that holder's lock: to break the lock first would let in a thread that
   * has only the old value. The folder's own lock leaves this to one of the threads that see the copy.
   */
  async #finishFor(id: string): Promise<void> {
    const { folder } = this.#parts;
    const own = await folder.lock().catch(() => undefined);
    if (own === undefined) return;
    try {
      if ((await this.#place.holder())?.id === id) await this.#holding(id, async () => this.#share(await this.#read()));
    } finally {
      await folder.unlock(own);
    }
  }

  async #share(reading: Reading): Promise<Reading> {
    await this.#store({ ...reading.newest!, inTemporal: true });
    return reading;
  }

  /** A renewal or a release that fails leaves a lock that the next thread breaks. */
  async #holding(id: string, work: () => Promise<Reading>): Promise<Reading> {
    const renew = (): void => void this.#place.renew(id).catch(() => {});
    const renewals = setInterval(renew, this.#staleMs / RENEWALS_BEFORE_STALE);
    try {
      return await work();
    } finally {
      clearInterval(renewals);
      await this.#place.unlock(id).catch(() => {});
    }
  }

  async #store(entry: Entry, onFailure?: () => void): Promise<void> {
    const { folder, temporal, log, stopping } = this.#parts;
    let isCopied = false;
    for (let tries = 1; ; tries++) {
      // The state folder of a host with Temporal may be read-only.
      if (temporal && !isCopied)
        isCopied = await folder.write(entry).then(
          () => true,
          () => false,
        );
      try {
        // A holder that was silent for too long may have been followed by another.
        if (((await this.#place.read())?.serial ?? 0) < entry.serial) await this.#place.write(entry);
        return;
      } catch (error) {
        if (tries === 1)
          log.error(`a new value is not stored yet, and the host keeps trying: ${(error as Error).message}`);
        onFailure?.();
        if (isCopied && stopping.aborted) return;
      }
      await sleep(RETRY_MS);
    }
  }

  async #read(): Promise<Reading> {
    const copy = await this.#copy();
    const shared = await this.#place.read();
    if (shared && this.#parts.temporal && !this.#parts.isVisitor && shared.serial > (copy?.serial ?? 0))
      await this.#parts.lastRead.write(shared).catch(() => {});
    return { shared, newest: copy && copy.serial > (shared?.serial ?? 0) ? copy : shared };
  }

  async #copy(): Promise<Entry | undefined> {
    const { temporal, folder, lastRead } = this.#parts;
    if (!temporal) return undefined;
    const [made, read] = await Promise.all([folder, lastRead].map((place) => place.read().catch(() => undefined)));
    return made && made.serial > (read?.serial ?? 0) ? made : read;
  }

  /** A first value that is made anywhere else than in the hosts' place would use up what theirs is made from. */
  async #refuseOtherPlace(): Promise<void> {
    const { temporal, lastRead } = this.#parts;
    const entry = await this.#place.read();
    if (entry && (temporal || !(entry.inTemporal || (await lastRead.read())))) return;
    const message =
      "this command cannot see the state that the service's hosts share, and must not renew it behind their backs; " +
      "start a host first, and give this command that host's TEMPORAL_ADDRESS and --service";
    throw nonRetryable(new Error(message));
  }

  #track<Result>(work: Promise<Result>): Promise<Result> {
    this.#pending.add(work);
    return work.finally(() => this.#pending.delete(work));
  }
}

// Removes the files that have expired and that nothing keeps.
//
// Hosts claim a file when they see a run name it, and a sweep claims what it finds in the runs that are open. A claim
// holds for two sweeps whatever it names, so a file that changes hands is not lost, and then until its holder is gone.
// Any number of hosts may sweep at once. A marker in the store only spares the others the work.
import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { remember } from '../common/memo.ts';
import { BRIEF, type Claim, type Holder, MANY } from './claims.ts';
import { expiryOf } from './file-ids.ts';
import type { FileStore } from './files.ts';
import { isStoredId } from '../schema/upload.ts';
import { FILES, fileKeyOf } from './paths.ts';
import type { SealedStore } from './sealed.ts';
import { type KeyRange, readObject } from './store.ts';

const HOUR_MS = 3_600_000;

/** Allows for a slow turn, and for the clocks of the hosts, the store and Temporal. */
const SLACK_MS = 3000;

const FILES_AT_ONCE = 8;

/** The claims on this many files are listed again just before the files are removed. */
const BATCH = 500;

/** What only Temporal knows. Each method rejects unless it could read all that it needs. */
export interface FileUses {
  /** Claims the files that are in use now, and gives their ids. */
  claimOpen(): Promise<ReadonlySet<string>>;
  /** For how long Temporal retains a run that has closed, as of the last `claimOpen`. */
  readonly retentionMs: number;
  /**
   * Undefined unless Temporal has a run of the holder that had begun by that time, or a later one that names the file.
   * Otherwise the time before which it need not be asked again.
   */
  retains(holder: Holder, begunBy: number, file: string): Promise<number | undefined>;
}

export const NO_RUNS: FileUses = {
  claimOpen: async () => new Set(),
  retentionMs: 0,
  retains: async () => undefined,
};

/** A file that has expired, or the claims that are left of one. */
interface Expired {
  readonly id: string;
  size?: number;
  readonly claims: Claim[];
}

export class Sweeper {
  readonly #store: SealedStore;
  readonly #files: FileStore;
  readonly #uses: FileUses;
  readonly #graceMs: number;
  readonly #id = randomUUID();
  /** By a claim's key: until when it is known to hold. */
  #holds = new Map<string, number>();
  #markedAt = 0;

  constructor(store: SealedStore, files: FileStore, uses: FileUses, graceMs = 2 * files.sweepIntervalMs + SLACK_MS) {
    this.#store = store;
    this.#files = files;
    this.#uses = uses;
    this.#graceMs = graceMs;
  }

  get #marker(): string {
    return `sweeps/${this.#files.claims.owner}`;
  }

  /** Sweeps, unless another host of the service does. */
  async takeTurn(): Promise<void> {
    const { plain } = this.#store;
    const marker = await plain.stat(this.#marker);
    const isFresh = marker && Math.abs(Date.now() - marker.modifiedAt) < 1.5 * this.#files.sweepIntervalMs + 1000;
    if (isFresh && !(await this.#isMarked())) return;
    // A file of 1 GB may take long to arrive, however soon it is to expire.
    await plain.removeUnfinished(Date.now() - (this.#files.sweepIntervalMs < HOUR_MS ? 1 : 24) * HOUR_MS);
    if (!marker && (await this.#isEmpty())) return;
    await this.#mark();
    if (await this.#isMarked()) await this.sweep();
  }

  async sweep(): Promise<void> {
    await this.#mark();
    // A host whose clock is ahead goes by the store's.
    const now = Math.min(Date.now(), (await this.#store.plain.stat(this.#marker))?.modifiedAt ?? 0);
    const renewing = setInterval(() => void this.#mark().catch(() => {}), this.#files.sweepIntervalMs).unref();
    try {
      const used = (await this.#isEmpty()) ? new Set<string>() : await this.#uses.claimOpen();
      const expired = await this.#expiredAt(now);
      const keys = new Set(expired.flatMap(({ claims }) => claims.map(({ key }) => key)));
      this.#holds = new Map([...this.#holds].filter(([key]) => keys.has(key)));
      for (let at = 0; at < expired.length; at += BATCH)
        await this.#sweepSome(expired.slice(at, at + BATCH), used, now);
    } finally {
      clearInterval(renewing);
    }
  }

  /** In the order of their keys. */
  async #expiredAt(now: number): Promise<Expired[]> {
    const range = { before: String(Math.floor(now)) };
    const byId = new Map<string, Expired>();
    const entryOf = (id: string): Expired => remember(byId, id, () => ({ id, claims: [] }));
    for await (const { key, size } of this.#store.list(FILES, range)) entryOf(key.slice(FILES.length + 1)).size = size;
    for await (const claim of this.#files.claims.list(range)) entryOf(claim.file).claims.push(claim);
    const expired = [...byId.values()].filter(({ id }) => isStoredId(id) && expiryOf(id) < now);
    return expired.sort((a, b) => (a.id < b.id ? -1 : 1));
  }

  async #sweepSome(batch: readonly Expired[], used: ReadonlySet<string>, now: number): Promise<void> {
    const lapsed = new Map<string, number>();
    await inParallel(batch, async ({ id, claims }) => {
      // The release writes no claims. Another service that needs such a file gets the time to find that out.
      if (claims.length === 0) await this.#files.claims.write(id, BRIEF);
      if (used.has(id)) return;
      for (const claim of claims) if (claim.isOwn && !(await this.#isHeld(claim, now))) lapsed.set(claim.key, claim.at);
    });
    if (lapsed.size === 0) return;

    const range: KeyRange = { after: batch[0]!.id, before: `${batch.at(-1)!.id}~` };
    const current = new Map<string, Claim[]>();
    for await (const claim of this.#files.claims.list(range)) remember(current, claim.file, () => []).push(claim);
    await inParallel(batch, async ({ id, size }) => {
      const claims = current.get(id) ?? [];
      const ended = claims.filter(({ key, at }) => lapsed.get(key) === at);
      if (size !== undefined && ended.length > 0 && ended.length === claims.length) {
        await this.#store.remove(fileKeyOf(id));
        this.#files.space.noteRemoval(size);
      }
      for (const { key } of ended) await this.#store.plain.remove(key);
    });
  }

  async #isHeld(claim: Claim, now: number): Promise<boolean> {
    const lapsesAt = claim.at + this.#graceMs;
    if (now <= lapsesAt || now < (this.#holds.get(claim.key) ?? 0)) return true;
    if (claim.tag === BRIEF) return false;
    if (claim.tag === MANY) return now <= lapsesAt + this.#uses.retentionMs;
    const holder = await this.#files.claims.holderOf(claim);
    if (!holder) return true;
    if (holder.kind === 'file') return (await this.#files.sizeOf(holder.id)) !== undefined;
    const until = await this.#uses.retains(holder, lapsesAt, claim.file);
    if (until !== undefined) this.#holds.set(claim.key, until);
    return until !== undefined;
  }

  async #isEmpty(): Promise<boolean> {
    for await (const _ of this.#store.list(FILES)) return false;
    return true;
  }

  async #isMarked(): Promise<boolean> {
    return String(await readObject(this.#store.plain, this.#marker)) === this.#id;
  }

  async #mark(): Promise<void> {
    if (Date.now() - this.#markedAt < this.#files.sweepIntervalMs / 4) return;
    await this.#store.plain.write(this.#marker, Buffer.from(this.#id));
    this.#markedAt = Date.now();
  }
}

async function inParallel<Item>(items: readonly Item[], work: (item: Item) => Promise<void>): Promise<void> {
  const limit = pLimit(FILES_AT_ONCE);
  await limit.map(items, work).finally(() => limit.clearQueue());
}

import type { StatsFs } from 'node:fs';
import { access, constants, statfs } from 'node:fs/promises';
import { CallError, type Failure } from '../common/failure.ts';
import { formatBytes } from '../common/quantities.ts';
import { within } from '../common/timers.ts';
import { bucketOf } from '../settings/store.ts';
import type { Exceeded } from '../telemetry/metrics.ts';
import { FILES } from './paths.ts';
import type { Store } from './store.ts';

const MiB = 1024 * 1024;
const RESERVE = { bytes: 64 * MiB, share: 1 / 8 };
const MAX_OWED_BYTES = 64 * MiB;
const AUDIT_BYTES = 64 * 1024;

/** Other hosts write to the folder too, so its files are counted again this often, and sooner while they are refused. */
const COUNT_EVERY_MS = { usual: 60_000, lacking: 5000 };
const COUNT_SPACING = 20;

/** How long a write waits for a count that is under way, before it goes by the last. */
const COUNT_WAIT_MS = 1000;

export const STORAGE_FULL: Failure = {
  code: 'storage-unavailable',
  message: 'the store has no room for uploads and large values',
  retryAfterMs: 60_000,
};

/** With `full`, not even the audit can be written. */
export type StorageShortage = 'uploads-full' | 'full';

/** Room for one file, which is taken as the file is written. */
export interface Allowance {
  /** Throws a `CallError` if there is none. */
  take(bytes: number): void;
  /** The file has been written, or removed. */
  end(isKept: boolean): void;
}

/** Keeps uploads and large values from filling the disk that the audit is on. */
export class StoreSpace {
  readonly #store: Store;
  /** Unset for a bucket, which has no disk. */
  readonly #folder: string | undefined;
  readonly #quota: number | undefined;
  readonly #exceeded: Exceeded;
  #disk = { size: Infinity, free: Infinity };
  #stored = 0;
  /** Of the files that are being written. */
  #pending = 0;
  /** The size of the last file that was refused. */
  #lacked: number | undefined;
  #count: { at: number; tookMs: number; done: Promise<void> } | undefined;

  constructor(store: Store, quota: number | undefined, exceeded: Exceeded) {
    this.#store = store;
    this.#folder = bucketOf(store.name) ? undefined : store.name;
    this.#quota = quota;
    this.#exceeded = exceeded;
  }

  /** As of the last `look`. Undefined while there is room. */
  get shortage(): StorageShortage | undefined {
    if (this.#disk.free < AUDIT_BYTES) return 'full';
    return this.#lacked === undefined ? undefined : 'uploads-full';
  }

  async look(): Promise<void> {
    const disk = this.#folder === undefined ? undefined : await diskOf(this.#folder);
    if (disk?.blocks) this.#disk = { size: disk.blocks * disk.bsize, free: disk.bavail * disk.bsize };
    if (this.#lacked === undefined) return;
    await within(COUNT_WAIT_MS, this.#countWithin(COUNT_EVERY_MS.lacking));
    if (this.#hasRoom(this.#lacked, false)) this.#lacked = undefined;
  }

  /** `isOwed` is for what an open run has made. Its first 64 MB may pass the quota, and use half of the reserve. */
  async allow(isOwed: boolean): Promise<Allowance> {
    const isFirst = this.#count === undefined;
    const counted = this.#countWithin(COUNT_EVERY_MS.usual);
    await Promise.all([this.look(), isFirst && within(COUNT_WAIT_MS, counted)]);
    let size = 0;
    return {
      take: (bytes) => {
        if (!this.#hasRoom(bytes, isOwed && size + bytes <= MAX_OWED_BYTES)) this.refuse(size + bytes);
        size += bytes;
        this.#pending += bytes;
      },
      end: (isKept) => {
        this.#pending -= size;
        if (!isKept) return;
        this.#stored += size;
        this.#disk.free -= size;
      },
    };
  }

  refuse(bytes: number): never {
    this.#lacked = bytes;
    this.#exceeded.add('uploads');
    const quota = this.#quota ?? this.#disk.size / 2;
    const cause =
      this.#stored + this.#pending + bytes > quota
        ? `it holds ${formatBytes(this.#stored)}, and this would pass --upload-quota, which is ${formatBytes(quota)}`
        : 'its disk is full';
    const message = `the store ${this.#store.name} has no room for files and large values: ${cause}`;
    throw new CallError({ ...STORAGE_FULL, message });
  }

  noteRemoval(bytes: number): void {
    this.#stored = Math.max(this.#stored - bytes, 0);
  }

  #hasRoom(bytes: number, isOwed: boolean): boolean {
    const { size, free } = this.#disk;
    const reserve = Math.min(RESERVE.bytes, size * RESERVE.share);
    const wanted = this.#pending + bytes;
    if (isOwed) return free - wanted >= reserve / 2;
    return free - wanted >= reserve && this.#stored + wanted <= (this.#quota ?? size / 2);
  }

  /** A count is a request for each 1,000 files of a bucket, so a slow one is repeated less often. */
  #countWithin(ms: number): Promise<void> {
    const last = this.#count;
    if (last && Date.now() - last.at <= Math.max(ms, last.tookMs * COUNT_SPACING)) return last.done;
    const count = { at: Date.now(), tookMs: Infinity, done: this.#countFiles() };
    void count.done.then(() => (count.tookMs = Date.now() - count.at));
    return (this.#count = count).done;
  }

  async #countFiles(): Promise<void> {
    if (this.#folder === undefined && this.#quota === undefined) return;
    let bytes = 0;
    try {
      for await (const { size } of this.#store.list(FILES)) bytes += size;
      this.#stored = bytes;
    } catch {
      // The write that follows reports the fault.
    }
  }
}

/** The folder is made when it is first written to, and a read-only one has no room to lose. */
function diskOf(folder: string): Promise<StatsFs | undefined> {
  return access(folder, constants.W_OK)
    .then(() => statfs(folder))
    .catch(() => undefined);
}

import { hash, randomUUID } from 'node:crypto';
import { access, constants, mkdir, open, readdir, readFile, rm, stat, statfs, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import pLimit from 'p-limit';
import { CallError, type Failure } from '../common/failure.ts';
import { PLATFORM_SERVICE } from '../common/temporal-names.ts';
import type { Settings } from '../settings/settings.ts';
import type { Exceeded } from '../telemetry/metrics.ts';
import { storedPath, storeIn } from './paths.ts';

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
 * Uploads and large values, in the state folder. A file's name says when it expires.
 *
 * Services may share the folder, and each can read only its own runs. So a service claims the files that it writes or
 * finds in use, as `claims/<service>@<namespace>/<id>`, and a file goes with its last claim.
 */
export class FileStore {
  readonly dir: string;
  readonly #claimsDir: string;
  readonly #service: string;
  readonly #namespace: () => string;
  readonly #keepMs: number;
  readonly #disk: StateDisk;

  /** The namespace is known once the host has its link to Temporal. */
  constructor(
    { stateDir, service, keepUploadsMs }: Pick<Settings, 'stateDir' | 'service' | 'keepUploadsMs'>,
    namespace: () => string,
    disk: StateDisk,
  ) {
    this.#disk = disk;
    this.dir = storeIn(stateDir);
    this.#claimsDir = join(stateDir, 'claims');
    // Any other name may not be that of a folder, or of only one.
    this.#service = PLATFORM_SERVICE.test(service) && service.length < 200 ? service : hash('sha256', service);
    this.#namespace = namespace;
    this.#keepMs = keepUploadsMs;
  }

  get #ownClaims(): string {
    return join(this.#claimsDir, `${this.#service}@${encodeURIComponent(this.#namespace())}`);
  }

  /** Gives the new file's id. Nothing is left of one whose source fails. `isOwed` is as for `StateDisk.allow`. */
  async write(content: Uint8Array | AsyncIterable<Uint8Array>, isOwed = false): Promise<string> {
    const id = `${Date.now() + this.#keepMs}-${randomUUID()}`;
    let room: Allowance | undefined;
    try {
      await mkdir(this.dir, { recursive: true });
      room = await this.#disk.allow(isOwed);
      await this.#writeClaim(id, '');
      await writeFile(join(this.dir, id), within(room, content), { flush: true });
    } catch (error) {
      await this.#unlink(id).catch(() => {});
      room?.end(false);
      const { code, syscall } = error as NodeJS.ErrnoException;
      if (NO_SPACE.includes(code)) this.#disk.refuse(0);
      if (syscall === undefined) throw error;
      throw new CallError({ ...STORAGE_FULL, message: `the state folder cannot be written (${code})` });
    }
    room.end(true);
    return id;
  }

  read(id: string): Promise<Buffer> {
    return this.#with(id, (path) => readFile(path));
  }

  /** Undefined if there is no such file. One that is open can be read to its end, even if it is removed meanwhile. */
  async open(id: string): Promise<{ size: number; content: Readable } | undefined> {
    const path = storedPath(this.dir, id);
    const handle = path === undefined ? undefined : await open(path).catch(ifAbsent(undefined));
    if (!handle) return undefined;
    try {
      return { size: (await handle.stat()).size, content: handle.createReadStream() };
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  async sizeOf(id: string): Promise<number> {
    return (await this.#with(id, (path) => stat(path))).size;
  }

  async remove(id: string): Promise<void> {
    this.#disk.noteRemoval(await this.sizeOf(id).catch(() => 0));
    await this.#unlink(id);
  }

  /** The files that there are, and those that this service has a claim on. */
  async ids(): Promise<Set<string>> {
    const names = await Promise.all([this.dir, this.#ownClaims].map((dir) => readdir(dir).catch(ifAbsent([]))));
    return new Set(names.flat().filter((name) => storedPath(this.dir, name)));
  }

  /** Says that the file is needed now. Does nothing if there is no such file. */
  async claim(id: string, run = ''): Promise<void> {
    if (await exists(join(this.dir, id))) await this.#writeClaim(id, run);
  }

  claimOn(id: string): Promise<Claim | undefined> {
    const path = join(this.#ownClaims, id);
    return Promise.all([stat(path), readFile(path, 'utf8')]).then(
      ([{ mtimeMs: at }, run]) => ({ at, run }),
      ifAbsent(undefined),
    );
  }

  /** Gives up this service's claim, and removes the file unless another service has one. */
  async release(id: string): Promise<void> {
    await rm(join(this.#ownClaims, id), { force: true });
    const services = await readdir(this.#claimsDir).catch(ifAbsent([]));
    const claims = await Promise.all(services.map((service) => exists(join(this.#claimsDir, service, id))));
    if (!claims.includes(true)) await this.remove(id);
  }

  async #with<Result>(id: string, use: (path: string) => Promise<Result>): Promise<Result> {
    const path = storedPath(this.dir, id);
    if (path === undefined) throw new Error('that is not the id of a stored value');
    return use(path).catch((error: NodeJS.ErrnoException) => {
      throw error.code === 'ENOENT' ? new Error('a stored value has expired, or is in another state folder') : error;
    });
  }

  async #unlink(id: string): Promise<void> {
    await Promise.all([this.dir, this.#ownClaims].map((dir) => rm(join(dir, id), { force: true })));
  }

  async #writeClaim(id: string, run: string): Promise<void> {
    await mkdir(this.#ownClaims, { recursive: true });
    await writeFile(join(this.#ownClaims, id), run);
  }
}

async function* within(room: Allowance, content: Uint8Array | AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  for await (const chunk of content instanceof Uint8Array ? [content] : content) {
    room.take(chunk.length);
    yield chunk;
  }
}

function exists(path: string): Promise<boolean> {
  return stat(path).then(() => true, ifAbsent(false));
}

function ifAbsent<Value>(value: Value): (error: NodeJS.ErrnoException) => Value {
  return (error) => {
    if (error.code === 'ENOENT' || error.code === 'ENOTDIR') return value;
    throw error;
  };
}

const MiB = 1024 * 1024;
const RESERVE = { bytes: 64 * MiB, share: 1 / 8 };
const AUDIT_BYTES = 64 * 1024;

/** Other hosts write to the folder too, so its files are counted again this often, and sooner while they are refused. */
const COUNT_EVERY_MS = { usual: 60_000, lacking: 5000 };

export const STORAGE_FULL: Failure = {
  code: 'storage-unavailable',
  message: 'the state folder has no room for uploads and large values',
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
export class StateDisk {
  readonly #stateDir: string;
  readonly #quota: number | undefined;
  readonly #exceeded: Exceeded;
  #disk = { size: Infinity, free: Infinity };
  #stored = 0;
  /** Of the files that are being written. */
  #pending = 0;
  /** The size of the last file that was refused. */
  #lacked: number | undefined;
  #count: { at: number; done: Promise<void> } | undefined;

  constructor({ stateDir, uploadQuotaBytes }: Pick<Settings, 'stateDir' | 'uploadQuotaBytes'>, exceeded: Exceeded) {
    this.#stateDir = stateDir;
    this.#quota = uploadQuotaBytes;
    this.#exceeded = exceeded;
  }

  /** As of the last `look`. Undefined while there is room. */
  get shortage(): StorageShortage | undefined {
    if (this.#disk.free < AUDIT_BYTES) return 'full';
    return this.#lacked === undefined ? undefined : 'uploads-full';
  }

  async look(): Promise<void> {
    // The folder is made when it is first written to, and a read-only one has no room to lose.
    const disk = await access(this.#stateDir, constants.W_OK)
      .then(() => statfs(this.#stateDir))
      .catch(() => undefined);
    if (disk?.blocks) this.#disk = { size: disk.blocks * disk.bsize, free: disk.bavail * disk.bsize };
    if (this.#lacked === undefined) return;
    await this.#countWithin(COUNT_EVERY_MS.lacking);
    if (this.#hasRoom(this.#lacked, false)) this.#lacked = undefined;
  }

  /** `isOwed` is for a value that an open run has made. It may pass the quota, and use half of the reserve. */
  async allow(isOwed: boolean): Promise<Allowance> {
    const isFirst = this.#count === undefined;
    const counted = this.#countWithin(COUNT_EVERY_MS.usual);
    await Promise.all([this.look(), isFirst && counted]);
    let size = 0;
    return {
      take: (bytes) => {
        if (!this.#hasRoom(bytes, isOwed)) this.refuse(size + bytes);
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
    throw new CallError(STORAGE_FULL);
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

  #countWithin(ms: number): Promise<void> {
    if (!this.#count || Date.now() - this.#count.at > ms) this.#count = { at: Date.now(), done: this.#countFiles() };
    return this.#count.done;
  }

  async #countFiles(): Promise<void> {
    const store = storeIn(this.#stateDir);
    const names = await readdir(store).catch(() => []);
    const sizes = await pLimit(2).map(
      names,
      async (name) => (await stat(join(store, name)).catch(() => undefined))?.size,
    );
    this.#stored = sizes.reduce((total: number, size = 0) => total + size, 0);
  }
}

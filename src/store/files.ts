import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { CallError } from '../envelope/failure.ts';
import type { Settings } from '../settings/settings.ts';
import { storedPath, storeIn } from './paths.ts';
import { type Allowance, type StateDisk, STORAGE_FULL } from './state-disk.ts';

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
    this.#service = service;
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

import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import type { Settings } from '../host/settings.ts';
import { storedPath, storeIn } from '../plugins/stored-files.ts';

/** That a service has needed a file. */
export interface Claim {
  /** When it last did. */
  readonly at: number;
  /** The id of a workflow that did, or empty. */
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
  readonly #dir: string;
  readonly #claimsDir: string;
  readonly #service: string;
  readonly #namespace: () => string;
  readonly #keepMs: number;

  /** The namespace is known once the host has its link to Temporal. */
  constructor(
    { stateDir, service, keepUploadsMs }: Pick<Settings, 'stateDir' | 'service' | 'keepUploadsMs'>,
    namespace: () => string,
  ) {
    this.#dir = storeIn(stateDir);
    this.#claimsDir = join(stateDir, 'claims');
    this.#service = service;
    this.#namespace = namespace;
    this.#keepMs = keepUploadsMs;
  }

  get #ownClaims(): string {
    return join(this.#claimsDir, `${this.#service}@${encodeURIComponent(this.#namespace())}`);
  }

  /** Gives the new file's id. Nothing is left of one whose source fails. */
  async write(content: Uint8Array | string | Readable): Promise<string> {
    const id = `${Date.now() + this.#keepMs}-${randomUUID()}`;
    await mkdir(this.#dir, { recursive: true });
    try {
      await this.#writeClaim(id, '');
      await writeFile(join(this.#dir, id), content, { flush: true });
    } catch (error) {
      await this.remove(id);
      throw error;
    }
    return id;
  }

  async read(id: string): Promise<Buffer> {
    const path = storedPath(this.#dir, id);
    if (path === undefined) throw new Error('that is not the id of a stored value');
    return readFile(path).catch((error: NodeJS.ErrnoException) => {
      throw error.code === 'ENOENT' ? new Error('a stored value has expired, or is in another state folder') : error;
    });
  }

  has(id: string): boolean {
    const path = storedPath(this.#dir, id);
    return path !== undefined && existsSync(path);
  }

  async remove(id: string): Promise<void> {
    await Promise.all([this.#dir, this.#ownClaims].map((dir) => rm(join(dir, id), { force: true })));
  }

  /** The files that there are, and those that this service has a claim on. */
  async ids(): Promise<Set<string>> {
    const names = await Promise.all([this.#dir, this.#ownClaims].map((dir) => readdir(dir).catch(ifAbsent([]))));
    return new Set(names.flat().filter((name) => storedPath(this.#dir, name)));
  }

  /** Says that the file is needed now. Does nothing if there is no such file. */
  async claim(id: string, run = ''): Promise<void> {
    if (await exists(join(this.#dir, id))) await this.#writeClaim(id, run);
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

  async #writeClaim(id: string, run: string): Promise<void> {
    await mkdir(this.#ownClaims, { recursive: true });
    await writeFile(join(this.#ownClaims, id), run);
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

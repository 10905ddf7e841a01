import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { storedPath, storeIn } from '../plugins/stored-files.ts';

/** Uploads and large values, in the state folder. A file's name says when it expires, so any host can sweep it away. */
export class FileStore {
  readonly #dir: string;
  readonly #keepMs: number;

  constructor(stateDir: string, keepMs: number) {
    this.#dir = storeIn(stateDir);
    this.#keepMs = keepMs;
  }

  /** Gives the new file's id. Nothing is left of one whose source fails. */
  async write(content: Uint8Array | string | Readable): Promise<string> {
    const id = `${Date.now() + this.#keepMs}-${randomUUID()}`;
    await mkdir(this.#dir, { recursive: true });
    try {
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

  remove(id: string): Promise<void> {
    return rm(join(this.#dir, id), { force: true });
  }

  async sweep(): Promise<void> {
    const ids = await readdir(this.#dir).catch(() => []);
    for (const id of ids) if (storedPath(this.#dir, id) && parseInt(id) < Date.now()) await this.remove(id);
  }
}

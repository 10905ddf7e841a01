import { randomUUID } from 'node:crypto';
import { appendFile, mkdir, open, readdir, readFile, rename, rm, rmdir, stat, writeFile } from 'node:fs/promises';
import { constants } from 'node:fs';
import { join } from 'node:path';
import { type Entry, type Holder, type Place, readEntry, writeEntry } from './place.ts';

/** What renaming onto a folder that has a file fails with. The last is Windows's. */
const TAKEN: ReadonlySet<string | undefined> = new Set(['ENOTEMPTY', 'EEXIST', 'EPERM']);

/**
 * An entry as a file. The lock is a folder that holds one file, named by the holder's id. It is renamed into place with
 * that file in it, and so can be taken by one holder only, and removed for that holder only.
 */
export class FolderPlace implements Place {
  readonly #folder: string;
  readonly #file: string;
  readonly #lock: string;

  constructor(folder: string, name: string) {
    this.#folder = folder;
    this.#file = join(folder, `${name}.json`);
    this.#lock = join(folder, `${name}.lock`);
  }

  async read(): Promise<Entry | undefined> {
    const text = await readFile(this.#file, 'utf8').catch(ignoringMissing);
    return text === undefined ? undefined : readEntry(text, `the file ${this.#file}`);
  }

  async write(entry: Entry): Promise<void> {
    await this.#withDraft(async (draft) => {
      await writeFile(draft, writeEntry(entry), { mode: 0o600, flush: true });
      await rename(draft, this.#file);
    });
    if (process.platform === 'win32') return;
    const folder = await open(this.#folder);
    await folder.sync().finally(() => folder.close());
  }

  lock(): Promise<string | undefined> {
    return this.#withDraft(async (draft) => {
      const id = randomUUID();
      await mkdir(draft);
      // It has a byte, so that a full disk is found before there is a value to lose.
      await writeFile(join(draft, id), '.');
      // Windows renames onto no folder, even an empty one.
      await rmdir(this.#lock).catch(() => {});
      return rename(draft, this.#lock).then(
        () => id,
        (error: NodeJS.ErrnoException) => (TAKEN.has(error.code) ? undefined : Promise.reject(error)),
      );
    });
  }

  async holder(): Promise<Holder | undefined> {
    const [id] = (await readdir(this.#lock).catch(ignoringMissing)) ?? [];
    if (id === undefined) return undefined;
    const file = await stat(join(this.#lock, id)).catch(ignoringMissing);
    return file && { id, renewal: file.size };
  }

  renew(id: string): Promise<void> {
    return appendFile(join(this.#lock, id), '.', { flag: constants.O_WRONLY | constants.O_APPEND });
  }

  async unlock(id: string): Promise<void> {
    await rm(join(this.#lock, id), { force: true });
    await rmdir(this.#lock).catch(() => {});
  }

  async #withDraft<Result>(use: (draft: string) => Promise<Result>): Promise<Result> {
    await mkdir(this.#folder, { recursive: true });
    const draft = join(this.#folder, `${randomUUID()}.draft`);
    return use(draft).finally(() => rm(draft, { recursive: true, force: true }));
  }
}

function ignoringMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT' && error.code !== 'ENOTDIR') throw error;
}

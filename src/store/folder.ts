import { randomUUID } from 'node:crypto';
import { mkdir, open, readdir, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import {
  type ByteRange,
  type Content,
  isInRange,
  type KeyRange,
  type OpenObject,
  type Store,
  type StoredObject,
  storeFault,
  writeTo,
} from './store.ts';

/** An object is written here, and moved to its key when it is whole. */
const UNFINISHED = 'unfinished';

/** Each object is a file, whose path in the folder is its key. */
export class FolderStore implements Store {
  readonly name: string;

  constructor(folder: string) {
    this.name = folder;
  }

  write(key: string, content: Content): Promise<void> {
    const [draft, path] = [join(this.name, UNFINISHED, randomUUID()), join(this.name, key)];
    return writeTo(this, content, async (source) => {
      try {
        await Promise.all([draft, path].map((file) => mkdir(dirname(file), { recursive: true })));
        await writeFile(draft, source, { flush: true });
        await rename(draft, path);
      } catch (error) {
        await rm(draft, { force: true }).catch(() => {});
        throw error;
      }
    });
  }

  /** An object that is open can be read to its end, even if it is removed meanwhile. */
  async open(key: string, { start, end }: ByteRange = { start: 0 }): Promise<OpenObject | undefined> {
    const handle = await this.#ifThere(open(join(this.name, key)));
    if (!handle) return undefined;
    const stats = await handle.stat().catch(async (error: unknown) => {
      await handle.close();
      throw storeFault(this, 'read', error);
    });
    if (start < stats.size) return { size: stats.size, content: handle.createReadStream({ start, end }) };
    await handle.close();
    return { size: stats.size, content: Readable.from([]) };
  }

  async stat(key: string): Promise<StoredObject | undefined> {
    const stats = await this.#ifThere(stat(join(this.name, key)));
    return stats && { key, size: stats.size, modifiedAt: stats.mtimeMs };
  }

  async *list(folder: string, range?: KeyRange): AsyncGenerator<StoredObject> {
    for (const entry of (await this.#ifThere(readdir(join(this.name, folder), { withFileTypes: true }))) ?? []) {
      if (!isInRange(entry.name, range)) continue;
      const key = `${folder}/${entry.name}`;
      if (entry.isDirectory()) yield* this.list(key);
      else {
        const object = await this.stat(key);
        if (object) yield object;
      }
    }
  }

  async remove(key: string): Promise<void> {
    await rm(join(this.name, key), { force: true }).catch((error: unknown) => {
      throw storeFault(this, 'written', error);
    });
  }

  async removeUnfinished(before: number): Promise<void> {
    for await (const { key, modifiedAt } of this.list(UNFINISHED)) if (modifiedAt < before) await this.remove(key);
  }

  #ifThere<Result>(reading: Promise<Result>): Promise<Result | undefined> {
    return reading.catch((error: NodeJS.ErrnoException) => {
      if (error.code === 'ENOENT' || error.code === 'ENOTDIR') return undefined;
      throw storeFault(this, 'read', error);
    });
  }
}

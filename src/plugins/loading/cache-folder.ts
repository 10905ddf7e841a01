import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fingerprintOfBytes } from './fingerprint.ts';

/** JSON values by key, on disk. One that cannot be written or read is simply absent. */
export class CacheFolder<Entry> {
  readonly #dir: string;

  constructor(dir: string) {
    this.#dir = dir;
  }

  read(key: string): Entry | undefined {
    const file = this.#fileOf(key);
    try {
      // An entry decides what runs, and may lie in a temporary folder that other users can write to.
      if (process.getuid && statSync(file).uid !== process.getuid()) return undefined;
      return JSON.parse(readFileSync(file, 'utf8')) as Entry;
    } catch {
      return undefined;
    }
  }

  write(key: string, entry: Entry, json = JSON.stringify(entry)): void {
    const draft = join(this.#dir, `${randomUUID()}.tmp`);
    try {
      mkdirSync(this.#dir, { recursive: true, mode: 0o700 });
      writeFileSync(draft, json, { mode: 0o600 });
      renameSync(draft, this.#fileOf(key));
    } catch {
      // The next start does the work again.
    }
  }

  #fileOf(key: string): string {
    return join(this.#dir, `${fingerprintOfBytes(key)}.json`);
  }
}

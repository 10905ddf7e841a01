import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Build } from '../plugin.ts';
import { fingerprintOf, fingerprintOfBytes } from './fingerprint.ts';

/** Differs for every install or build of Riser, whose code decides what a plugin's files come to. */
const BUILDER = `${import.meta.url} ${statSync(import.meta.filename).ctimeMs}`;

interface Entry {
  readonly builder: string;
  readonly build: Build;
}

/** The last good build of each plugin folder. It only saves time: a host works the same when it is lost or damaged. */
export class BuildCache {
  readonly #dir: string;

  constructor(dir: string) {
    this.#dir = dir;
  }

  /** The stored build, if every file that went into it still holds the same. */
  read(folder: string): Build | undefined {
    const file = this.#fileOf(folder);
    try {
      // The entry is code, and may lie in a temporary folder that other users can write to.
      if (process.getuid && statSync(file).uid !== process.getuid()) return undefined;
      const { builder, build } = JSON.parse(readFileSync(file, 'utf8')) as Entry;
      return builder === BUILDER && isCurrent(build) ? build : undefined;
    } catch {
      return undefined;
    }
  }

  write(folder: string, build: Build): void {
    const draft = join(this.#dir, `${randomUUID()}.tmp`);
    try {
      mkdirSync(this.#dir, { recursive: true, mode: 0o700 });
      writeFileSync(draft, JSON.stringify({ builder: BUILDER, build } satisfies Entry), { mode: 0o600 });
      renameSync(draft, this.#fileOf(folder));
    } catch {
      // The next start builds the plugin again.
    }
  }

  #fileOf(folder: string): string {
    return join(this.#dir, `${fingerprintOfBytes(folder)}.json`);
  }
}

function isCurrent(build: Build): boolean {
  return Object.entries(build.sources).every(([file, fingerprint]) => fingerprintOf(file) === fingerprint);
}

import { statSync } from 'node:fs';
import type { Build } from '../plugin.ts';
import { CacheFolder } from './cache-folder.ts';
import { fingerprintOf } from './fingerprint.ts';

/** Differs for every install or build of Riser, whose code decides what a plugin's files come to. */
export const BUILDER = `${import.meta.url} ${statSync(import.meta.filename).ctimeMs}`;

/** The last good build of each plugin folder. It only saves time: a host works the same when it is lost or damaged. */
export class BuildCache {
  readonly #entries: CacheFolder<{ builder: string; build: Build }>;

  constructor(dir: string) {
    this.#entries = new CacheFolder(dir);
  }

  /** The stored build, if every file that went into it still holds the same. */
  read(folder: string): Build | undefined {
    const entry = this.#entries.read(folder);
    return entry?.builder === BUILDER && areUnchanged(entry.build.sources) ? entry.build : undefined;
  }

  write(folder: string, build: Build): void {
    this.#entries.write(folder, { builder: BUILDER, build });
  }
}

export function areUnchanged(sources: Build['sources']): boolean {
  return Object.entries(sources).every(([file, fingerprint]) => fingerprintOf(file) === fingerprint);
}

import { hash, randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join, sep } from 'node:path';
import type { PluginEnvironment, Variables } from '../config.ts';
import type { Build, Reads } from '../plugin.ts';

/** Identifies this install and build of Riser. What another one has cached is not used. */
export const BUILDER = `${import.meta.url} ${statSync(import.meta.filename).ctimeMs}`;

/** Files that editors, tools and running plugins write beside the source. A change in one reloads nothing. */
const INCIDENTAL = /^\.|^#|~$|\.(?:gen\.ts|log|tmp|sw[a-p]|(?:db|sqlite3?)(?:-\w+)?)$/;

const MAX_STAMPED_FILES = 5000;

/** The last good build of each plugin folder. It only saves time: a host works the same when it is lost or damaged. */
export class BuildCache {
  readonly #entries: CacheFolder<{ builder: string; build: Build }>;

  constructor(dir: string) {
    this.#entries = new CacheFolder(dir);
  }

  /** The stored build, if every file and variable that went into it still holds the same. */
  read(folder: string, environment: PluginEnvironment): Build | undefined {
    const entry = this.#entries.read(folder);
    if (entry?.builder !== BUILDER || !areUnchanged(entry.build.sources)) return undefined;
    const { reads } = entry.build;
    const isStale = reads && reads.fingerprint !== fingerprintOfReads(reads, environment.ofBuild(folder));
    return isStale ? undefined : entry.build;
  }

  write(folder: string, build: Build): void {
    this.#entries.write(folder, { builder: BUILDER, build });
  }
}

export function areUnchanged(sources: Build['sources']): boolean {
  return Object.entries(sources).every(([file, fingerprint]) => fingerprintOf(file) === fingerprint);
}

/** The date counts too, since nothing shows whether a bound was worked out from the clock. */
export function fingerprintOfReads({ variables, listsVariables, files }: Reads, { env }: Variables): string {
  const contents = files.map((file) =>
    file.endsWith(sep) && existsSync(file) ? readdirSync(file) : fingerprintOf(file),
  );
  const names = listsVariables ? Object.keys(env).sort() : [];
  const values = variables.map((name) => env[name]);
  return fingerprintOfBytes(JSON.stringify([new Date().toDateString(), names, values, contents]));
}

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

export function isIncidental(name: string): boolean {
  return INCIDENTAL.test(name);
}

/**
 * A hash of a file's content, or '' if it cannot be read, so that a file's later arrival is a change too. A path that
 * ends in a separator stands for the list of what could be loaded from that folder.
 */
export function fingerprintOf(file: string): string {
  try {
    if (file.endsWith(sep)) return fingerprintOfBytes(loadableIn(file).join('\n'));
    return existsSync(file) ? fingerprintOfBytes(readFileSync(file)) : '';
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EISDIR' ? 'folder' : '';
  }
}

/** The names of a folder's code and JSON files, and of its folders, each of which ends in a separator. */
export function loadableIn(folder: string): string[] {
  try {
    return readdirSync(folder, { withFileTypes: true })
      .filter(({ name }) => !isIncidental(name) && name !== 'node_modules')
      .filter((entry) => entry.isDirectory() || (entry.isFile() && /\.(?:[cm]?[jt]sx?|json)$/.test(entry.name)))
      .map((entry) => (entry.isDirectory() ? entry.name + sep : entry.name))
      .sort();
  } catch {
    return [];
  }
}

export function fingerprintOfBytes(bytes: Uint8Array | string): string {
  return hash('sha256', bytes, 'base64url');
}

/**
 * Changes whenever a file in a folder is added, removed or saved, including those that a plugin reads by itself.
 * Installed packages count as one entry, through the folder that holds them.
 */
export function stampOf(folder: string): string {
  const lines: string[] = [];
  const folders = [folder];
  for (const current of folders) {
    if (lines.length > MAX_STAMPED_FILES || !existsSync(current)) break;
    for (const entry of readdirSync(current, { withFileTypes: true })) {
      if (isIncidental(entry.name)) continue;
      const path = join(current, entry.name);
      if (entry.isDirectory() && entry.name !== 'node_modules') folders.push(path);
      else lines.push(`${path} ${statSync(path, { throwIfNoEntry: false })?.ctimeMs}`);
    }
  }
  return fingerprintOfBytes(lines.join('\n'));
}

/** Generated code by its name. It is built again when `key`, which stands for all that it is made from, has changed. */
export async function cachedCode(
  dir: string,
  name: string,
  key: string,
  build: () => Promise<string>,
): Promise<string> {
  const cache = new CacheFolder<{ key: string; code: string }>(dir);
  const stored = cache.read(name);
  if (stored?.key === key) return stored.code;
  const code = await build();
  cache.write(name, { key, code });
  return code;
}

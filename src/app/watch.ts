import { once } from 'node:events';
import { existsSync, type Stats, statSync } from 'node:fs';
import { basename, dirname, join, resolve, sep } from 'node:path';
import { watch } from 'chokidar';
import { helperFor } from '../common/helper-threads.ts';
import { shortPath } from '../common/problem.ts';
import { textsOf } from '../common/turns.ts';
import { isIncidental } from '../plugins/build/cache.ts';
import type * as Thread from './type-files.ts';
import { CLIENT_FILE } from './type-files.ts';
import type { Parts } from './wiring.ts';

type WatchParts = Pick<Parts, 'settings' | 'log' | 'loader' | 'registry'>;

/** A save is often several writes, and the watcher reports only the first of those within 50 ms. */
const QUIET_MS = 60;

const MODULE = /\.[cm]?[jt]sx?$/;

/** Loads the project again whenever `plugins/`, `flows/`, `contracts/` or a file that a plugin imports from elsewhere changes. */
export async function watchProject(parts: WatchParts, writesTypes: boolean): Promise<{ close(): Promise<void> }> {
  const { loader, registry, settings, log } = parts;
  const types = writesTypes ? new FreshTypes(parts) : undefined;
  const { dir, pluginsDir, flowsDir, contractsDir } = settings;
  const envFile = join(dir, '.env');
  const imported = new Set<string>();
  /** Those of the imported files. A file that is deleted and written again, or not yet written, shows only there. */
  const folders = new Set<string>();
  const isBelow = (path: string, folder: string): boolean => path === folder || path.startsWith(folder + sep);
  const isWatched = (path: string, stats: Stats | undefined): boolean => {
    if (path === dir || imported.has(path) || folders.has(path)) return true;
    if (path === envFile) return stats?.isDirectory() !== true;
    if (imported.has(dirname(path) + sep) && stats?.isFile() !== true)
      return !/^\.|^node_modules$/.test(basename(path));
    if (folders.has(dirname(path)) && MODULE.test(path)) return !isIncidental(basename(path));
    // Watching the project's folder itself is how a new `plugins/` or `contracts/` is noticed.
    if (![pluginsDir, flowsDir, contractsDir].some((folder) => isBelow(path, folder))) return false;
    return !isIncidental(basename(path)) && basename(dirname(path)) !== 'node_modules';
  };
  const watcher = watch(dir, { ignoreInitial: true, ignored: (path, stats) => !isWatched(path, stats) });

  const watchImports = (): void => {
    const sources = registry.entries.flatMap(({ running, refusedSources = [], problems }) => [
      ...Object.keys(running?.build.sources ?? {}),
      ...refusedSources,
      ...problems.flatMap(({ file }) => file ?? []),
    ]);
    for (const file of sources) {
      // A generated file counts as incidental, unless a plugin's code or contract is made from it.
      const isCovered = isBelow(file, pluginsDir) && !file.endsWith('.gen.ts');
      if (imported.has(file) || isCovered || file.includes('node_modules')) continue;
      // A folder that a computed path may lead into is among the sources, with a separator at its end.
      if (file.endsWith(sep) && existsSync(file)) {
        imported.add(file);
        folders.add(resolve(file));
        watcher.add(resolve(file));
      }
      if (!existsSync(file) || !statSync(file).isFile()) continue;
      imported.add(file);
      watcher.add(file);
      if (folders.has(dirname(file)) || !MODULE.test(file)) continue;
      folders.add(dirname(file));
      watcher.add(dirname(file));
    }
  };
  const afterLoad = async (): Promise<void> => {
    watchImports();
    types?.refresh();
  };
  const reload = (): void => {
    loader.load(false).catch((error: unknown) => log.error({ err: error }, 'the reload failed'));
  };

  let timer: NodeJS.Timeout | undefined;
  watcher.on('all', (_event, path) => {
    if (path === envFile) return log.warn('.env has changed: start "riser dev" again to read it');
    clearTimeout(timer);
    timer = setTimeout(reload, QUIET_MS);
  });
  watcher.on('error', (error) => log.warn({ err: error }, 'some files cannot be watched'));
  await once(watcher, 'ready').catch(() => {});
  loader.onLoaded(afterLoad);

  return {
    async close() {
      clearTimeout(timer);
      await Promise.all([watcher.close(), types?.settled]);
    },
  };
}

const inThread = helperFor<typeof Thread>(new URL('./type-files.js', import.meta.url));

/** Keeps a project's generated types in line with what its host loads. No load waits for it or fails because of it. */
class FreshTypes {
  /** Resolves when nothing is being written. */
  settled: Promise<void> = Promise.resolve();
  readonly #parts: WatchParts;

  constructor(parts: WatchParts) {
    this.#parts = parts;
  }

  refresh(): void {
    const { log } = this.#parts;
    this.settled = this.settled
      .then(() => this.#write())
      .catch((error: unknown) => log.warn('types cannot be written: %s', (error as Error).message));
  }

  async #write(): Promise<void> {
    const { registry, settings, log } = this.#parts;
    const plugins: Thread.SentPlugin[] = [];
    for (const { folder, running, problems } of registry.entries) {
      const { workflows = [], hooks = [], triggers = [] } = running?.descriptor ?? {};
      const activities = await textsOf(running?.activities ?? []);
      plugins.push({ folder, problems, activities, workflows, hooks, triggers });
    }
    const { files } = await inThread(
      'types',
      'writeProject',
      plugins,
      join(settings.dir, CLIENT_FILE),
      settings.cacheDir,
    );
    const changed = files.filter((file) => file.changed).map(({ file }) => shortPath(file));
    if (changed.length > 0) log.info({ files: changed }, 'types written');
  }
}

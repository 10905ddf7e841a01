import { join } from 'node:path';
import type { Core } from '../../host/core.ts';
import { shortPath } from '../../plugins/problem.ts';
import { CLIENT_FILE, TypeFiles } from './type-files.ts';

/** Keeps a project's generated types in line with what its host loads. No load waits for it or fails because of it. */
export class FreshTypes {
  /** Resolves when nothing is being written. */
  settled: Promise<void> = Promise.resolve();
  readonly #core: Core;
  readonly #files = new TypeFiles();

  constructor(core: Core) {
    this.#core = core;
  }

  refresh(): void {
    const { log } = this.#core.context;
    this.settled = this.settled
      .then(() => this.#write())
      .catch((error: unknown) => log.warn('types cannot be written: %s', (error as Error).message));
  }

  async #write(): Promise<void> {
    const { registry, context } = this.#core;
    const plugins = registry.entries.map(({ folder, running, problems }) => {
      const { workflows = [], hooks = [], triggers = [] } = running?.descriptor ?? {};
      return { folder, problems, activities: running?.activities ?? [], workflows, hooks, triggers };
    });
    const { files } = await this.#files.writeProject(plugins, join(context.settings.dir, CLIENT_FILE));
    const changed = files.filter((file) => file.changed).map(({ file }) => shortPath(file));
    if (changed.length > 0) context.log.info({ files: changed }, 'types written');
  }
}

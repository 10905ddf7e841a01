import { join } from 'node:path';
import type { Core } from '../../host/core.ts';
import { helperFor } from '../../host/helper-threads.ts';
import { textsOf } from '../../host/turns.ts';
import { shortPath } from '../../plugins/problem.ts';
import { CLIENT_FILE } from './type-files.ts';
import type * as Thread from './types-thread.ts';

const inThread = helperFor<typeof Thread>(new URL('./types-thread.js', import.meta.url));

/** Keeps a project's generated types in line with what its host loads. No load waits for it or fails because of it. */
export class FreshTypes {
  /** Resolves when nothing is being written. */
  settled: Promise<void> = Promise.resolve();
  readonly #core: Core;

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
    const plugins: Thread.SentPlugin[] = [];
    for (const { folder, running, problems } of registry.entries) {
      const { workflows = [], hooks = [], triggers = [] } = running?.descriptor ?? {};
      plugins.push({
        folder,
        problems,
        activities: await textsOf(running?.activities ?? []),
        workflows,
        hooks,
        triggers,
      });
    }
    const { files } = await inThread('types', 'writeProject', plugins, join(context.settings.dir, CLIENT_FILE));
    const changed = files.filter((file) => file.changed).map(({ file }) => shortPath(file));
    if (changed.length > 0) context.log.info({ files: changed }, 'types written');
  }
}

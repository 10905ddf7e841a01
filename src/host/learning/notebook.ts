import { join } from 'node:path';
import { BUILDER } from '../../plugins/loading/build-cache.ts';
import { CacheFolder } from '../../plugins/loading/cache-folder.ts';
import { fingerprintOfBytes } from '../../plugins/loading/fingerprint.ts';
import type { Learned } from '../../plugins/plugin.ts';
import type { RunningPlugin } from '../running-plugin.ts';
import { jsonInTurns } from '../turns.ts';
import type { Lesson } from './lesson.ts';

const FORMAT = 1;

interface Page {
  readonly format: number;
  /** Identifies the code and config that the lesson was taken with. */
  readonly basis: string;
  readonly lesson: Lesson;
}

/** The last lesson of a plugin that passed the gate on this machine. It outlives the process. */
export class Notebook {
  readonly #pages: CacheFolder<Page>;
  readonly #key: string;
  readonly #basis: string;
  #page: Page | undefined;

  constructor(cacheDir: string, { build, config, descriptor }: RunningPlugin) {
    this.#pages = new CacheFolder(join(cacheDir, 'learned'));
    this.#key = descriptor.file;
    this.#basis = fingerprintOfBytes(JSON.stringify([BUILDER, build.sources, config.values]));
    const page = this.#pages.read(this.#key);
    this.#page = page?.format === FORMAT ? page : undefined;
  }

  get learned(): Learned | undefined {
    return this.#page?.lesson.learned;
  }

  /** The lesson, if the plugin as it is now would draw the same from the same source. */
  get repeatable(): Lesson | undefined {
    return this.#page?.basis === this.#basis ? this.#page.lesson : undefined;
  }

  async keep(lesson: Lesson): Promise<void> {
    if (lesson === this.repeatable) return;
    const page = { format: FORMAT, basis: this.#basis, lesson };
    this.#page = page;
    this.#pages.write(this.#key, page, await jsonInTurns(page));
  }
}

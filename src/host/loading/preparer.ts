import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { helperFor } from '../../common/helper-threads.ts';
import { problemsOf } from '../../common/problem.ts';
import type { Revision } from '../../contracts/revision.ts';
import type * as Builder from '../../plugins/build/build.ts';
import { BuildCache, stampOf } from '../../plugins/build/cache.ts';
import { type Config, type PluginEnvironment, resolveConfig, type Variables } from '../../plugins/config.ts';
import type { Build } from '../../plugins/plugin.ts';
import type { PluginEntry } from '../registry.ts';
import { type HostContext, RunningPlugin } from '../running-plugin.ts';
import { type Candidate, learns, needsStart, ready, refused, startPlugin } from './candidate.ts';
import { Learner } from './learner.ts';

/** A plugin with more YAML and JSON than this is built in a helper thread. For less, the thread's start would cost more. */
const LARGE_DOCUMENT_BYTES = 32 * 1024;

const inThread = helperFor<typeof Builder>(new URL('../../plugins/build/build.js', import.meta.url));

/** The last start of a folder's plugin, and all that it depended on. */
interface Start {
  readonly build: Build;
  readonly config: Config;
  readonly stamp: string;
  readonly candidate: Candidate;
  /** Set when the plugin has `describe`. Its candidate then changes without a new start. */
  readonly learner: Learner | undefined;
}

/** Takes a folder as far as a started plugin, and repeats only the steps whose inputs have changed. */
export class Preparer {
  readonly #context: HostContext;
  readonly #environment: PluginEnvironment;
  readonly #cache: BuildCache;
  readonly #starts = new Map<string, Start>();
  /** The folders whose files gave no plugin to start when they were last read. */
  readonly #unusable = new Set<string>();
  readonly #onLearned: () => void;

  /** `onLearned` is called when a plugin has learned something that calls for another load. */
  constructor(context: HostContext, environment: PluginEnvironment, onLearned: () => void) {
    this.#onLearned = onLearned;
    this.#context = context;
    this.#environment = environment;
    this.#cache = new BuildCache(context.settings.cacheDir);
  }

  /** `thorough` also repeats what depends on the environment outside the folder: `describe`, and a start that failed. */
  async prepare(folder: string, serving: RunningPlugin | undefined, thorough: boolean): Promise<Candidate> {
    let build: Build | undefined;
    this.#unusable.delete(folder);
    try {
      const cached = this.#cache.read(folder, this.#environment);
      build = cached ?? (await buildAfresh(folder, this.#environment.ofBuild(folder)));
      if (this.#context.skipsSetup && !cached) this.#cache.write(folder, build);
      const checked = this.#context.skipsSetup && (await this.#dryStart(folder, build));
      if (checked) return checked;
      const config = await resolveConfig(build.descriptor, this.#context.settings.env);
      const last = this.#starts.get(folder);
      if (last && isSame(last, build, config, folder)) {
        if (last.learner) return await last.learner.candidate(serving, thorough);
        if (stillHolds(last, serving, thorough)) return last.candidate;
      }
      return await this.#start(folder, build, config, serving);
    } catch (error) {
      this.#unusable.add(folder);
      return refused(folder, build ?? serving?.build, problemsOf(error, folder));
    }
  }

  /** A folder as it was last read, with whatever its plugin has learned since. */
  async recall({ folder, name, running, problems, refusedActivities }: PluginEntry): Promise<Candidate> {
    const learner = this.#starts.get(folder)?.learner;
    if (learner && !this.#unusable.has(folder)) return learner.candidate(running, false);
    if (running && problems.length === 0) return ready(folder, running);
    return { folder, name, plugin: undefined, declared: refusedActivities, problems };
  }

  /** What the plugins that learn have found in the history that hosts share. */
  get sharedRevisions(): Revision[] {
    return [...this.#starts.values()].flatMap(({ learner }) => learner?.sharedRevisions ?? []);
  }

  /** Lets go of every folder but these. */
  async keepOnly(folders: readonly string[]): Promise<void> {
    const gone = [...this.#starts].filter(([folder]) => !folders.includes(folder));
    for (const [folder] of gone) this.#starts.delete(folder);
    await Promise.all(gone.flatMap(([, { learner }]) => learner?.close() ?? []));
  }

  async #dryStart(folder: string, build: Build): Promise<Candidate | undefined> {
    const keep = (exports: readonly string[]): void => this.#cache.write(folder, { ...build, exports });
    return (await import('./dry-start.ts')).dryStart(folder, build, this.#context, this.#environment, keep);
  }

  async #start(folder: string, build: Build, config: Config, serving: RunningPlugin | undefined): Promise<Candidate> {
    void this.#starts.get(folder)?.learner?.close();
    const plugin = new RunningPlugin(build, config, { ...this.#context, skipsSetup: false }, this.#environment);
    let learner: Learner | undefined;
    let candidate: Candidate;
    try {
      const exports = await startPlugin(plugin, folder);
      if (!build.exports) this.#cache.write(folder, { ...build, exports });
      // The thread that showed the exports is kept only where calls are likely to come at once.
      if (!serving && !needsStart(plugin, exports) && !plugin.bounds.resident) plugin.rest();
      if (learns(plugin, exports)) {
        learner = new Learner({ plugin, exports, folder, context: this.#context, onChange: this.#onLearned });
      }
      candidate = learner ? await learner.candidate(serving, true) : ready(folder, plugin);
    } catch (error) {
      await plugin.close();
      candidate = refused(folder, build, problemsOf(error, folder));
    }
    // Stamped after the start, so that a file which `setup` writes is no reason to start again.
    this.#starts.set(folder, { build, config, stamp: stampOf(folder), candidate, learner });
    return candidate;
  }
}

/** The compiler and the YAML and schema readers are loaded only when a plugin's files have changed. */
async function buildAfresh(folder: string, variables: Variables): Promise<Build> {
  if (documentBytesIn(folder) > LARGE_DOCUMENT_BYTES) return inThread('project', 'buildPlugin', folder, variables);
  const { buildPlugin } = await import('../../plugins/build/build.ts');
  return buildPlugin(folder, variables);
}

/** Of the descriptor, and of the files that could be its schemas. */
function documentBytesIn(folder: string, levels = 3): number {
  if (levels === 0 || !statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return 0;
  const sizes = readdirSync(folder, { withFileTypes: true }).map((entry) => {
    const path = join(folder, entry.name);
    if (/^(?:\.|node_modules$|package-lock\.json$)/.test(entry.name)) return 0;
    if (entry.isDirectory()) return documentBytesIn(path, levels - 1);
    return /\.(?:json|ya?ml)$/.test(entry.name) ? (statSync(path, { throwIfNoEntry: false })?.size ?? 0) : 0;
  });
  return sizes.reduce((total, size) => total + size, 0);
}

function stillHolds({ candidate }: Start, serving: RunningPlugin | undefined, thorough: boolean): boolean {
  return candidate.plugin ? candidate.plugin === serving : !thorough;
}

function isSame(last: Start, build: Build, config: Config, folder: string): boolean {
  return isDeepStrictEqual(
    [last.build.sources, last.build.reads, last.config, last.stamp],
    [build.sources, build.reads, config, stampOf(folder)],
  );
}

import { basename } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { BuildCache } from '../../plugins/loading/build-cache.ts';
import { type Config, resolveConfig } from '../../plugins/loading/config.ts';
import { stampOf } from '../../plugins/loading/fingerprint.ts';
import type { Build } from '../../plugins/plugin.ts';
import { type Problem, problemsOf } from '../../plugins/problem.ts';
import { type HostContext, RunningPlugin } from '../running-plugin.ts';
import { needsStart, startPlugin } from './start-plugin.ts';

/** What is in a plugin's folder now: a version that is ready for calls, or the reasons why there is none. */
export interface Candidate {
  readonly folder: string;
  readonly name: string;
  /** The version that serves already, if the folder has not changed. */
  readonly plugin: RunningPlugin | undefined;
  readonly declared: readonly string[];
  readonly problems: readonly Problem[];
}

/** The last start of a folder's plugin, and all that it depended on. */
interface Start {
  readonly build: Build;
  readonly config: Config;
  readonly stamp: string;
  readonly exports: readonly string[];
  readonly candidate: Candidate;
}

/** Takes a folder as far as a started plugin, and does no more than what has changed calls for. */
export class Preparer {
  readonly #context: HostContext;
  readonly #cache: BuildCache;
  readonly #starts = new Map<string, Start>();

  constructor(context: HostContext) {
    this.#context = context;
    this.#cache = new BuildCache(context.settings.cacheDir);
  }

  /** `thorough` also repeats what depends on the world outside the folder: `describe`, and a start that failed. */
  async prepare(folder: string, serving: RunningPlugin | undefined, thorough: boolean): Promise<Candidate> {
    let build: Build | undefined;
    try {
      build = this.#cache.read(folder) ?? (await buildAfresh(folder));
      const config = await resolveConfig(build.descriptor, this.#context.settings.env);
      const last = this.#starts.get(folder);
      if (last && stillHolds(last, serving, thorough) && isSame(last, build, config, folder)) return last.candidate;
      return await this.#start(folder, build, config, serving !== undefined);
    } catch (error) {
      return refused(folder, build ?? serving?.build, problemsOf(error, folder));
    }
  }

  async #start(folder: string, build: Build, config: Config, isReplacing: boolean): Promise<Candidate> {
    const plugin = new RunningPlugin(build, config, this.#context);
    let exports: readonly string[] = [];
    let candidate: Candidate;
    try {
      exports = await startPlugin(plugin, folder);
      if (!build.exports) this.#cache.write(folder, { ...build, exports });
      // The thread that showed the exports is kept only where calls are likely to come at once.
      if (!isReplacing && !needsStart(exports)) plugin.rest();
      const declared = plugin.activities.map(({ name }) => name);
      candidate = { folder, name: plugin.name, plugin, declared, problems: [] };
    } catch (error) {
      await plugin.close();
      candidate = refused(folder, build, problemsOf(error, folder));
    }
    // Stamped after the start, so that a file which `setup` writes is no reason to start again.
    this.#starts.set(folder, { build, config, stamp: stampOf(folder), exports, candidate });
    return candidate;
  }
}

/** The compiler and the YAML and schema readers are loaded only when a plugin's files have changed. */
async function buildAfresh(folder: string): Promise<Build> {
  const { buildPlugin } = await import('../../plugins/loading/build.ts');
  return buildPlugin(folder);
}

function stillHolds({ candidate, exports }: Start, serving: RunningPlugin | undefined, thorough: boolean): boolean {
  if (!candidate.plugin) return !thorough;
  return candidate.plugin === serving && !(thorough && exports.includes('describe'));
}

function isSame(last: Start, build: Build, config: Config, folder: string): boolean {
  return isDeepStrictEqual([last.build.sources, last.config, last.stamp], [build.sources, config, stampOf(folder)]);
}

function refused(folder: string, build: Build | undefined, problems: readonly Problem[]): Candidate {
  const declared = build?.descriptor.activities.map(({ name }) => name) ?? [];
  return { folder, name: build?.descriptor.name ?? basename(folder), plugin: undefined, declared, problems };
}

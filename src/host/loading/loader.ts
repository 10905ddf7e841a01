import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { formatProblem, type Problem } from '../../common/problem.ts';
import { inTurns } from '../../common/turns.ts';
import { History } from '../../contracts/history.ts';
import { discoverPlugins } from '../../plugins/build/folders.ts';
import type { PluginEnvironment } from '../../plugins/config.ts';
import type { PluginEntry, Registry } from '../registry.ts';
import type { HostContext, RunningPlugin } from '../running-plugin.ts';
import type { Candidate } from './candidate.ts';
import { Preparer } from './preparer.ts';
import { type JointCheck, select } from './selection.ts';

/** Each may start a thread, and some wait on a network in `setup`. */
const PLUGINS_AT_ONCE = 8;

const LOAD_AGAIN_MS = 2000;

/** How far a load looks: at what plugins have learned, at changed files too, or at the environment outside them as well. */
const REACH = { learned: 0, files: 1, environment: 2 } as const;

/** Gives the reasons, beside names and contracts, why a version of a plugin must not serve. */
export type PluginCheck = (plugin: RunningPlugin, folder: string, history: History) => Promise<readonly Problem[]>;

export interface LoaderParts extends HostContext {
  readonly registry: Registry;
  readonly environment: PluginEnvironment;
  readonly checks: readonly PluginCheck[];
  readonly jointChecks: readonly JointCheck[];
}

/** Brings the registry in line with `plugins/`. The first load and every reload are the same thing. */
export class Loader {
  readonly #parts: LoaderParts;
  readonly #preparer: Preparer;
  readonly #listeners: (() => Promise<void>)[] = [];
  #current: Promise<void> = Promise.resolve();
  #isClosed = false;
  #isLoadDue = false;
  #next: { reach: number; done: Promise<void> } | undefined;

  constructor(parts: LoaderParts) {
    this.#parts = parts;
    // What a plugin has learned is no reason to make edited files go live.
    this.#preparer = new Preparer(parts, parts.environment, () => this.#loadUnasked(REACH.learned));
  }

  /** Resolves when no load is under way. */
  get settled(): Promise<void> {
    return this.#current;
  }

  /** The listener runs when a load has changed the registry, and the load ends after it. */
  onLoaded(listener: () => Promise<void>): void {
    this.#listeners.push(listener);
  }

  /**
   * Resolves once the files as they are now have been loaded. Loads never overlap, and all that are asked for during
   * one are served by the next. One that is not `thorough` leaves alone every plugin whose files are unchanged.
   */
  load(thorough: boolean): Promise<void> {
    return this.#request(thorough ? REACH.environment : REACH.files);
  }

  /** For a check that could not decide: loads again in a while, once `isPossible` holds. */
  loadAgainWhen(isPossible: () => boolean): void {
    if (this.#isLoadDue) return;
    this.#isLoadDue = true;
    void (async () => {
      do await sleep(LOAD_AGAIN_MS, undefined, { ref: false });
      while (!isPossible() && !this.#isClosed);
      this.#isLoadDue = false;
      this.#loadUnasked(REACH.files);
    })();
  }

  /** Lets the load in progress end, and stops plugins from learning. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#current;
    await this.#preparer.keepOnly([]);
  }

  #loadUnasked(reach: number): void {
    if (this.#isClosed) return;
    this.#request(reach).catch((error: unknown) => this.#parts.log.error({ err: error }, 'the reload failed'));
  }

  #request(reach: number): Promise<void> {
    if (!this.#next) {
      const done = this.#current.then(() => {
        const farthest = this.#next?.reach ?? reach;
        this.#next = undefined;
        return this.#load(farthest);
      });
      this.#next = { reach, done };
      this.#current = done.catch(() => {});
    }
    this.#next.reach = Math.max(this.#next.reach, reach);
    return this.#next.done;
  }

  async #load(reach: number): Promise<void> {
    const { registry, settings } = this.#parts;
    const thorough = reach === REACH.environment;
    const previous = new Map(registry.entries.map((entry) => [entry.folder, entry]));
    const prepared = await (reach === REACH.learned
      ? Promise.all(registry.entries.map((entry) => this.#preparer.recall(entry)))
      : this.#readFolders(previous, thorough));
    const history = await inTurns(History.reading(settings.contractsDir));
    const candidates = await Promise.all(prepared.map((candidate) => this.#checked(candidate, history)));
    const { entries, tried } = await selectWithFallbacks(candidates, (each) =>
      select(each, previous, history, settings.record, this.#parts.jointChecks),
    );

    registry.replace(entries, await history.including(this.#preparer.sharedRevisions));
    const serving = new Set(entries.map(({ running }) => running));
    for (const { plugin } of tried) if (plugin && !serving.has(plugin)) registry.retire(plugin);

    for (const entry of entries) this.#announce(entry, previous.get(entry.folder), thorough);
    for (const { folder, name } of previous.values()) {
      if (!entries.some((entry) => entry.folder === folder)) this.#parts.log.info({ plugin: name }, 'removed');
    }
    for (const listener of this.#listeners) await listener();
  }

  #readFolders(previous: ReadonlyMap<string, PluginEntry>, thorough: boolean): Promise<Candidate[]> {
    this.#parts.environment.readProject(this.#parts.settings);
    const folders = discoverPlugins(this.#parts.settings.pluginsDir);
    void this.#preparer.keepOnly(folders);
    return pLimit(PLUGINS_AT_ONCE).map(folders, (folder) =>
      this.#preparer.prepare(folder, previous.get(folder)?.running, thorough),
    );
  }

  async #checked(candidate: Candidate, history: History): Promise<Candidate> {
    const { plugin, folder, problems } = candidate;
    if (!plugin || problems.length > 0) return candidate;
    const found = await Promise.all(this.#parts.checks.map((check) => check(plugin, folder, history)));
    return { ...candidate, problems: found.flat() };
  }

  #announce(entry: PluginEntry, before: PluginEntry | undefined, thorough: boolean): void {
    const { log, metrics } = this.#parts;
    const { name: plugin, running, problems, notes } = entry;
    if (problems.length > 0 && (thorough || !isDeepStrictEqual(problems, before?.problems))) {
      metrics.ofPlugin(plugin).refusals += 1;
      const lead = running ? 'refused, so the last good version goes on serving' : 'refused';
      for (const problem of problems) log.error({ plugin, problem }, '%s: %s', lead, formatProblem(problem));
    }
    if (!running || running === before?.running) return;
    const activities = running.activities.map(({ name }) => name);
    log.info({ plugin, version: running.descriptor.version, activities }, before?.running ? 'reloaded' : 'loaded');
    for (const note of notes) log.warn({ plugin }, '%s', note);
    for (const { operation, reason } of running.learned?.skipped ?? []) {
      log.warn({ plugin }, '%s is skipped: %s', operation, reason);
    }
  }
}

/**
 * Selects, and selects again if a refused folder has no good version running but does have a fallback. A fallback
 * passes the same rules as any candidate, and its entry keeps the problems that it stands in for. Also gives every
 * candidate that was tried.
 */
async function selectWithFallbacks(
  candidates: readonly Candidate[],
  select: (candidates: readonly Candidate[]) => Promise<PluginEntry[]>,
): Promise<{ entries: PluginEntry[]; tried: Candidate[] }> {
  const first = await select(candidates);
  const fallbacks = await Promise.all(
    candidates.map(async ({ plugin, fallback }, index) => {
      const { problems, running } = first[index] as PluginEntry;
      return problems.length > 0 && (!running || running === plugin) ? fallback?.() : undefined;
    }),
  );
  const tried = [...candidates, ...fallbacks.filter((fallback) => fallback !== undefined)];
  if (tried.length === candidates.length) return { entries: first, tried };

  const second = await select(candidates.map((candidate, index) => fallbacks[index] ?? candidate));
  const entries = second.map((entry, index) => {
    const { problems, refusedActivities } = first[index] as PluginEntry;
    return fallbacks[index] ? { ...entry, problems, refusedActivities } : entry;
  });
  return { entries, tried };
}

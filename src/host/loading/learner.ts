// Follows the source of one plugin that has `describe`.
//
// `describe` runs in the plugin's threads, outside any load, and only a result that differs from the last asks for a
// load. There it is a candidate like any other: a new version, on the same threads, that replaces the serving one if the
// gate admits it. If it is refused, or there is none, and no version serves, the fallback is the newest description that
// was admitted before, on this machine or by another host.
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { backoffMs } from '../../common/backoff.ts';
import { type Problem, problemsOf } from '../../common/problem.ts';
import { Clock } from '../../common/timers.ts';
import { askToDescribe, type DescribeResult, DescriptionCache } from '../../contracts/description.ts';
import type { Revision } from '../../contracts/revision.ts';
import { SharedGate } from '../../contracts/shared-gate.ts';
import type { Learned } from '../../plugins/plugin.ts';
import type { HostContext, RunningPlugin } from '../running-plugin.ts';
import { type Candidate, ready, refused, serveActivities } from './candidate.ts';

const RETRIES = { initialMs: 500, maxMs: 30_000 };

/** However often a plugin asks, descriptions are at least this far apart. */
const LEAST_GAP_MS = 500;

interface LearnerParts {
  /** Started, and serving nothing itself. It holds the threads for the versions that are learned. */
  readonly plugin: RunningPlugin;
  readonly exports: readonly string[];
  readonly folder: string;
  readonly context: HostContext;
  readonly onChange: () => void;
}

export class Learner {
  readonly #parts: LearnerParts;
  readonly #cache: DescriptionCache;
  readonly #gate: SharedGate;
  readonly #timer: DescribeTimer;
  readonly #oneAtATime = pLimit(1);
  readonly #versions = new WeakSet<RunningPlugin>();
  #described: DescribeResult | undefined;
  /** Why the last attempt gave no description. */
  #problems: readonly Problem[] = [];
  #isClosed = false;

  constructor(parts: LearnerParts) {
    const { plugin, context } = parts;
    this.#parts = parts;
    this.#cache = new DescriptionCache(context.settings.cacheDir, plugin);
    this.#gate = new SharedGate(context.settings, plugin.descriptor);
    this.#timer = new DescribeTimer(plugin.descriptor.relearnMs, () => void this.#relearn());
    this.#described = this.#cache.repeatable;
    plugin.onRelearn(() => this.#timer.asked());
  }

  get sharedRevisions(): Revision[] {
    return this.#gate.revisions;
  }

  async candidate(serving: RunningPlugin | undefined, describeAgain: boolean): Promise<Candidate> {
    const { folder, plugin } = this.#parts;
    if (describeAgain) await this.#learn();
    const described = this.#problems.length === 0 ? this.#described : undefined;
    const candidate = described
      ? await this.#candidateFor(described.learned, serving, () => this.#cache.keep(described))
      : refused(folder, plugin.build, this.#problems);
    return { ...candidate, fallback: () => this.#fallback(described?.learned) };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#timer.stop();
    await Promise.all([this.#gate.close(), this.#parts.plugin.close()]);
  }

  async #relearn(): Promise<void> {
    const state = (): unknown => [this.#described?.learned.digest, this.#problems];
    const before = state();
    await this.#learn();
    if (this.#gate.outage !== undefined || !isDeepStrictEqual(state(), before)) this.#parts.onChange();
  }

  #learn(): Promise<void> {
    const { plugin, folder } = this.#parts;
    return this.#oneAtATime(async () => {
      if (this.#isClosed) return;
      try {
        this.#described = await askToDescribe(plugin, this.#described, this.#cache.learned?.memo);
        this.#problems = [];
      } catch (error) {
        this.#problems = problemsOf(error, folder);
      }
      if (this.#gate.outage !== undefined || this.#problems.some(({ outage }) => outage)) this.#timer.failed();
      else this.#timer.succeeded();
    });
  }

  async #fallback(refusedOne: Learned | undefined): Promise<Candidate | undefined> {
    // A shared history that cannot be read refuses the fallback too, at the gate.
    const shared = await this.#gate.last({ file: this.#parts.plugin.descriptor.file }).catch(() => undefined);
    const [newest] = [this.#cache.learned, shared]
      .filter((learned) => learned !== undefined)
      .filter(({ digest }) => digest !== refusedOne?.digest)
      .sort((a, b) => b.learnedAt.localeCompare(a.learnedAt));
    return newest && this.#candidateFor(newest, undefined);
  }

  async #candidateFor(
    learned: Learned,
    serving: RunningPlugin | undefined,
    onAdmitted?: () => Promise<void>,
  ): Promise<Candidate> {
    const { plugin, folder } = this.#parts;
    const isServing = serving && this.#versions.has(serving) && serving.learned?.digest === learned.digest;
    const admit: Candidate['admit'] = async (...gateArguments) => {
      const admission = await this.#gate.admit(learned, ...gateArguments);
      if (admission.problems.length === 0) await onAdmitted?.();
      if (this.#gate.outage !== undefined) this.#timer.failed();
      return admission;
    };
    try {
      return { ...ready(folder, isServing ? serving : await this.#versionFor(learned)), admit };
    } catch (error) {
      return refused(folder, plugin.build, problemsOf(error, folder));
    }
  }

  async #versionFor(learned: Learned): Promise<RunningPlugin> {
    const version = this.#parts.plugin.sibling();
    this.#versions.add(version);
    try {
      await serveActivities(version, this.#parts.exports, learned);
      return version;
    } catch (error) {
      await version.close();
      throw error;
    }
  }
}

/** When a plugin is described next: at its interval, soon after it asks, and ever later while something is down. */
class DescribeTimer {
  readonly #intervalMs: number;
  readonly #clock: Clock;
  #retries = 0;
  #isStopped = false;

  constructor(intervalMs: number | undefined, onDue: () => void) {
    this.#intervalMs = intervalMs ?? Infinity;
    this.#clock = new Clock(onDue);
  }

  asked(): void {
    this.#within(LEAST_GAP_MS);
  }

  succeeded(): void {
    this.#retries = 0;
    this.#within(this.#intervalMs);
  }

  /** Replaces whatever was planned, so that a plugin which asks as it fails does not hurry the retries. */
  failed(): void {
    this.#clock.stop();
    this.#within(Math.min(backoffMs(RETRIES, this.#retries + 1), this.#intervalMs));
    this.#retries += 1;
  }

  stop(): void {
    this.#isStopped = true;
    this.#clock.stop();
  }

  #within(delayMs: number): void {
    if (!this.#isStopped && delayMs !== Infinity) this.#clock.tickWithin(delayMs);
  }
}

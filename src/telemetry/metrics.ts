import type { FailureCode } from '../common/failure.ts';
import { remember } from '../common/memo.ts';
import type { Role } from '../schema/contract.ts';
import { type MismatchCount, MismatchCounts } from './records.ts';

/** The upper bounds of the duration buckets, in seconds. One more bucket holds what is longer. */
export const DURATION_BOUNDS = [
  0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300,
];

const BUCKETS = DURATION_BOUNDS.length + 1;

export const STEP_MS = 5000;
export const MAX_STEPS = 180;

/** The cells of a tally are the duration buckets, and then this one. */
const ERRORS = BUCKETS;

export class Histogram {
  readonly counts = Array.from({ length: BUCKETS }, () => 0);
  count = 0;
  sum = 0;

  record(seconds: number): void {
    let bucket = 0;
    while (seconds > (DURATION_BOUNDS[bucket] ?? Infinity)) bucket += 1;
    this.counts[bucket] = (this.counts[bucket] ?? 0) + 1;
    this.count += 1;
    this.sum += seconds;
  }
}

/** Durations, by how the work ended. */
export class Durations {
  readonly ok = new Histogram();
  readonly error = new Histogram();
}

/** In seconds, as if each bucket's values were spread evenly over it. Past the last bound, it is that bound. */
export function quantile(counts: readonly number[], share: number): number | undefined {
  let rank = share * counts.reduce((total, count) => total + count, 0);
  for (const [bucket, count] of counts.entries()) {
    if (count > 0 && rank <= count) {
      const lower = DURATION_BOUNDS[bucket - 1] ?? 0;
      return lower + ((DURATION_BOUNDS[bucket] ?? lower) - lower) * (rank / count);
    }
    rank -= count;
  }
  return undefined;
}

/** Attempts over some time. */
export class Tally {
  readonly cells = Array.from({ length: BUCKETS + 1 }, () => 0);

  static of({ ok, error }: Durations): Tally {
    const tally = new Tally();
    for (const { counts } of [ok, error]) counts.forEach((count, bucket) => tally.add(bucket, count));
    tally.add(ERRORS, error.count);
    return tally;
  }

  static sum(tallies: readonly Tally[]): Tally {
    const total = new Tally();
    for (const { cells } of tallies) cells.forEach((count, cell) => total.add(cell, count));
    return total;
  }

  get buckets(): number[] {
    return this.cells.slice(0, BUCKETS);
  }

  get errors(): number {
    return this.cells[ERRORS] as number;
  }

  add(cell: number, count: number): void {
    this.cells[cell] = (this.cells[cell] as number) + count;
  }
}

export interface Step {
  /** When it ended, in milliseconds since the epoch. */
  readonly at: number;
  readonly tally: Tally;
}

/** An activity's number in the triples, and its totals at the end of the last step. */
interface Totals {
  readonly id: number;
  readonly calls: number;
  readonly total: Tally;
}

/**
 * The recent past of the activities' counts, for charts.
 *
 * A call adds nothing here. At the end of each step the running totals are compared with what they were, and only the
 * cells that grew are kept, as triples in one typed array. An idle activity so costs one comparison a step and no
 * memory, and a busy one a few dozen bytes.
 */
class CallHistory {
  readonly #activities: ReadonlyMap<string, Durations>;
  readonly #totals = new Map<string, Totals>();
  readonly #steps: { readonly at: number; readonly triples: Uint32Array }[] = [];

  constructor(activities: ReadonlyMap<string, Durations>) {
    this.#activities = activities;
  }

  endStep(at: number): void {
    const triples: number[] = [];
    for (const [name, durations] of this.#activities) {
      const calls = durations.ok.count + durations.error.count;
      const before = this.#totals.get(name);
      if (calls === before?.calls) continue;
      const totals = { id: before?.id ?? this.#totals.size, calls, total: Tally.of(durations) };
      growth(before?.total, totals.total).cells.forEach(
        (count, cell) => count > 0 && triples.push(totals.id, cell, count),
      );
      this.#totals.set(name, totals);
    }
    this.#steps.push({ at, triples: Uint32Array.from(triples) });
    if (this.#steps.length > MAX_STEPS) this.#steps.shift();
  }

  /** Of one activity, or of them all. Oldest first. */
  steps(activity?: string): Step[] {
    const wanted = activity === undefined ? undefined : (this.#totals.get(activity)?.id ?? -1);
    return this.#steps.map(({ at, triples }) => {
      const tally = new Tally();
      addUp(triples, (id) => (wanted === undefined || id === wanted ? tally : undefined));
      return { at, tally };
    });
  }

  /** Each activity's attempts in the steps that are kept and in the one under way. */
  recent(): Map<string, Tally> {
    const byName = new Map<string, Tally>();
    const byId: Tally[] = [];
    for (const [name, durations] of this.#activities) {
      const totals = this.#totals.get(name);
      const tally = growth(totals?.total, Tally.of(durations));
      byName.set(name, tally);
      if (totals) byId[totals.id] = tally;
    }
    for (const { triples } of this.#steps) addUp(triples, (id) => byId[id]);
    return byName;
  }
}

function growth(before: Tally | undefined, after: Tally): Tally {
  const tally = new Tally();
  after.cells.forEach((count, cell) => tally.add(cell, count - (before?.cells[cell] ?? 0)));
  return tally;
}

function addUp(triples: Uint32Array, tallyOf: (id: number) => Tally | undefined): void {
  for (let at = 0; at < triples.length; at += 3) {
    tallyOf(triples[at] as number)?.add(triples[at + 1] as number, triples[at + 2] as number);
  }
}

/** How many of a plugin's log lines are kept. */
export const MAX_LINES = 200;

/** A plugin chooses how long its lines are, so their length is bounded as well as their number. */
export const MAX_CHARACTERS = 256 * 1024;

export class ActivityMetrics extends Durations {
  readonly failures = new Map<FailureCode, number>();
  readonly dropped: Record<Role, number> = { input: 0, output: 0 };
  readonly mismatches = { input: new MismatchCounts('input'), output: new MismatchCounts('output') };

  recordFailure(code: FailureCode): void {
    this.failures.set(code, (this.failures.get(code) ?? 0) + 1);
  }

  /** Gives those that have not been seen before. */
  recordMismatches(role: Role, found: readonly MismatchCount[], isDropping: boolean): MismatchCount[] {
    const fresh: MismatchCount[] = [];
    for (const { kind, path, count, types, tags } of found) {
      const total = this.mismatches[role].at(kind, path);
      if (total.count === 0) fresh.push(total);
      total.count += count;
      for (const type of types) total.types.add(type);
      for (const tag of tags) total.tags.add(tag);
      if (isDropping && kind === 'unknown') this.dropped[role] += count;
    }
    return fresh;
  }
}

export class PluginMetrics {
  restarts = 0;
  refusals = 0;
  lastCrash: { readonly message: string; readonly at: string } | undefined;
  /** How long attempts waited: in Temporal for a host, and in this host for a thread. */
  readonly waits = { temporal: new Histogram(), host: new Histogram() };
  readonly lines = new RecentLines();
}

export type RunOutcome = 'ok' | 'error' | 'cancelled' | 'terminated' | 'timed-out';

export type EndCounts = Record<RunOutcome, number>;

/** What a trigger's `maxRunning` or `debounce` has ended is counted as such, and not as cancelled. */
export type DropOutcome = 'skipped' | 'replaced';

/** How a trigger's runs ended, and how many recorded ones this host started. */
export type RunCounts = EndCounts & { recorded: number } & Partial<Record<DropOutcome, number>>;

const NO_ENDS: Readonly<EndCounts> = { ok: 0, error: 0, cancelled: 0, terminated: 0, 'timed-out': 0 };

/** How often each budget has made the host refuse, close or drop something. */
export class Exceeded {
  readonly counts = { connections: 0, stalls: 0, bytes: 0, runs: 0, threads: 0, uploads: 0, log: 0 };

  add(budget: keyof Exceeded['counts']): void {
    this.counts[budget] += 1;
  }
}

/** The host's counts, as plain numbers that cost a call almost nothing. They outlive reloads. */
export class Metrics {
  readonly startedAt = Date.now();
  readonly activities = new Map<string, ActivityMetrics>();
  readonly plugins = new Map<string, PluginMetrics>();
  readonly hooks = new Map<string, Durations>();
  /** By flow, then by trigger. */
  readonly flows = new Map<string, Map<string, RunCounts>>();
  readonly workflows = new Map<string, EndCounts>();
  readonly exceeded = new Exceeded();
  readonly history = new CallHistory(this.activities);

  ofActivity(name: string): ActivityMetrics {
    let metrics = this.activities.get(name);
    if (!metrics) this.activities.set(name, (metrics = new ActivityMetrics()));
    return metrics;
  }

  ofHook(name: string): Durations {
    return remember(this.hooks, name, () => new Durations());
  }

  ofTrigger(flow: string, trigger: string): RunCounts {
    const triggers = remember(this.flows, flow, () => new Map<string, RunCounts>());
    return remember(triggers, trigger, () => ({ ...NO_ENDS, recorded: 0 }));
  }

  ofWorkflow(name: string): EndCounts {
    return remember(this.workflows, name, () => ({ ...NO_ENDS }));
  }

  ofPlugin(name: string): PluginMetrics {
    return remember(this.plugins, name, () => new PluginMetrics());
  }
}

export interface KeptLine {
  readonly serial: number;
  /** As it was written to the log. */
  readonly json: string;
}

/** The last lines of one plugin's log. A line that alone exceeds `MAX_CHARACTERS` is left out. */
export class RecentLines {
  readonly #lines: KeptLine[] = [];
  #characters = 0;
  #serial = 0;

  add(json: string): void {
    this.#serial += 1;
    if (json.length > MAX_CHARACTERS) return;
    this.#lines.push({ serial: this.#serial, json });
    this.#characters += json.length;
    while (this.#lines.length > MAX_LINES || this.#characters > MAX_CHARACTERS) {
      this.#characters -= (this.#lines.shift() as KeptLine).json.length;
    }
  }

  after(serial: number): KeptLine[] {
    return this.#lines.filter((line) => line.serial > serial);
  }
}

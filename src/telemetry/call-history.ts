// The recent past of the activities' counts, for charts.
//
// A call adds nothing here. At the end of each step the running totals are compared with what they were, and only the
// cells that grew are kept, as triples in one typed array. An idle activity so costs one comparison a step and no
// memory, and a busy one a few dozen bytes.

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
interface Mark {
  readonly id: number;
  readonly calls: number;
  readonly total: Tally;
}

export class CallHistory {
  readonly #activities: ReadonlyMap<string, Durations>;
  readonly #marks = new Map<string, Mark>();
  readonly #steps: { readonly at: number; readonly triples: Uint32Array }[] = [];

  constructor(activities: ReadonlyMap<string, Durations>) {
    this.#activities = activities;
  }

  endStep(at: number): void {
    const triples: number[] = [];
    for (const [name, durations] of this.#activities) {
      const calls = durations.ok.count + durations.error.count;
      const before = this.#marks.get(name);
      if (calls === before?.calls) continue;
      const mark = { id: before?.id ?? this.#marks.size, calls, total: Tally.of(durations) };
      growth(before?.total, mark.total).cells.forEach((count, cell) => count > 0 && triples.push(mark.id, cell, count));
      this.#marks.set(name, mark);
    }
    this.#steps.push({ at, triples: Uint32Array.from(triples) });
    if (this.#steps.length > MAX_STEPS) this.#steps.shift();
  }

  /** Of one activity, or of them all. Oldest first. */
  steps(activity?: string): Step[] {
    const wanted = activity === undefined ? undefined : (this.#marks.get(activity)?.id ?? -1);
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
      const mark = this.#marks.get(name);
      const tally = growth(mark?.total, Tally.of(durations));
      byName.set(name, tally);
      if (mark) byId[mark.id] = tally;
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

export interface Settings {
  /** Of the schemas and payloads that are drawn. */
  seed: number;
  rounds: number;
  seconds: number;
  warmUpSeconds: number;
  /** For Riser's Node process alone. */
  nodeFlags: string[];
  /** A real Temporal to use, in place of starting one. The hosts of direct calls then connect to it too. */
  temporal?: string;
}

/** `at least` and `at most` bound the ratio to the baseline; `at most over` the difference from it, `under` the figure. */
export interface Goal {
  kind: 'at least' | 'at most' | 'at most over' | 'under';
  must?: number;
  aim?: number;
}

export interface Sample {
  value: number;
  p99Ms?: number;
}

/** One line of the table. The two lists have a sample for each round. A count has no baseline. */
export interface Comparison {
  work: string;
  unit: string;
  against: string;
  riser: Sample[];
  baseline: Sample[];
  goal: Goal;
  /** The lines of a group do the same work on different shapes, and the range of their ratios is printed. */
  group?: string;
}

export interface Row {
  id: string;
  measure(settings: Settings): Promise<Comparison[]>;
}

/**
 * Measures every subject once a round, and returns each one's results. A machine's speed drifts, so only figures of
 * one round are compared, and the subjects take turns at going first.
 */
export async function interleave<Subject, Result>(
  subjects: Subject[],
  rounds: number,
  measure: (subject: Subject) => Promise<Result>,
): Promise<Result[][]> {
  const entries = subjects.map((subject) => ({ subject, results: [] as Result[] }));
  for (let round = 0; round < rounds; round++) {
    const first = round % entries.length;
    for (const { subject, results } of [...entries.slice(first), ...entries.slice(0, first)]) {
      results.push(await measure(subject));
    }
  }
  return entries.map(({ results }) => results);
}

/** Interleaves timed loads, after a round that lets each subject compile its code and start its threads. */
export async function warmThenInterleave<Subject, Result>(
  subjects: Subject[],
  settings: Settings,
  load: (subject: Subject, seconds: number) => Promise<Result>,
): Promise<Result[][]> {
  if (settings.warmUpSeconds > 0) await interleave(subjects, 1, (subject) => load(subject, settings.warmUpSeconds));
  return interleave(subjects, settings.rounds, (subject) => load(subject, settings.seconds));
}

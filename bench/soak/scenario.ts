import type { RealTemporal } from '../support/temporal.ts';
import type { Random } from '../support/random.ts';

export interface Run {
  /** Smaller counts, for CI. */
  short: boolean;
  random: Random;
  temporal: RealTemporal;
}

/** One line of the report. */
export interface Finding {
  what: string;
  figure: string;
  required: string;
  holds: boolean;
  /** A bound on time or memory. It depends on the machine, so the short run shows it and does not fail on it. */
  measured?: boolean;
}

export interface Scenario {
  id: string;
  run(run: Run): Promise<Finding[]>;
}

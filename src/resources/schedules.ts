import { MASK } from '../common/masking.ts';
import type { RunReference } from './runs.ts';

/** What a schedule starts, and when. It has one of `workflow` and `activity`, and one of `cron`, `every` and `at`. */
export interface ScheduleDefinition {
  workflow?: string;
  activity?: string;
  input?: unknown;
  cron?: string[];
  /** The IANA zone of `cron`. Default: UTC. */
  timezone?: string;
  /** A duration, such as `1h`. */
  every?: string;
  /** One moment, in ISO 8601. */
  at?: string;
}

export interface NewSchedule extends ScheduleDefinition {
  paused?: boolean;
}

export interface ScheduleListing extends ScheduleDefinition {
  name: string;
  /** The flow whose trigger it is. It changes only with that flow. */
  flow?: string;
  /** A wiring file of the platform defines it, so it cannot be edited or deleted here. */
  wired?: boolean;
  /** What an update must carry. It is also the `ETag`. */
  revision: string;
  paused: boolean;
  note?: string;
  /** The next five times. Nothing starts at them while it is paused. */
  next: string[];
  recent: (RunReference & { scheduledAt: string; startedAt: string })[];
  running: RunReference[];
  /** Runs started, times skipped because a run was still open, and times missed while Temporal was down. */
  counts: { started: number; skipped: number; missed: number };
  createdAt: string;
  updatedAt?: string;
}

export interface SchedulePage {
  schedules: ScheduleListing[];
  next?: string;
}

// In an update of a schedule, a mask stands for a stored secret: `***` for the one in the same place, and
// `***:/cards/1/number` for the one at that JSON Pointer, which an item needs when its place in a list has changed.

export function maskFrom(pointer: string): string {
  return `${MASK}:${pointer}`;
}

/** The pointer that a mask names, if it names one. */
export function sourceOf(value: unknown): string | undefined {
  return typeof value === 'string' && value.startsWith(maskFrom('/')) ? value.slice(maskFrom('').length) : undefined;
}

export function isMask(value: unknown): value is string {
  return value === MASK || sourceOf(value) !== undefined;
}

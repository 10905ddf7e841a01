// The audit is files of JSON lines: for each command an intent, and later, in the same file, a result with its id.
// A store cannot append, so a process writes short segments, and replaces one whole for each line that it gains.
import type { AuditOutcome } from '../resources/audit.ts';

export const AUDIT = 'audit';
export const AUDIT_FORMAT = 1;

/** A segment's intents are from the time in its name, or up to this much later, so a reader can pass it over unread. */
export const SEGMENT_SPAN_MS = 86_400_000;

export interface Line {
  readonly format: number;
  readonly id: string;
  /** An ISO 8601 time in UTC. */
  readonly at: string;
}

export interface Intent extends Line {
  readonly service: string;
  readonly host: string;
  readonly action: string;
  readonly target: string;
  readonly note?: string;
}

export interface Result extends Line {
  readonly outcome: AuditOutcome;
  /** The failure's code. Its message could quote a payload. */
  readonly code?: string;
}

export interface SegmentName {
  /** The host, and a random part, since a process's id repeats in containers. */
  readonly writer: string;
  readonly startedAt: number;
}

export function segmentKeyOf(host: string, random: string, startedAt: number): string {
  // The end of a host's id has its machine and its process, and the start any name of a queue.
  return `${AUDIT}/${host.replace(/[^\w.-]/g, '_').slice(-200)}~${random}~${startedAt}.jsonl`;
}

/** Undefined for a file of release 0.1.0, which has all that its process wrote. */
export function segmentNamed(key: string): SegmentName | undefined {
  const [, writer, time] = /^(.+~\w+)~(\d+)\.jsonl$/.exec(key) ?? [];
  return writer === undefined ? undefined : { writer, startedAt: Number(time) };
}

/** Undefined for a line that a crash cut short, and for one in a later format. */
export function lineOf(text: string): Intent | Result | undefined {
  try {
    const line = JSON.parse(text) as Intent | Result;
    return line.format === AUDIT_FORMAT ? line : undefined;
  } catch {
    return undefined;
  }
}

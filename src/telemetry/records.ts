// What a plugin's thread reports to the host's telemetry, as plain data.
import type { Link, SpanContext } from '@opentelemetry/api';
import type { ReadableSpan } from '@opentelemetry/sdk-trace-base';
import { remember } from '../common/memo.ts';

export type LogLevel = 'debug' | 'info' | 'warn' | 'error';

export interface LogRecord {
  readonly level: LogLevel;
  readonly message: string;
  readonly fields: Readonly<Record<string, unknown>>;
}

/** Stands for the mismatches whose paths a report has no room for. */
export const OTHER_PATHS = '*';

/** How often payloads differed from their contract in one way at one schema path, and the types seen there. */
export interface MismatchCount {
  readonly kind: 'unknown' | 'converted' | 'invalid';
  readonly path: string;
  count: number;
  readonly types: Set<string>;
  /** The branches of a tagged union in which an unknown field was seen. */
  readonly tags: Set<string>;
}

/** Callers choose these paths, so only so many, and so long, are kept for an activity. */
const MAX_PATHS = { input: 64, output: 256 };
const MAX_PATH_LENGTH = 256;

/** The mismatches of an activity's inputs, or of its outputs. */
export class MismatchCounts {
  readonly #counts = {
    unknown: new Map<string, MismatchCount>(),
    converted: new Map<string, MismatchCount>(),
    invalid: new Map<string, MismatchCount>(),
  };
  readonly #room: number;

  constructor(role: keyof typeof MAX_PATHS) {
    this.#room = MAX_PATHS[role];
  }

  get all(): MismatchCount[] {
    return Object.values(this.#counts).flatMap((counts) => [...counts.values()]);
  }

  /** The count to add to: that of the path, or of `OTHER_PATHS`. */
  at(kind: MismatchCount['kind'], given: string): MismatchCount {
    const counts = this.#counts[kind];
    const known = counts.get(given);
    if (known) return known;
    const room = this.#room + Number(counts.has(OTHER_PATHS));
    const path = counts.size < room && given.length <= MAX_PATH_LENGTH ? given : OTHER_PATHS;
    return remember(counts, path, () => ({ kind, path, count: 0, types: new Set(), tags: new Set() }));
  }
}

export type PlainSpanContext = Omit<SpanContext, 'traceState'> & { readonly traceState?: string };

/** A span that has ended, as plain data that can leave its thread. */
export interface SpanRecord extends Omit<
  ReadableSpan,
  'spanContext' | 'parentSpanContext' | 'links' | 'resource' | 'ended'
> {
  readonly context: PlainSpanContext;
  readonly parent: PlainSpanContext | undefined;
  readonly links: readonly (Omit<Link, 'context'> & { readonly context: PlainSpanContext })[];
}

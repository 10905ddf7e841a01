// What a plugin's thread reports to the host's telemetry, as plain data.
import type { Link, SpanContext } from '@opentelemetry/api';
import type { ReadableSpan } from '@opentelemetry/sdk-trace-base';

export type LogLevel = 'debug' | 'info' | 'warn' | 'error';

export interface LogRecord {
  readonly level: LogLevel;
  readonly message: string;
  readonly fields: Readonly<Record<string, unknown>>;
}

/** How often each unknown field was dropped, by its path. */
export type Counts = ReadonlyMap<string, number>;

/** Stands for the dropped fields whose paths a report has no room for. */
export const OTHER_PATHS = '*';

/** A place where a payload of an adopted worker differs from its contract. `*` stands for any index. */
export interface Mismatch {
  readonly kind: 'invalid' | 'unknown';
  readonly path: string;
  /** Default: 1. */
  readonly count?: number;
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

import type { Link, SpanContext } from '@opentelemetry/api';
import type { ReadableSpan } from '@opentelemetry/sdk-trace-base';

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

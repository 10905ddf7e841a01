/** W3C trace context. Every value is fit to be sent as an HTTP header. */
export type TraceContext = Readonly<{ traceparent: string; tracestate?: string; baggage?: string }>;

/** Where the OpenTelemetry interceptors of Temporal's SDKs put the context. */
export const TRACE_HEADER = '_tracer-data';

const TRACEPARENT = /^(?!ff)[\da-f]{2}-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2}(?:-[!-~]{1,200})?$/;
const HEADER_TEXT = /^[ -~]{1,8192}$/;

/** The context in a map of headers. Without a valid `traceparent` there is none. */
export function traceOf(carrier: Readonly<Record<string, unknown>>): TraceContext | undefined {
  const { traceparent, tracestate, baggage } = carrier;
  if (typeof traceparent !== 'string' || !TRACEPARENT.test(traceparent)) return undefined;
  return {
    traceparent,
    ...(isHeaderText(tracestate) && { tracestate }),
    ...(isHeaderText(baggage) && { baggage }),
  };
}

export function traceIdOf({ traceparent }: TraceContext): string {
  return traceparent.slice(3, 35);
}

/** The fields that link a log line to its span, under OpenTelemetry's names. */
export function traceFields(trace: TraceContext | undefined): { trace_id: string; span_id: string } | undefined {
  return trace && { trace_id: traceIdOf(trace), span_id: trace.traceparent.slice(36, 52) };
}

function isHeaderText(value: unknown): value is string {
  return typeof value === 'string' && HEADER_TEXT.test(value);
}

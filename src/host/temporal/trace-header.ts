import type { Context } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import type { ActivityInterceptors } from '@temporalio/worker';
import { plainText } from '../../envelope/payloads.ts';
import { type TraceContext, traceIdOf, traceOf } from '../../envelope/trace.ts';

/** Where the OpenTelemetry interceptors of Temporal's SDKs put the context. */
const TRACE_HEADER = '_tracer-data';

const headerOfTask = new WeakMap<Context, Payload>();

/** Only an interceptor sees the headers of a task. */
export function keepTraceHeader(task: Context): ActivityInterceptors {
  return {
    inbound: {
      execute(input, next) {
        const header = input.headers[TRACE_HEADER];
        if (header) headerOfTask.set(task, header);
        return next(input);
      },
    },
  };
}

/** Within one trace the header names the nearer span. An envelope from another trace is the caller's own choice. */
export function traceOfTask(task: Context, inEnvelope: TraceContext | undefined): TraceContext | undefined {
  const header = headerOfTask.get(task);
  const inHeader = header && readHeader(header);
  if (!inHeader || !inEnvelope) return inHeader ?? inEnvelope;
  return traceIdOf(inHeader) === traceIdOf(inEnvelope) ? inHeader : inEnvelope;
}

function readHeader(header: Payload): TraceContext | undefined {
  try {
    return traceOf(JSON.parse(plainText(header) ?? '{}') as Record<string, unknown>);
  } catch {
    // A damaged trace is no reason to fail a call.
    return undefined;
  }
}

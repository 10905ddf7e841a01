import type { Context } from '@temporalio/activity';
import type { ClientInterceptors, Headers } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import type { ActivityInterceptors } from '@temporalio/worker';
import { plainPayload, plainText } from '../envelope/payloads.ts';
import { TRACE_HEADER, type TraceContext, traceIdOf, traceOf } from '../envelope/trace.ts';

const headersOfTask = new WeakMap<Context, Headers>();
const traceOfArgument = new WeakMap<Payload, TraceContext>();

/** Marks an argument, so that the activity or workflow that is started with it gets this context in its header. */
export function withTrace(argument: Payload, trace: TraceContext | undefined): Payload {
  if (trace) traceOfArgument.set(argument, trace);
  return argument;
}

/** Only an interceptor can set the headers of a start. */
export const SEND_TRACE_HEADER: ClientInterceptors = {
  activity: [{ start: (input, next) => next(withHeader(input)) }],
  workflow: [{ startWithDetails: (input, next) => next(withHeader(input)) }],
};

/** Only an interceptor sees the headers of a task. */
export function keepHeaders(task: Context): ActivityInterceptors {
  return {
    inbound: {
      execute(input, next) {
        headersOfTask.set(task, input.headers);
        return next(input);
      },
    },
  };
}

export function headersOf(task: Context): Headers {
  return headersOfTask.get(task) ?? {};
}

export function traceInHeader(headers: Headers): TraceContext | undefined {
  const header = headers[TRACE_HEADER];
  return header && readHeader(header);
}

/** Within one trace the header names the nearer span. An envelope from another trace is the caller's own choice. */
export function nearerTrace(
  inHeader: TraceContext | undefined,
  inEnvelope: TraceContext | undefined,
): TraceContext | undefined {
  if (!inHeader || !inEnvelope) return inHeader ?? inEnvelope;
  return traceIdOf(inHeader) === traceIdOf(inEnvelope) ? inHeader : inEnvelope;
}

function withHeader<Input extends { options: { args?: readonly unknown[] }; headers: Headers }>(input: Input): Input {
  const trace = traceOfArgument.get(input.options.args?.at(-1) as Payload);
  if (!trace) return input;
  return { ...input, headers: { ...input.headers, [TRACE_HEADER]: plainPayload(JSON.stringify(trace)) } };
}

function readHeader(header: Payload): TraceContext | undefined {
  try {
    return traceOf(JSON.parse(plainText(header) ?? '{}') as Record<string, unknown>);
  } catch {
    // A damaged trace is no reason to fail a call.
    return undefined;
  }
}

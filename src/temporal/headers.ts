import type { Context } from '@temporalio/activity';
import type { ActivityClientInterceptor, Headers, WorkflowClientInterceptor } from '@temporalio/client';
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

const HEADERS = Symbol('headers');

/** Marks the options of a standalone activity, so that it is started with these headers. */
export function withHeaders<Options extends object>(options: Options, headers: Headers): Options {
  return { ...options, [HEADERS]: headers };
}

export interface Interceptors {
  readonly activity: ActivityClientInterceptor[];
  readonly workflow: WorkflowClientInterceptor[];
}

/** Only an interceptor can set the headers of a start. */
export const SEND_HEADERS: Interceptors = {
  activity: [{ start: (input, next) => next(withHeader(input)) }],
  workflow: [{ startWithDetails: (input, next) => next(withHeader(input)) }],
};

/** A header that `textInHeader` reads. */
export function headerWith(texts: Readonly<Record<string, string>>): Payload {
  return { metadata: Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, Buffer.from(text)])) };
}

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
  const headers = { ...input.headers, ...(Reflect.get(input.options, HEADERS) as Headers | undefined) };
  if (trace) headers[TRACE_HEADER] = plainPayload(JSON.stringify(trace));
  return { ...input, headers };
}

function readHeader(header: Payload): TraceContext | undefined {
  try {
    return traceOf(JSON.parse(plainText(header) ?? '{}') as Record<string, unknown>);
  } catch {
    // A damaged trace is no reason to fail a call.
    return undefined;
  }
}

import type { Payload } from '@temporalio/common';
import type { Headers, WorkflowInterceptors } from '@temporalio/workflow';
import { TRACE_HEADER, traceOf } from '../../envelope/trace.ts';
import { payloadConverter } from './converter.ts';

const decoder = new TextDecoder();

/** Hands the trace context that a run was started with to all that it starts. Headers take no part in a replay's checks. */
export function passedTrace(): WorkflowInterceptors {
  let header: Payload | undefined;
  const pass = <Input extends { headers: Headers }, Result>(input: Input, next: (input: Input) => Result): Result =>
    next(header ? { ...input, headers: { [TRACE_HEADER]: header, ...input.headers } } : input);

  return {
    internals: [
      {
        activate(input, next) {
          const start = input.activation.jobs?.[0]?.initializeWorkflow;
          if (start) header = start.headers?.[TRACE_HEADER] ?? headerFromEnvelope(start.arguments?.[0]);
          next(input);
        },
      },
    ],
    outbound: [
      { scheduleActivity: pass, scheduleLocalActivity: pass, startChildWorkflowExecution: pass, continueAsNew: pass },
    ],
  };
}

function headerFromEnvelope(argument: Payload | undefined): Payload | undefined {
  if (decoder.decode(argument?.metadata?.encoding) !== 'json/protobuf') return undefined;
  try {
    const envelope = JSON.parse(decoder.decode(argument?.data ?? undefined)) as { trace?: Record<string, unknown> };
    const trace = traceOf(envelope.trace ?? {});
    return trace && payloadConverter.toPayload(trace);
  } catch {
    // Whoever reads the input says what is wrong with it.
    return undefined;
  }
}

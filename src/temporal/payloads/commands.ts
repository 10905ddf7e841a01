// What `Outbox` needs to know of each kind of command that a run gives to Temporal's core.
import type { Payload, ProtoFailure } from '@temporalio/common';
import type { coresdk } from '@temporalio/proto';

export type Command = coresdk.workflow_commands.IWorkflowCommand;
export type Job = coresdk.workflow_activation.IWorkflowActivationJob;

export const TOO_LARGE = 'riser.TooLarge';

const NON_RETRYABLE_FAILURE = 2;

/** Who reads a command's payloads. */
export type Reader =
  | { readonly kind: 'activity'; readonly command: coresdk.workflow_commands.IScheduleActivity }
  /** A signal does not say the queue. */
  | { readonly kind: 'workflow'; readonly id: string; readonly queue?: string; readonly type?: string }
  /** Whoever has started the run, or sent the update or the query with this id. */
  | { readonly kind: 'caller'; readonly request?: string }
  | { readonly kind: 'other' };

/** A command with payloads for somebody. */
export interface Sending {
  /** Tells it from the run's other commands. Histories hold it. */
  readonly key: string;
  /** Such as `the input of Charge`. */
  readonly what: string;
  readonly reader: Reader;
  readonly payloads: readonly Payload[];
  setPayloads(payloads: Payload[]): void;
  /** Set if the answer comes from a worker that reads the command's headers. */
  readonly marked?: { headers?: Record<string, Payload> | null; taskQueue?: string | null };
  /** What takes its place if it cannot be sent: a job that fails the call in the run's code, or another command. */
  refuse(failure: ProtoFailure): { readonly job: Job } | { readonly command: Command };
}

interface Run {
  readonly workflowId: string;
  readonly workflowType: string;
  readonly taskQueue: string;
  readonly namespace: string;
}

export function sendingOf(command: Command, run: Run): Sending | undefined {
  const { scheduleActivity: activity, startChildWorkflowExecution: child, scheduleNexusOperation: nexus } = command;
  const { signalExternalWorkflowExecution: signal, continueAsNewWorkflowExecution: next } = command;
  const { completeWorkflowExecution: end, updateResponse: update, respondToQuery: query } = command;
  const workflowIn = (
    namespace: string | null | undefined,
    reader: Omit<Reader & { kind: 'workflow' }, 'kind'>,
  ): Reader => ((namespace || run.namespace) === run.namespace ? { kind: 'workflow', ...reader } : { kind: 'other' });
  const failRun = (failure: ProtoFailure): { command: Command } => ({
    command: { failWorkflowExecution: { failure } },
  });

  if (activity) {
    const { seq, activityId, activityType: name } = activity;
    const activityFailureInfo = { activityId, activityType: { name }, retryState: NON_RETRYABLE_FAILURE };
    return {
      key: `activity:${seq}`,
      what: `the input of ${name}`,
      reader: { kind: 'activity', command: activity },
      marked: activity,
      ...listAt(activity, 'arguments'),
      refuse(cause) {
        const failure = { message: 'Activity task failed', activityFailureInfo, cause };
        return { job: { resolveActivity: { seq, result: { failed: { failure } } } } };
      },
    };
  }
  if (child) {
    const { seq, workflowId, workflowType: name, namespace } = child;
    const info = { namespace: namespace || run.namespace, workflowType: { name }, retryState: NON_RETRYABLE_FAILURE };
    const childWorkflowExecutionFailureInfo = { ...info, workflowExecution: { workflowId, runId: '' } };
    return {
      key: `child:${seq}`,
      what: `the input of ${name}`,
      reader: workflowIn(namespace, { id: workflowId!, queue: child.taskQueue || run.taskQueue, type: name! }),
      marked: (namespace || run.namespace) === run.namespace ? child : undefined,
      ...listAt(child, 'input'),
      refuse(cause) {
        const failure = { message: 'Child Workflow execution failed', childWorkflowExecutionFailureInfo, cause };
        // Only this variant carries a failure of one's choice.
        return { job: { resolveChildWorkflowExecutionStart: { seq, cancelled: { failure } } } };
      },
    };
  }
  if (signal) {
    const { seq, workflowExecution: target, childWorkflowId } = signal;
    return {
      key: `signal:${seq}`,
      what: `the signal ${signal.signalName}`,
      reader: workflowIn(target?.namespace, { id: target?.workflowId ?? childWorkflowId! }),
      ...listAt(signal, 'args'),
      refuse: (failure) => ({ job: { resolveSignalExternalWorkflow: { seq, failure } } }),
    };
  }
  if (nexus) {
    return {
      key: `nexus:${nexus.seq}`,
      what: `the input of ${nexus.operation}`,
      reader: { kind: 'other' },
      ...oneAt(nexus, 'input'),
      refuse: (failed) => ({ job: { resolveNexusOperationStart: { seq: nexus.seq, failed } } }),
    };
  }
  if (next) {
    const type = next.workflowType || run.workflowType;
    const reader = workflowIn(undefined, { id: run.workflowId, queue: next.taskQueue || run.taskQueue, type });
    return { key: 'end', what: 'the input of the next run', reader, ...listAt(next, 'arguments'), refuse: failRun };
  }
  if (end)
    return { key: 'end', what: 'the output', reader: { kind: 'caller' }, ...oneAt(end, 'result'), refuse: failRun };
  if (update?.completed) {
    const { protocolInstanceId } = update;
    return {
      key: `update:${protocolInstanceId}`,
      what: 'the result of the update',
      reader: { kind: 'caller', request: protocolInstanceId! },
      ...oneAt(update, 'completed'),
      refuse: (rejected) => ({ command: { updateResponse: { protocolInstanceId, rejected } } }),
    };
  }
  if (!query?.succeeded) return undefined;
  return {
    key: `query:${query.queryId}`,
    what: 'the answer to the query',
    reader: { kind: 'caller', request: query.queryId! },
    ...oneAt(query.succeeded, 'response'),
    refuse: (failed) => ({ command: { respondToQuery: { queryId: query.queryId, failed } } }),
  };
}

/** The key of the call that a command cancels. */
export function cancelledBy(command: Command): string | undefined {
  const { requestCancelActivity, cancelChildWorkflowExecution, cancelSignalWorkflow } = command;
  if (requestCancelActivity) return `activity:${requestCancelActivity.seq}`;
  if (cancelChildWorkflowExecution) return `child:${cancelChildWorkflowExecution.childWorkflowSeq}`;
  if (cancelSignalWorkflow) return `signal:${cancelSignalWorkflow.seq}`;
  return command.requestCancelNexusOperation ? `nexus:${command.requestCancelNexusOperation.seq}` : undefined;
}

export function endsRun(command: Command): boolean {
  const { completeWorkflowExecution, failWorkflowExecution, cancelWorkflowExecution } = command;
  return Boolean(
    completeWorkflowExecution ??
    failWorkflowExecution ??
    cancelWorkflowExecution ??
    command.continueAsNewWorkflowExecution,
  );
}

export function failureIn({
  failWorkflowExecution,
  updateResponse,
  respondToQuery,
}: Command): ProtoFailure | undefined {
  return failWorkflowExecution?.failure ?? updateResponse?.rejected ?? respondToQuery?.failed ?? undefined;
}

/** It has no details, since the run may have a codec or a converter of its own. */
export function tooLargeFailure(message: string): ProtoFailure {
  return { message, applicationFailureInfo: { type: TOO_LARGE, nonRetryable: true } };
}

type Access = Pick<Sending, 'payloads' | 'setPayloads'>;

function listAt<Key extends string>(holder: { [Name in Key]?: Payload[] | null }, key: Key): Access {
  return { payloads: holder[key] ?? [], setPayloads: (payloads) => void (holder[key] = payloads) };
}

function oneAt<Key extends string>(holder: { [Name in Key]?: Payload | null }, key: Key): Access {
  return { payloads: holder[key] ? [holder[key]] : [], setPayloads: ([payload]) => void (holder[key] = payload) };
}

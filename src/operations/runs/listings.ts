// Temporal's runs, attempts, failures and histories, as Riser's API shows them.
import type { WorkflowExecutionInfo } from '@temporalio/client';
import type { ProtoFailure } from '@temporalio/common';
import { optionalTsToMs } from '@temporalio/common/time';
import { formatDuration } from '../../common/quantities.ts';
import { isReference } from '../../envelope/references.ts';
import { FLOW_WORKFLOWS } from '../../flows/runs/recorded/protocol.ts';
import { termsIn, WAITING_TYPE } from '../../host/limits/terms.ts';
import { bytesOf, type ShownPayloads } from '../../host/shown-payloads.ts';
import type { FailureListing, RunEvent, RunHistory, RunListing, RunStatus, RunStep } from '../../resources/runs.ts';
import { type Attributes, type HistoryEvent, readEvent, referenceOf, timeOf } from '../../temporal/history.ts';
import { STATUS_NAMES } from '../../temporal/open-runs.ts';
import { labelInId } from './flow-payloads.ts';

type RawRun = WorkflowExecutionInfo['raw'];

const STATUSES = Object.keys(STATUS_NAMES) as RunStatus[];
const TIMEOUTS = ['', 'StartToClose', 'ScheduleToStart', 'ScheduleToClose', 'Heartbeat'];

const MAX_SHOWN_BYTES = 64 * 1024;

const BEGINNINGS: Readonly<Record<string, RunStep['kind']>> = {
  ActivityTaskScheduled: 'activity',
  StartChildWorkflowExecutionInitiated: 'child',
  TimerStarted: 'timer',
  WorkflowExecutionSignaled: 'signal',
  WorkflowExecutionUpdateAccepted: 'update',
  NexusOperationScheduled: 'nexus',
};

const ENDINGS: readonly (readonly [RegExp, RunStep['status']])[] = [
  [/(?:Completed|Fired|Signaled)$/, 'completed'],
  [/Failed$/, 'failed'],
  [/TimedOut$/, 'timed-out'],
  [/Canceled$/, 'cancelled'],
  [/Terminated$/, 'terminated'],
];

interface HistoryPage {
  /** The activity or workflow whose contract the run's own input and result follow. */
  readonly subject: string;
  readonly after: number;
  readonly limit: number;
}

export async function runListing(run: RawRun, payloads: ShownPayloads): Promise<RunListing> {
  const memo = Object.entries(run.memo?.fields ?? {}).map(async ([key, value]) => [key, await payloads.valueOf(value)]);
  return {
    ...referenceOf(run.execution),
    workflow: run.type?.name ?? '',
    queue: run.taskQueue ?? '',
    status: statusOf(run),
    startedAt: timeOf(run.startTime) ?? '',
    endedAt: timeOf(run.closeTime),
    parent: run.parentExecution ? referenceOf(run.parentExecution) : undefined,
    memo: Object.fromEntries(await Promise.all(memo)) as Record<string, unknown>,
  };
}

export function statusOf(run: RawRun | null | undefined): RunStatus {
  return STATUSES[(run?.status ?? 1) - 1] ?? 'running';
}

/** The wrappers that say only "an activity failed" or "a child failed" are left out. */
export function failureListing(failure: ProtoFailure | null | undefined): FailureListing | undefined {
  if (!failure) return undefined;
  const hadOnlyWaited = failure.timeoutFailureInfo && failure.cause?.applicationFailureInfo?.type === WAITING_TYPE;
  const cause = hadOnlyWaited ? undefined : failureListing(failure.cause);
  if (cause && (failure.activityFailureInfo ?? failure.childWorkflowExecutionFailureInfo)) return cause;
  // A run ends for good with a copy of its cause that is marked as final.
  const isCopy =
    failure.message === cause?.message && (failure.applicationFailureInfo?.type || undefined) === cause?.type;
  if (cause && isCopy) return cause;
  const timeout = failure.timeoutFailureInfo && `${TIMEOUTS[failure.timeoutFailureInfo.timeoutType ?? 0]}Timeout`;
  return {
    message: failure.message ?? '',
    type: failure.applicationFailureInfo?.type || timeout || undefined,
    stack: failure.stackTrace || undefined,
    cause,
  };
}

/**
 * Temporal has some sixty kinds of event, whose names and fields follow one pattern: `<Subject><Stage>`, with a field
 * that points back at the event which began the subject. So one reading serves them all, new ones included.
 */
export async function readHistory(
  events: AsyncIterable<HistoryEvent>,
  { subject, after, limit }: HistoryPage,
  payloads: ShownPayloads,
): Promise<RunHistory> {
  const steps = new Map<number, RunStep>();
  const shownSteps = new Set<RunStep>();
  /** The calls whose attempts Temporal has not counted right, since it counts their waits too. */
  const uncounted = new Set<RunStep | undefined>();
  const history: RunEvent[] = [];
  for await (const event of events) {
    if (history.length === limit) return { history, timeline: [...shownSteps], next: history.at(-1)?.id };
    const { type, attributes } = readEvent(event);
    const shown = { id: Number(event.eventId), at: timeOf(event.eventTime) ?? '', type };
    await payloads.decode(attributes.failure ?? attributes.outcome?.failure);
    const step = stepOf(shown, attributes, steps);
    const hasWaited =
      event.activityTaskStartedEventAttributes?.lastFailure?.applicationFailureInfo?.type === WAITING_TYPE;
    if (hasWaited || termsIn(event.activityTaskScheduledEventAttributes?.header?.fields)) uncounted.add(step);
    if (step && uncounted.has(step)) step.attempts = undefined;
    const [role, payload] = attributes.result
      ? (['output', attributes.result.payloads?.[0]] as const)
      : (['input', attributes.input?.payloads?.at(-1)] as const);
    if (step?.id === shown.id && step.kind !== 'signal') {
      // The store is not read for a label.
      if (!isReference(payload)) step.label = await payloads.labelOf(payload);
      else if (FLOW_WORKFLOWS.includes(subject) && !step.name.startsWith('Riser')) step.label = labelInId(attributes);
    }
    if (shown.id <= after) continue;

    if (step) shownSteps.add(step);
    // The first argument of a durable call's workflow is its plan.
    const args = attributes.input?.payloads?.slice(attributes.workflowType?.name === 'RiserCall' ? 1 : 0) ?? [];
    const payloadBytes = args.length > 1 ? bytesOf(args) : payload && bytesOf([payload]);
    // Only a flow's own run knows its secrets, so its values are shown there and not in the run that called its hook.
    const isOfFlow = step?.kind === 'child' && FLOW_WORKFLOWS.includes(step.name);
    const isShown = !isOfFlow && (payloadBytes ?? 0) <= MAX_SHOWN_BYTES;
    const name = step?.name ?? subject;
    const value = !isShown
      ? undefined
      : await (role === 'input' ? payloads.inputOf(args, name) : payloads.valueOf(payload, name, role));
    const failure = failureListing(attributes.failure);
    history.push({ ...shown, step: step?.id, payload: value, payloadBytes, failure });
  }
  return { history, timeline: [...shownSteps] };
}

/** The step that an event begins or moves on, brought up to date. */
function stepOf({ id, at, type }: RunEvent, attributes: Attributes, steps: Map<number, RunStep>): RunStep | undefined {
  const kind = BEGINNINGS[type];
  if (kind) steps.set(id, { id, kind, name: nameOf(attributes), status: 'running', scheduledAt: at });
  const { scheduledEventId, initiatedEventId, acceptedEventId, startedEventId } = attributes;
  const step = steps.get(kind ? id : Number(scheduledEventId ?? initiatedEventId ?? acceptedEventId ?? startedEventId));
  if (!step) return undefined;

  if (type.endsWith('Started')) Object.assign(step, { startedAt: at, attempts: attributes.attempt });
  if (attributes.workflowExecution) step.child = referenceOf(attributes.workflowExecution);
  const [, status] = ENDINGS.find(([ending]) => ending.test(type)) ?? [];
  const failure = failureListing(attributes.failure ?? attributes.outcome?.failure);
  if (status)
    Object.assign(step, { status: failure && status === 'completed' ? 'failed' : status, endedAt: at, failure });
  return step;
}

function nameOf(attributes: Attributes): string {
  const { activityType, workflowType, signalName, operation, acceptedRequest, startToFireTimeout } = attributes;
  const name = activityType?.name ?? workflowType?.name ?? signalName ?? operation ?? acceptedRequest?.input?.name;
  return name ?? formatDuration(optionalTsToMs(startToFireTimeout) ?? 0);
}

// Reads a history into events and steps.
//
// Temporal has some sixty kinds of event, whose names and fields follow one pattern: `<Subject><Stage>`, with a field
// that points back at the event which began the subject. So one reading serves them all, new ones included.
import { optionalTsToMs } from '@temporalio/common/time';
import { formatDuration } from '../../common/quantities.ts';
import { FLOW_WORKFLOWS } from '../../flows/runs/recorded/protocol.ts';
import type { ShownPayloads } from '../../host/shown-payloads.ts';
import type { RunEvent, RunHistory, RunStep } from '../../resources/runs.ts';
import { type Attributes, type HistoryEvent, readEvent, referenceOf, timeOf } from '../../temporal/history.ts';
import { failureListing } from './listings.ts';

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

export interface HistoryPage {
  /** The activity or workflow whose contract the run's own input and result follow. */
  readonly subject: string;
  readonly after: number;
  readonly limit: number;
}

export async function readHistory(
  events: AsyncIterable<HistoryEvent>,
  { subject, after, limit }: HistoryPage,
  payloads: ShownPayloads,
): Promise<RunHistory> {
  const steps = new Map<number, RunStep>();
  const shownSteps = new Set<RunStep>();
  const history: RunEvent[] = [];
  for await (const event of events) {
    if (history.length === limit) return { history, timeline: [...shownSteps], next: history.at(-1)?.id };
    const { type, attributes } = readEvent(event);
    const shown = { id: Number(event.eventId), at: timeOf(event.eventTime) ?? '', type };
    const step = stepOf(shown, attributes, steps);
    const [role, payload] = attributes.result
      ? (['output', attributes.result.payloads?.[0]] as const)
      : (['input', attributes.input?.payloads?.at(-1)] as const);
    if (step?.id === shown.id && step.kind !== 'signal') step.label = await payloads.labelOf(payload);
    if (shown.id <= after) continue;

    if (step) shownSteps.add(step);
    const payloadBytes = payload?.data?.length;
    // Only a flow's own run knows its secrets, so its values are shown there and not in the run that called its hook.
    const isOfFlow = step?.kind === 'child' && FLOW_WORKFLOWS.includes(step.name);
    const isShown = !isOfFlow && (payloadBytes ?? 0) <= MAX_SHOWN_BYTES;
    const value = isShown ? await payloads.valueOf(payload, step?.name ?? subject, role) : undefined;
    history.push({
      ...shown,
      step: step?.id,
      payload: value,
      payloadBytes,
      failure: failureListing(attributes.failure),
    });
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

function nameOf({
  activityType,
  workflowType,
  signalName,
  operation,
  acceptedRequest,
  startToFireTimeout,
}: Attributes): string {
  const name = activityType?.name ?? workflowType?.name ?? signalName ?? operation ?? acceptedRequest?.input?.name;
  return name ?? formatDuration(optionalTsToMs(startToFireTimeout) ?? 0);
}

// Reads the events of a run's history, without a worker.
import type { Payload, ProtoFailure } from '@temporalio/common';
import type { History } from '@temporalio/common/proto-utils';
import { optionalTsToDate, type Timestamp } from '@temporalio/common/time';
import type { RunReference } from '../resources/runs.ts';
import { ignoringMissing } from './requests.ts';
import type { TemporalServer } from './server.ts';

export type HistoryEvent = NonNullable<History['events']>[number];
export type RunStart = NonNullable<HistoryEvent['workflowExecutionStartedEventAttributes']>;

/** The fields of any event's attributes that are read here. */
export interface Attributes {
  activityType?: { name: string };
  activityId?: string;
  workflowId?: string;
  workflowType?: { name: string };
  workflowExecution?: { workflowId: string; runId: string };
  signalName?: string;
  operation?: string;
  acceptedRequest?: { input?: { name?: string; args?: { payloads?: Payload[] } } };
  startToFireTimeout?: Timestamp;
  scheduledEventId?: unknown;
  initiatedEventId?: unknown;
  acceptedEventId?: unknown;
  startedEventId?: unknown;
  attempt?: number;
  input?: { payloads?: Payload[] };
  result?: { payloads?: Payload[] };
  failure?: ProtoFailure;
  outcome?: { failure?: ProtoFailure };
  reason?: string;
  retryState?: number;
  newExecutionRunId?: string;
}

const CLOSE_EVENT_ONLY = 2;

/** The first event of a run, by default of the workflow's latest. Undefined if there is no such run. */
export async function startOf(
  { client, namespace }: TemporalServer,
  workflowId: string,
  runId?: string,
): Promise<RunStart | undefined> {
  const request = { namespace, execution: { workflowId, runId }, maximumPageSize: 1 };
  const page = await client.workflowService.getWorkflowExecutionHistory(request).catch(ignoringMissing);
  return page?.history?.events?.[0]?.workflowExecutionStartedEventAttributes ?? undefined;
}

/** Waits for the last event of a run, by default of the workflow's latest. Undefined if there is no such run. */
export async function closeEventOf(
  { client, namespace }: TemporalServer,
  workflowId: string,
  runId?: string,
): Promise<HistoryEvent | undefined> {
  const execution = { workflowId, runId };
  const request = { namespace, execution, waitNewEvent: true, historyEventFilterType: CLOSE_EVENT_ONLY };
  try {
    for (;;) {
      const [last] = (await client.workflowService.getWorkflowExecutionHistory(request)).history?.events ?? [];
      if (last) return last;
    }
  } catch (error) {
    return ignoringMissing(error);
  }
}

export function readEvent(event: HistoryEvent): { type: string; attributes: Attributes } {
  const key = Object.keys(event).find((name) => name.endsWith('EventAttributes')) ?? 'unknownEventAttributes';
  const type = key.charAt(0).toUpperCase() + key.slice(1, -'EventAttributes'.length);
  return { type, attributes: (Reflect.get(event, key) as Attributes | undefined) ?? {} };
}

export function timeOf(timestamp: Timestamp | null | undefined): string | undefined {
  return optionalTsToDate(timestamp)?.toISOString();
}

export function referenceOf(execution: RunStart['parentWorkflowExecution']): RunReference {
  return { id: execution?.workflowId ?? '', runId: execution?.runId ?? '' };
}

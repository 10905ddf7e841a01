// How a host watches the workflows that outlive it: the state of the flows, and those of polls and listeners.
import { WorkflowNotFoundError } from '@temporalio/common';
import type { History } from '@temporalio/common/proto-utils';
import { grpcCauseOf, type TemporalServer } from '../host/temporal/server.ts';

type HistoryEvent = NonNullable<History['events']>[number];

export type Payloads = NonNullable<HistoryEvent['workflowExecutionStartedEventAttributes']>['input'];

const GRPC_NOT_FOUND = 5;
const CLOSE_EVENT_ONLY = 2;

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

export function ignoringMissing(error: unknown): undefined {
  if (!(error instanceof WorkflowNotFoundError) && grpcCauseOf(error)?.code !== GRPC_NOT_FOUND) throw error;
}

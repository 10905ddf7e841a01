// The two ends of a run's history, which a host reads without a worker.
import type { History } from '@temporalio/common/proto-utils';
import { grpcCauseOf, type TemporalServer } from './server.ts';

export type HistoryEvent = NonNullable<History['events']>[number];
export type RunStart = NonNullable<HistoryEvent['workflowExecutionStartedEventAttributes']>;

const GRPC_NOT_FOUND = 5;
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

/** Whether a request failed because Temporal has no such thing, or no longer has. */
export function isMissing(error: unknown): boolean {
  return (error as Error).name === 'WorkflowNotFoundError' || grpcCauseOf(error)?.code === GRPC_NOT_FOUND;
}

export function ignoringMissing(error: unknown): undefined {
  if (!isMissing(error)) throw error;
}

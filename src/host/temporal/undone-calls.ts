// A hook's call with a key may start its binding again, under the workflow id of a run that has failed. The steps keep
// their keys, so that what has taken effect is not repeated. But a step that was undone must take effect again.
import type { Payload } from '@temporalio/common';
import { plainPayload, plainText } from '../../envelope/payloads.ts';
import type { TemporalServer } from './server.ts';

/** `undone` is the JSON list of the ids of the calls that the earlier runs have undone. */
export type RerunMemo = { readonly undone?: Payload };

const UNDO = '/undo';

/** The memo for the next run with this id. Undefined when there may be none: the last run is open or has succeeded. */
export async function rerunMemoOf(server: TemporalServer, workflowId: string): Promise<RerunMemo | undefined> {
  const { status, runId, memo } = await server.client.workflow.getHandle(workflowId).describe();
  if (status.name === 'RUNNING' || status.name === 'COMPLETED') return undefined;
  const { events } = await server.client.workflow.getHandle(workflowId, runId).fetchHistory();
  const completed = (events ?? []).map((event) => {
    const scheduledAt = event.activityTaskCompletedEventAttributes?.scheduledEventId;
    if (scheduledAt) return events?.[Number(scheduledAt) - 1]?.activityTaskScheduledEventAttributes?.activityId;
    return event.childWorkflowExecutionCompletedEventAttributes?.workflowExecution?.workflowId?.slice(
      workflowId.length + 1,
    );
  });
  const earlier = JSON.parse(plainText((memo as RerunMemo | undefined)?.undone) ?? '[]') as string[];
  const undone = [...earlier, ...completed.flatMap((id) => (id?.endsWith(UNDO) ? id.slice(0, -UNDO.length) : []))];
  return undone.length > 0 ? { undone: plainPayload(JSON.stringify(undone)) } : {};
}

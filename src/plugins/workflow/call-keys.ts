// Gives each call a key of its own.
//
// A handler's `info.key` is `<workflow id>/<activity id>`, and the SDK numbers the activities of every run from 1. So a
// run that is not the first of its workflow id puts its run id before the number. The key is settled here, in the
// history, and not by the host that takes an attempt, so that hosts of every version give all attempts the same one.
import { patched, workflowInfo, type WorkflowInterceptors } from '@temporalio/workflow';
import { payloadConverter } from './converter.ts';

/** Tells a child that an earlier one may have had its id, which Temporal does not. */
const USED_ID_HEADER = 'riser-used-id';

/** Activity ids are checked on a replay, and older histories have bare numbers in every run. */
const PATCH = 'riser-run-in-activity-id';

export function callKeys(): WorkflowInterceptors {
  const childIds = new Set<string | undefined>();
  let hasUsedId = false;
  /** `continueAsNew`, a retry and a cron schedule all name the run before. */
  const isLaterRun = (): boolean => hasUsedId || workflowInfo().continuedFromExecutionRunId !== undefined;

  return {
    internals: [
      {
        activate(input, next) {
          const start = input.activation.jobs?.[0]?.initializeWorkflow;
          if (start) hasUsedId = start.headers?.[USED_ID_HEADER] !== undefined;
          next(input);
        },
      },
    ],
    outbound: [
      {
        scheduleActivity(input, next) {
          if (input.options.activityId !== undefined || !isLaterRun() || !patched(PATCH)) return next(input);
          // A reset changes `runId` but not this one, so the history replays and a call made again keeps its key.
          const activityId = `${workflowInfo().originalExecutionRunId}/${input.seq}`;
          return next({ ...input, options: { ...input.options, activityId } });
        },
        startChildWorkflowExecution(input, next) {
          const { workflowId } = input.options;
          const mayBeUsed = isLaterRun() || childIds.has(workflowId);
          childIds.add(workflowId);
          if (!mayBeUsed) return next(input);
          return next({ ...input, headers: { ...input.headers, [USED_ID_HEADER]: payloadConverter.toPayload(true) } });
        },
      },
    ],
  };
}

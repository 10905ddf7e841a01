// Gives each call a key of its own.
//
// A handler's `info.key` is `<workflow id>/<activity id>`, and the SDK numbers the activities of every run from 1. So a
// run that is not the first of its workflow id puts its run id before the number. The key is settled here, in the
// history, and not by the host that takes an attempt, so that hosts of every version give all attempts the same one.
//
// A run that timed out could not undo its calls. So its retry makes the same calls again, with the same keys.
//
// Only Temporal knows whether a child's id has been used before, so a child is first started as one that may not reuse it.
import {
  type Headers,
  patched,
  type StartChildWorkflowExecutionInput,
  TimeoutFailure,
  workflowInfo,
  type WorkflowInterceptors,
} from '@temporalio/workflow';
import { OWN_IDS_HEADER, textInHeader, USED_ID_HEADER } from '../../temporal/names.ts';
import { beforeStart } from '../../temporal/sdk-internals.ts';
import { askHost, STEPS } from './host-steps.ts';

/** Activity ids are checked on a replay, and older histories have bare numbers in every run. */
const PATCH = 'riser-run-in-activity-id';
/** The longer chain of promises could change the order of an older history's commands. */
const CHILD_PATCH = 'riser-second-child-start';

/** Keeps the number of a child's second start apart from those that the SDK gives out. */
const SECOND_START = 2 ** 30;

/** A child's run id once it has started, and its result. */
type Child = [Promise<string>, Promise<unknown>];
type StartChild = (input: StartChildWorkflowExecutionInput) => Promise<Child>;

export function callKeys(): WorkflowInterceptors {
  const childIds = new Set<string | undefined>();
  let usedId: Headers[string] | undefined;
  /** In the retry of a run that timed out, the prefix of that run's activity ids. */
  let inheritedPrefix: Promise<string> | undefined;
  /** `continueAsNew`, a retry and a cron schedule all name the run before. */
  const isLaterRun = (): boolean => usedId !== undefined || workflowInfo().continuedFromExecutionRunId !== undefined;

  return {
    internals: [beforeStart((headers) => (usedId = headers[USED_ID_HEADER]))],
    inbound: [
      {
        execute(input, next) {
          const { attempt, lastFailure } = workflowInfo();
          if (attempt > 1 && lastFailure instanceof TimeoutFailure && patched(PATCH))
            inheritedPrefix = askHost(STEPS.findKeyPrefix, []);
          return next(input);
        },
      },
    ],
    outbound: [
      {
        scheduleActivity(given, next) {
          const input = withHeader(given, OWN_IDS_HEADER);
          if (input.options.activityId !== undefined || !isLaterRun() || !patched(PATCH)) return next(input);
          const scheduleAs = (activityId: string): Promise<unknown> =>
            next({ ...input, options: { ...input.options, activityId } });
          // Asking for the prefix has used up one number.
          if (inheritedPrefix) return inheritedPrefix.then((prefix) => scheduleAs(`${prefix}${input.seq - 1}`));
          const { continuedFromExecutionRunId, originalExecutionRunId } = workflowInfo();
          const prefix = continuedFromExecutionRunId ? undefined : textInHeader(usedId, 'prefix');
          // A reset changes `runId` but not this one, so the history replays and a call made again keeps its key.
          return scheduleAs(`${prefix ?? `${originalExecutionRunId}/`}${input.seq}`);
        },
        startChildWorkflowExecution(input, next) {
          const { workflowId } = input.options;
          const isRepeat = childIds.has(workflowId);
          childIds.add(workflowId);
          if (isRepeat) return next(withUsedId(input));
          if (inheritedPrefix) return inheritedPrefix.then((prefix) => next(prefix === '' ? input : withUsedId(input)));
          return isLaterRun() ? next(withUsedId(input)) : startDetectingUsedId(input, next);
        },
      },
    ],
  };
}

function withUsedId(input: StartChildWorkflowExecutionInput): StartChildWorkflowExecutionInput {
  return withHeader(input, USED_ID_HEADER);
}

/** Headers are not sealed, so it has no value. */
function withHeader<Input extends { headers: Headers }>(input: Input, name: string): Input {
  return { ...input, headers: { ...input.headers, [name]: {} } };
}

function startDetectingUsedId(input: StartChildWorkflowExecutionInput, start: StartChild): Promise<Child> {
  if (input.options.workflowIdReusePolicy === 'REJECT_DUPLICATE' || !patched(CHILD_PATCH)) return start(input);
  const startAgain = (error: Error): Promise<Child> => {
    if (error.name !== 'WorkflowExecutionAlreadyStartedError') throw error;
    const { runId, originalExecutionRunId } = workflowInfo();
    const second = { ...input, seq: input.seq + SECOND_START };
    // After a reset, the id was used by this very child, whose calls keep their keys.
    return start(runId === originalExecutionRunId ? withUsedId(second) : second);
  };
  const first = start({ ...input, options: { ...input.options, workflowIdReusePolicy: 'REJECT_DUPLICATE' } });
  return first.then((child): Child => {
    const kept = child[0].then(() => child, startAgain);
    const result = kept.then(([, completed]) => completed);
    const runId = kept.then(([started]) => started);
    // A parent waits for the start or for the result, and need not wait for both.
    for (const promise of [runId, result]) promise.catch(() => {});
    return [runId, result];
  });
}

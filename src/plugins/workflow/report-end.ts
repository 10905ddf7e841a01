// How a run tells its host that it ends. A sink adds nothing to the history and costs no request.
import { proxySinks, type Sinks, workflowInfo, type WorkflowInterceptors } from '@temporalio/workflow';

export type ReportedOutcome = 'ok' | 'error' | 'cancelled';

/** What a run is counted under, beside its workflow type. */
export type RunLabels = Readonly<Record<string, string>>;

export interface EndSinks extends Sinks {
  riser: { runEnded(outcome: ReportedOutcome, labels: RunLabels): void };
}

/**
 * Reports the command that closes a run, whatever in the code or the SDK gave it. A run that continues as new has not
 * ended, and one for which `labelsOf` gives nothing is not reported.
 */
export function reportsEnd(labelsOf: () => RunLabels | undefined = () => ({})): WorkflowInterceptors {
  return {
    internals: [
      {
        concludeActivation(input, next) {
          const output = next(input);
          const outcome = output.commands.map(outcomeOf).find(Boolean);
          const labels = outcome && !workflowInfo().unsafe.isReplayingHistoryEvents && labelsOf();
          if (labels) proxySinks<EndSinks>().riser.runEnded(outcome, labels);
          return output;
        },
      },
    ],
  };
}

function outcomeOf(command: {
  completeWorkflowExecution?: unknown;
  failWorkflowExecution?: unknown;
  cancelWorkflowExecution?: unknown;
}): ReportedOutcome | undefined {
  if (command.completeWorkflowExecution) return 'ok';
  if (command.failWorkflowExecution) return 'error';
  return command.cancelWorkflowExecution ? 'cancelled' : undefined;
}

// How a run tells its host that it ends. A sink adds nothing to the history and costs no request.
import { proxySinks, type Sinks, workflowInfo, type WorkflowInterceptors } from '@temporalio/workflow';
import { type ClosingOutcome, onClose } from './sdk-internals.ts';

/** What a run is counted under, beside its workflow type. An `outcome` counts in place of the way in which it closes. */
export type RunLabels = Readonly<Record<string, string>>;

export interface EndSinks extends Sinks {
  riser: { runEnded(outcome: ClosingOutcome, labels: RunLabels): void };
}

/**
 * Reports the command that closes a run, whatever in the code or the SDK gave it. A run that continues as new has not
 * ended, and one for which `labelsOf` gives nothing is not reported.
 */
export function reportsEnd(labelsOf: () => RunLabels | undefined = () => ({})): WorkflowInterceptors {
  const report = (outcome: ClosingOutcome): void => {
    const labels = !workflowInfo().unsafe.isReplayingHistoryEvents && labelsOf();
    if (labels) proxySinks<EndSinks>().riser.runEnded(outcome, labels);
  };
  return { internals: [onClose(report)] };
}

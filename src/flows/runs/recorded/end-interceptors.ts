import { type Payload, workflowInfo, type WorkflowInterceptors } from '@temporalio/workflow';
import { reportsEnd, type RunLabels } from '../../../temporal/report-end.ts';
import { fromPayload, type RunArgument, WORKFLOWS } from './protocol.ts';

/** Has each run of a flow report its end. */
export function interceptors(): WorkflowInterceptors {
  if (workflowInfo().workflowType !== WORKFLOWS.run) return {};
  let argument: Payload | undefined;
  return {
    ...reportsEnd(() => argument && labelsOf(fromPayload(argument))),
    inbound: [
      {
        execute(input, next) {
          argument = input.args[0] as Payload;
          return next(input);
        },
      },
    ],
  };
}

/** A failure that is only written down was counted when it ended in memory. */
export function labelsOf({ plan, failed }: RunArgument): RunLabels | undefined {
  return failed ? undefined : { flow: plan.flow, trigger: plan.trigger ?? '' };
}

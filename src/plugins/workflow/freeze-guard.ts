// Every plugin's workflows take turns on one thread. The SDK ends code that does not yield after five seconds, but
// Temporal then offers the same task again, and a few such runs would leave no time for any other.
//
// An activation that began long ago and is disposed of without having ended was cut off. The tasks of that workflow type
// then fail at once for a while, which only postpones them, and the time doubles whenever it happens again.
import { type WorkflowInterceptors, workflowInfo } from '@temporalio/workflow';

const CUT_OFF_MS = 4500;
const FIRST_HOLD_MS = 60_000;

const holds = new Map<string, { until: number; forMs: number }>();

export function freezeGuard(): WorkflowInterceptors {
  const { workflowType, unsafe } = workflowInfo();
  let beganAt: number | undefined;
  return {
    internals: [
      {
        activate(input, next) {
          const left = (holds.get(workflowType)?.until ?? 0) - unsafe.now();
          if (left > 0) {
            const reason = 'a run of it kept the workflow thread for 5 s without yielding';
            throw new Error(`${workflowType} is held back for ${Math.ceil(left / 1000)} s: ${reason}`);
          }
          beganAt = unsafe.now();
          next(input);
        },
        concludeActivation(input, next) {
          beganAt = undefined;
          return next(input);
        },
        dispose(input, next) {
          if (beganAt !== undefined && unsafe.now() - beganAt >= CUT_OFF_MS) {
            const forMs = (holds.get(workflowType)?.forMs ?? FIRST_HOLD_MS / 2) * 2;
            holds.set(workflowType, { until: unsafe.now() + forMs, forMs });
          }
          next(input);
        },
      },
    ],
  };
}

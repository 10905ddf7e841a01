// Every plugin's workflows take turns on one thread, so none may keep it.
//
// Compiled workflow code calls `checkTime` all the time, which throws once an activation has lasted too long. The task
// fails even if the code catches that. Temporal then offers it again, and a few such runs would leave no time for any
// other, so the tasks of that workflow type fail at once for a while. That only postpones them.
import { type WorkflowInterceptors, workflowInfo } from '@temporalio/workflow';
import { watchPatterns } from './watched-patterns.ts';

const LIMIT_MS = 5000;
const FIRST_HOLD_MS = 60_000;
const CHECKS_FOR_A_LOOK = 64;
const OFFENCE = `kept the workflow thread for ${LIMIT_MS / 1000} s without yielding`;

const holds = new Map<string, { until: number; forMs: number }>();
let deadline = Infinity;
let checks = 0;
let overrun: Error | undefined;

export function checkTime(): void {
  if (overrun) throw overrun;
  if (++checks % CHECKS_FOR_A_LOOK !== 0) return;
  if (workflowInfo().unsafe.now() >= deadline) throw holdBack();
}

/** No check runs inside a regular expression, so its searches have the same limit of their own. */
export function guardPatterns(): void {
  watchPatterns({ limitMs: LIMIT_MS, onEnd: () => (checks = CHECKS_FOR_A_LOOK - 1), onOverrun: holdBack });
}

function holdBack(): Error {
  const { workflowType, unsafe } = workflowInfo();
  const forMs = (holds.get(workflowType)?.forMs ?? FIRST_HOLD_MS / 2) * 2;
  holds.set(workflowType, { until: unsafe.now() + forMs, forMs });
  return (overrun = new Error(`${workflowType} ${OFFENCE}`));
}

/** Made as a run is set up, just before its plugin's code is evaluated. */
export function freezeGuard(): WorkflowInterceptors {
  const { workflowType, unsafe } = workflowInfo();
  const startClock = (): void => {
    deadline = unsafe.now() + LIMIT_MS;
    overrun = undefined;
  };
  startClock();
  return {
    internals: [
      {
        activate(input, next) {
          const left = (holds.get(workflowType)?.until ?? 0) - unsafe.now();
          if (left > 0)
            throw new Error(`${workflowType} is held back for ${Math.ceil(left / 1000)} s: a run of it ${OFFENCE}`);
          startClock();
          next(input);
        },
        concludeActivation(input, next) {
          if (overrun) throw overrun;
          return next(input);
        },
      },
    ],
  };
}

/*
 * Polls and plugins' listeners run on one host at a time, under a lease. Each such trigger has one of these workflows,
 * which runs one activity after another, and the host that runs the activity has the lease. If that host dies, its
 * heartbeat stops, and Temporal retries the activity on another, with the same checkpoint. The workflow continues as new
 * to keep its history short. An activity that has nothing to store rests between its own attempts: see rests.ts.
 */
import {
  condition,
  continueAsNew,
  defineQuery,
  defineSignal,
  type Payload,
  scheduleActivity,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { fromPayload, toPayload } from '../runs/recorded/protocol.ts';
import { LEASE, type LeaseState, type LeaseWait, type WorkResult } from './protocol.ts';

const MAX_HISTORY = { events: 200, bytes: 2 * 1024 * 1024 };

const ACTIVITY = {
  startToCloseTimeout: '30d',
  heartbeatTimeout: '12s',
  retry: { initialInterval: '1s', backoffCoefficient: 1 },
} as const;

export async function RiserTrigger(payload: Payload): Promise<Payload> {
  let state = fromPayload<LeaseState>(payload);
  // This fails the task and not the workflow, which waits for a newer host.
  if (state.format > LEASE.format) throw new Error(`the trigger's state has the format ${state.format}`);
  let wait: LeaseWait = {};
  let isWoken = false;
  setHandler(defineSignal(LEASE.wakeSignal), () => void (isWoken = true));
  setHandler(defineQuery<Payload>(LEASE.waitQuery), () => toPayload(wait));

  while (workflowInfo().historyLength < MAX_HISTORY.events && workflowInfo().historySize < MAX_HISTORY.bytes) {
    isWoken = false;
    const work = scheduleActivity<Payload>(LEASE.activity, [toPayload(state)], { ...ACTIVITY, taskQueue: state.queue });
    const { mark = state.mark, waitMs, error, isOver } = fromPayload<WorkResult>(await work);
    if (isOver && !isWoken) return toPayload(null);
    state = { ...state, mark };
    wait = { until: Date.now() + waitMs, error };
    await condition(() => isWoken, Math.max(waitMs, 1));
    wait = {};
  }
  return continueAsNew(toPayload(state));
}

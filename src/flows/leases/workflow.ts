/*
 * A trigger that only one host may work at a time, such as a poll or a plugin's listener, has one of these workflows.
 * It hands out turns, each an activity that any host can take. A host that dies stops its heartbeat, and Temporal gives
 * the turn to another, with the same mark. The workflow starts afresh every so often, so its history stays short.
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
import { HOLDER, type Holding, type Rest, type TurnResult } from './protocol.ts';

const MAX_HISTORY = { events: 200, bytes: 2 * 1024 * 1024 };

const TURN = {
  startToCloseTimeout: '30d',
  heartbeatTimeout: '12s',
  retry: { initialInterval: '1s', backoffCoefficient: 1 },
} as const;

export async function RiserTrigger(payload: Payload): Promise<Payload> {
  let holding = fromPayload<Holding>(payload);
  // This fails the task and not the workflow, which waits for a newer host.
  if (holding.format > HOLDER.format) throw new Error(`the trigger's state has the format ${holding.format}`);
  let rest: Rest = {};
  let isWoken = false;
  setHandler(defineSignal(HOLDER.wake), () => void (isWoken = true));
  setHandler(defineQuery<Payload>(HOLDER.rest), () => toPayload(rest));

  while (workflowInfo().historyLength < MAX_HISTORY.events && workflowInfo().historySize < MAX_HISTORY.bytes) {
    isWoken = false;
    const turn = scheduleActivity<Payload>(HOLDER.turn, [toPayload(holding)], { ...TURN, taskQueue: holding.queue });
    const { mark = holding.mark, waitMs, error, isOver } = fromPayload<TurnResult>(await turn);
    if (isOver && !isWoken) return toPayload(null);
    holding = { ...holding, mark };
    rest = { until: Date.now() + waitMs, error };
    await condition(() => isWoken, Math.max(waitMs, 1));
    rest = {};
  }
  return continueAsNew(toPayload(holding));
}

import { patched, workflowInfo } from '@temporalio/workflow';
import type { RerunMemo } from '../../host/temporal/undone-calls.ts';
import { callIdOf, type StepCall } from '../interpreter/world.ts';
import { fromPayload } from './protocol.ts';

/** Ids are checked on a replay, and an older host passes over the memo. */
const PATCH = 'riser-new-id-after-undo';

const undoneByMemo = new WeakMap<object, ReadonlySet<string>>();

/** The id of a call in the history. A step that earlier runs with this workflow id have undone gets a new one. */
export function recordedIdOf(call: StepCall): string {
  const { undone } = (workflowInfo().memo ?? {}) as RerunMemo;
  if (!undone || !patched(PATCH)) return callIdOf(call);
  if (!undoneByMemo.has(undone)) undoneByMemo.set(undone, new Set(fromPayload<string[]>(undone)));
  let { label } = call;
  for (let round = 2; undoneByMemo.get(undone)?.has(label); round++) label = `${call.label}/${round}`;
  return callIdOf({ ...call, label });
}

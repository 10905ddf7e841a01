/*
 * The wait after work that has left its checkpoint as it was, such as a poll that has found nothing new.
 *
 * A completed activity and the next one write a dozen events and the whole checkpoint into the history, and cost two
 * actions. So such work fails its attempt instead, and names the wait as the delay of the retry. A retry writes nothing and
 * costs one action. It has the same input, so any host can take it, also one of an earlier release.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { ApplicationFailure } from '@temporalio/common';
import { optionalTsToMs } from '@temporalio/common/time';
import type { temporal } from '@temporalio/proto';
import { ignoringMissing } from '../../temporal/requests.ts';
import type { TemporalServer } from '../../temporal/server.ts';
import { fromPayload, toPayload } from '../runs/recorded/protocol.ts';
import { LEASE, type LeaseWait, type WorkResult } from './protocol.ts';

type PendingActivity = temporal.api.workflow.v1.IPendingActivityInfo;

/** Temporal drops the details of a pending activity's failure that has over 4 KiB, and a character may take 6 bytes. */
const MAX_ERROR_LENGTH = 600;

/** How long the end of an attempt may take to reach Temporal. */
const REPORT_MS = 1000;

/** A rest that is nearly over is left alone, since a host could take the attempt while it is being completed. */
const NEARLY_OVER_MS = 2000;

const STARTED: number = 2;

/** What the activity throws in order to rest. The error goes in the details, which are sealed. */
export function restFor({ waitMs, error }: WorkResult): ApplicationFailure {
  const failure = ApplicationFailure.create({
    type: LEASE.restFailure,
    message: 'nothing has changed, and the trigger waits for its next turn',
    details: [toPayload({ error: error?.slice(0, MAX_ERROR_LENGTH) } satisfies LeaseWait)],
    nextRetryDelay: waitMs,
    category: 'BENIGN',
  });
  return Object.assign(failure, { stack: '' });
}

/** Empty unless the activity rests. */
export async function waitOf(server: TemporalServer, pending: PendingActivity): Promise<LeaseWait> {
  const until = endOfRest(pending);
  if (until === undefined) return {};
  const [details] = await server.unseal(pending.lastFailure?.applicationFailureInfo?.details?.payloads ?? []);
  return { ...(details && fromPayload<LeaseWait>(details)), until };
}

/** Completes a workflow's activity if it rests, so that the next begins at once. Gives whether it has. */
export async function endRest(server: TemporalServer, workflowId: string): Promise<boolean> {
  const handle = server.client.workflow.getHandle(workflowId);
  let run = await handle.describe().catch(ignoringMissing);
  if (run?.raw.pendingActivities?.[0]?.state === STARTED) {
    await sleep(REPORT_MS, undefined, { ref: false });
    run = await handle.describe().catch(ignoringMissing);
  }
  const pending = run?.status.name === 'RUNNING' ? run.raw.pendingActivities?.[0] : undefined;
  if (!run || !pending || (endOfRest(pending) ?? 0) < Date.now() + NEARLY_OVER_MS) return false;
  const { client, namespace, identity } = server;
  const result = { payloads: await server.seal([toPayload({ waitMs: 0 } satisfies WorkResult)]) };
  const request = { namespace, identity, workflowId, runId: run.runId, activityId: pending.activityId, result };
  // Another host may have been first.
  await client.workflowService.respondActivityTaskCompletedById(request).catch(ignoringMissing);
  return true;
}

function endOfRest({ state, lastFailure, nextAttemptScheduleTime }: PendingActivity): number | undefined {
  const isResting = state !== STARTED && lastFailure?.applicationFailureInfo?.type === LEASE.restFailure;
  return isResting ? optionalTsToMs(nextAttemptScheduleTime) : undefined;
}

// A server cannot change a standalone activity. So one that was scheduled before its activity was paused or limited goes
// on as another, in the waiting form, and whoever waits for the first follows it there.
import type { Info } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import { withHeaders } from '../../temporal/headers.ts';
import { fitsLimit } from '../../temporal/id-limit.ts';
import { idPart } from '../../temporal/names.ts';
import { unlessStarted } from '../../temporal/requests.ts';
import { common, type TemporalServer } from '../../temporal/server.ts';
import type { Lanes } from '../lanes/lanes.ts';
import { MOVED, TERMS_HEADER, termsHeader, termsIn } from '../limits/terms.ts';

/** False for a task that is not a durable call of this service's, whose id cannot grow, or that need not wait after all. */
export async function moveCall(server: TemporalServer, lanes: Lanes, info: Info): Promise<boolean> {
  const { activityId, activityType, retryPolicy: retry, priority = {} } = info;
  const served = lanes.find(activityType);
  if (info.inWorkflow || !served || !activityId.startsWith(`${idPart(lanes.service)}/`)) return false;
  if (!fitsLimit(MOVED.prefix + activityId, server.idLimit)) return false;
  return server.ask(async () => {
    const { activity } = server.client;
    const described = await activity.getHandle(activityId, info.activityRunId).describe({ includeInput: true });
    const args = (await described.getInput<Payload[]>()) ?? [];
    const times = { startToCloseTimeout: info.startToCloseTimeoutMs, heartbeatTimeout: info.heartbeatTimeoutMs };
    const asked = { taskQueue: lanes.service, ...times, retry, priority, headers: {} };
    const { headers, ...routed } = await lanes.route({ served, args }, asked);
    const terms = termsIn(headers);
    if (!terms) return false;
    const start = { ...routed, id: MOVED.prefix + activityId, args, idReusePolicy: 'REJECT_DUPLICATE' as const };
    const counted = { ...headers, [TERMS_HEADER]: termsHeader({ ...terms, used: info.attempt - 1 }) };
    await unlessStarted(activity.start(activityType, withHeaders(start, counted)));
    return true;
  });
}

/** The result of a standalone activity, wherever it has ended. */
export function resultOfCall({ client }: TemporalServer, id: string): Promise<Payload> {
  const resultOf = (each: string): Promise<Payload> => client.activity.getHandle<Payload>(each).result();
  return resultOf(id).catch((error: Error) => {
    const isMoved = error.cause instanceof common.ApplicationFailure && error.cause.type === MOVED.type;
    return isMoved ? resultOf(MOVED.prefix + id) : Promise.reject(error);
  });
}

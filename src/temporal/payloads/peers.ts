// Tells from a queue's pollers whether all that take its tasks can read a reference.
import type { temporal } from '@temporalio/proto';

export type Poller = temporal.api.taskqueue.v1.IPollerInfo;

/** The build id of an activity worker that reads references. Temporal lists it with each poller. */
export const READS_STORE = 'riser-store-1';

/**
 * - `hosts`: only hosts that read the store.
 * - `mixed`: also plain workers of activities, or hosts of an earlier release. Such a host fails a workflow task that
 *   holds a reference, and another then gets it.
 * - `others`: also workers of workflows that are not Riser's.
 */
export type Peers = 'hosts' | 'mixed' | 'others';

/** Temporal lists a poller for minutes after it has gone, and a poll lasts up to a minute. */
const GONE_AFTER_MS = 75_000;

export function peersAmong(service: string, activityPollers: Poller[], workflowPollers: Poller[]): Peers {
  const all = [...activityPollers, ...workflowPollers];
  const timeOf = ({ lastAccessTime }: Poller): number => Number(lastAccessTime?.seconds ?? 0) * 1000;
  const latest = Math.max(...all.map(timeOf));
  const readers = new Set(
    activityPollers
      .filter((each) => each.workerVersionCapabilities?.buildId === READS_STORE)
      .map((each) => each.identity),
  );
  const rest = all.filter((each) => !readers.has(each.identity) && latest - timeOf(each) < GONE_AFTER_MS);
  if (rest.length === 0) return 'hosts';
  const isPlain = (each: Poller): boolean => !each.identity?.startsWith(`${service}-`);
  return rest.some((each) => workflowPollers.includes(each) && isPlain(each)) ? 'others' : 'mixed';
}

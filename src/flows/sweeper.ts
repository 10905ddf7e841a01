/*
 * Removes the stored files that have expired and that nothing open refers to.
 *
 * A sweep renews the claims on the files that it finds in use, and each host those of its runs in memory. An expired
 * file goes once its claim is more than two sweeps old, so one that changes hands while a sweep reads is not lost.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { HostContext } from '../host/running-plugin.ts';
import type { TemporalLink } from '../host/temporal/link.ts';
import { reasonOf } from '../host/temporal/server.ts';
import { FileUses } from './file-uses.ts';
import { expiryOf, fileIdsIn, type FileStore } from './files.ts';
import { asText } from './json.ts';
import { joinedJson } from './large-values.ts';
import type { Runs } from './runs.ts';

/** A sweep asks Temporal about every open run, unless there are no files. */
const LONGEST_INTERVAL_MS = 3_600_000;

/** Allows for a slow turn, and for the clocks of hosts and their disk. */
const SLACK_MS = 3000;

/** Sweeps until `stopping` aborts. While Temporal cannot be read, every file stays. */
export function keepSweeping(
  { settings, log }: HostContext,
  link: TemporalLink,
  store: FileStore,
  runs: Runs,
  stopping: AbortSignal,
): void {
  const intervalMs = Math.min(LONGEST_INTERVAL_MS, settings.keepUploadsMs);
  const uses = new FileUses(link.server, settings.service, store);
  const repeat = async (work: () => Promise<void>, failure: string): Promise<void> => {
    for (let last: string | undefined; !stopping.aborted;) {
      const reason = await work().then(() => undefined, reasonOf);
      if (reason && reason !== last && !stopping.aborted) log.warn('%s: %s', failure, reason);
      last = reason;
      await sleep(intervalMs, undefined, { signal: stopping }).catch(() => {});
    }
  };
  const claimForMemory = async (): Promise<void> => {
    const ids = runs.valuesInMemory().flatMap((value) => fileIdsIn(asText(joinedJson(value))));
    for (const id of new Set(ids)) await store.claim(id);
  };
  void repeat(claimForMemory, 'the files of runs in memory cannot be claimed');
  void link.connected.then(() => repeat(() => sweep(store, uses, 2 * intervalMs + SLACK_MS), 'expired uploads stay'));
}

/** `graceMs` is how long a claim holds. */
export async function sweep(store: FileStore, uses: Pick<FileUses, 'find'>, graceMs: number): Promise<void> {
  const startedAt = Date.now();
  const ids = await store.ids();
  if (ids.size === 0) return;
  const expired = [...ids].filter((id) => expiryOf(id) < startedAt);
  const claimants: string[] = [];
  for (const id of expired) claimants.push((await store.claimOn(id))?.run ?? '');

  const used = await uses.find(claimants.filter(Boolean));
  for (const [id, run] of used) if (ids.has(id)) await store.claim(id, run);
  for (const id of expired.filter((each) => !used.has(each))) {
    const claim = await store.claimOn(id);
    if (!claim || claim.at < startedAt - graceMs) await store.release(id);
  }
}

// Has a host take its turns at removing the files that nothing needs.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Flows } from '../flows/flows.ts';
import type { Sweeper } from '../store/sweep.ts';
import type { Parts } from './wiring.ts';

/** A host's start is left alone, and hosts that start together do not take their turns together. */
const FIRST_TURN_MS = { least: 30_000, most: 60_000 };

/** Goes on until the host stops. While Temporal or the store cannot be read, every file stays. */
export function keepSweeping(parts: Parts, flows: () => Flows | undefined): void {
  const { files, log, lifeCycle } = parts;
  const { stopping } = lifeCycle;
  const { least, most } = FIRST_TURN_MS;
  const repeat = async (work: () => Promise<void>, failure: string): Promise<void> => {
    let waitMs = Math.min(files.sweepIntervalMs, least + Math.random() * (most - least));
    for (let last: string | undefined; ; waitMs = files.sweepIntervalMs) {
      await sleep(waitMs, undefined, { signal: stopping, ref: false }).catch(() => {});
      if (stopping.aborted) return;
      const reason = await work().catch((error: Error) => error.message);
      if (reason && reason !== last && !stopping.aborted) log.warn('%s: %s', failure, reason);
      last = reason ?? undefined;
    }
  };
  let sweeper: Sweeper | undefined;
  void repeat(async () => flows()?.claimForMemory(), 'the files of runs in memory cannot be claimed');
  void repeat(async () => {
    if (parts.temporal.state !== 'disconnected') await (sweeper ??= await sweeperOf(parts)).takeTurn();
  }, 'expired files stay');
}

async function sweeperOf({ store, files, temporal, settings }: Parts): Promise<Sweeper> {
  const { NO_RUNS, Sweeper } = await import('../store/sweep.ts');
  if (temporal.state === 'off') return new Sweeper(store, files, NO_RUNS);
  const { UsesInTemporal } = await import('../operations/file-uses.ts');
  return new Sweeper(store, files, new UsesInTemporal(temporal.server(), settings.service, files));
}

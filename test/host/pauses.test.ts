import { Client, Connection } from '@temporalio/client';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { Pauses } from '../../src/host/pauses.ts';
import { TemporalPlace } from '../../src/plugins/state/temporal.ts';
import type { Pause } from '../../src/resources/backlogs.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';

function service() {
  const name = uniqueQueue();
  const server = {
    client: new Client({ connection: Connection.lazy({ address: temporalAddress() }) }),
    closing: new AbortController().signal,
  };
  const stored = server.client.workflow.getHandle(`riser-state/${name}/pauses`);
  const errors: string[] = [];
  const log = pino({ level: 'error' }, { write: (line) => errors.push(line) });
  onTestFinished(async () => {
    await stored.terminate().catch(() => {});
    await server.client.connection.close();
  });
  return { name, server, stored, errors, host: () => new Pauses(server, name, log) };
}

const pause = (activity: string): Pause => ({ activity, plugin: 'shop', by: 'ada', at: '2027-01-01T00:00:00.000Z' });

test('commands on several hosts at once lose nothing, and a host that starts later knows them all', async () => {
  const { host } = service();
  const [first, second] = [host(), host()];
  const seen: boolean[] = [];
  await first.update(() => [pause('Old')]);
  first.onChange(() => seen.push(first.has('Old')));
  await Promise.all([
    ...['A', 'B', 'C'].map((name, index) => (index % 2 ? first : second).update((all) => [...all, pause(name)])),
    second.update((all) => all.filter(({ activity }) => activity !== 'Old')),
  ]);
  const later = host();
  await Promise.all([later.follow(), first.follow()]);
  expect(later.all).toEqual(['A', 'B', 'C'].map(pause));
  expect(first.all).toEqual(later.all);
  expect(seen.at(-1)).toBe(false);
});

test('a service that pauses nothing writes nothing, and neither does a repeat', async () => {
  const { host, stored } = service();
  const pauses = host();
  await pauses.follow();
  await pauses.update(() => []);
  await expect(stored.describe()).rejects.toThrow('not found');
  await pauses.update(() => [pause('A')]);
  const { runId } = await stored.describe();
  await pauses.update(() => [pause('A')]);
  expect((await stored.describe()).runId).toBe(runId);
});

test('a host that cannot read the stored value says so once, and keeps to what it knew', async () => {
  const { host, server, name, errors } = service();
  const pauses = host();
  await pauses.update(() => [pause('A')]);
  await new TemporalPlace(server.client, name, 'pauses').write({ serial: 2, value: '{', inTemporal: true });
  await pauses.follow();
  await pauses.follow();
  expect(pauses.has('A')).toBe(true);
  expect(errors).toEqual([expect.stringContaining('the paused activities cannot be read')]);
});

import { randomUUID } from 'node:crypto';
import { Client, Connection } from '@temporalio/client';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { FolderPlace } from '../../../src/plugins/state/folder.ts';
import type { Place } from '../../../src/plugins/state/place.ts';
import { SharedValue } from '../../../src/plugins/state/shared-value.ts';
import { TemporalPlace } from '../../../src/plugins/state/temporal.ts';
import { project } from '../../support/project.ts';
import { temporalAddress } from '../../support/temporal.ts';

const client = new Client({ connection: Connection.lazy({ address: temporalAddress() }) });
const log = { debug() {}, info() {}, warn() {}, error() {} };
const never = (): never => expect.unreachable('a value was made twice');

afterAll(() => client.connection.close());

const inFolder = () => new FolderPlace(project().dir, 'key');

function inTemporal() {
  const service = randomUUID();
  const entry = client.workflow.getHandle(`riser-state/${service}/key`);
  onTestFinished(async () => {
    await entry.terminate().catch(() => {});
  });
  return new TemporalPlace(client, service, 'key');
}

function valueIn(folder: Place, temporal?: Place, rest = {}) {
  const value = new SharedValue({
    folder,
    lastRead: inFolder(),
    temporal,
    log,
    stopping: new AbortController().signal,
    ...rest,
  });
  onTestFinished(() => value.close());
  return value;
}

describe.each([
  ['a folder', inFolder, (place: Place, rest = {}) => valueIn(place, undefined, rest)],
  ['Temporal', inTemporal, (place: Place, rest = {}) => valueIn(inFolder(), place, rest)],
] as const)('in %s', (_name, placeOf, hostOn) => {
  test('of all who saw one value, one replaces it, and a failure leaves it to the next', async () => {
    const place = placeOf();
    const hosts = [1, 2, 3, 4].map(() => hostOn(place));
    let made = 0;
    const make = async () => (++made === 1 ? Promise.reject(new Error('no')) : `value ${made}`);
    const first = await Promise.all(hosts.map((host) => host.replace(undefined, make).catch(() => 'failed')));
    expect(first.map(String).sort()).toEqual(['failed', 'value 2', 'value 2', 'value 2']);
    const second = await Promise.all(hosts.map((host) => host.replace('value 2', make)));
    expect([new Set(second), await hostOn(place).read()]).toEqual([new Set(['value 3']), 'value 3']);
  });

  test('a renewal shows, only its holder releases a lock, and one that is left behind is broken', async () => {
    const place = placeOf();
    const id = (await place.lock())!;
    const before = (await place.holder())!;
    await place.renew(id);
    await place.unlock(randomUUID());
    expect([await place.lock(), (await place.holder())!.renewal > before.renewal]).toEqual([undefined, true]);
    expect(await hostOn(place, { staleMs: 200 }).replace(undefined, () => 'made')).toBe('made');
    expect(await place.holder()).toBeUndefined();
  });
});

test('a value that Temporal did not take is tried again, and passed on after a restart', async () => {
  const [folder, temporal] = [inFolder(), inTemporal()];
  const write = vi.spyOn(temporal, 'write').mockRejectedValueOnce(new Error('down'));
  const running = valueIn(folder, temporal);
  expect(await running.replace(undefined, () => 'first')).toBe('first');
  expect(await valueIn(inFolder(), temporal).replace(undefined, never)).toBe('first');
  await running.close();

  write.mockRejectedValueOnce(new Error('down'));
  vi.spyOn(temporal, 'unlock').mockRejectedValueOnce(new Error('down'));
  const stopping = valueIn(folder, temporal, { stopping: AbortSignal.abort() });
  await stopping.replace('first', () => 'second');
  await stopping.close();
  expect((await temporal.read())?.value).toBe('first');

  expect(await valueIn(folder, temporal, { staleMs: 1000 }).read()).toBe('second');
  expect(await valueIn(inFolder(), temporal).replace('first', never)).toBe('second');
});

test('while Temporal is down, a host reads what it last saw, and makes nothing', async () => {
  const temporal = inTemporal();
  await valueIn(inFolder(), temporal).replace(undefined, () => 'first');
  const other = valueIn(inFolder(), temporal);
  await other.read();
  vi.spyOn(temporal, 'read').mockRejectedValue(new Error('down'));
  expect(await other.read()).toBe('first');
  await expect(other.replace('first', never)).rejects.toThrow('down');
});

test("a check goes on from the hosts' value, and from no other", async () => {
  const [folder, temporal] = [inFolder(), inTemporal()];
  const isVisitor = { isVisitor: true };
  await expect(valueIn(folder, temporal, isVisitor).replace(undefined, never)).rejects.toThrow('start a host first');
  await valueIn(folder, temporal).replace(undefined, () => 'first');
  await expect(valueIn(folder, undefined, isVisitor).replace('first', never)).rejects.toThrow('TEMPORAL_ADDRESS');
  expect(await valueIn(folder, temporal, isVisitor).replace('first', () => 'second')).toBe('second');
});

test.each([
  ['{"format":2}', 'upgrade Riser'],
  ['{"format":1,"serial":1,"val', 'is damaged'],
])('an entry that cannot be read is not taken for none: %s', async (text, message) => {
  const value = valueIn(new FolderPlace(project({ 'key.json': text }).dir, 'key'));
  await expect(value.replace(undefined, never)).rejects.toThrow(message);
});

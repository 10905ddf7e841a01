// What a host does with payloads that differ from an adopted worker's types, and `@temporalio/activity` in other plugins.
import { fileURLToPath } from 'node:url';
import { Client } from '@temporalio/client';
import { RawValue } from '@temporalio/common';
import { describe, expect, test } from 'vitest';
import { writeCall } from '../../src/envelope/payloads.ts';
import { plugin } from '../support/project.ts';
import { type Json, startForAll } from '../support/riser.ts';
import { Service } from '../workflows/support.ts';
import { FlippingCodec } from './fixtures/existing/codec.ts';

const fixture = (path: string) => fileURLToPath(new URL(path, import.meta.url));

const typed = (name: string) => `
  interface Order { id: string; lines: { cents: number }[]; note?: string }
  export async function ${name}(order: Order, file?: Uint8Array): Promise<{ order: Order; size: number }> {
    return { order, size: file?.length ?? 0, ...(order.note === 'leak' && { internal: true }) };
  }`;

const OWN = `import { activityInfo, CancelledFailure, CompleteAsyncError, getClient, heartbeat, log, sleep } from '@temporalio/activity';
export async function Resumes() {
  const { attempt, heartbeatDetails, activityType } = activityInfo();
  log.warn('in the attempt', { number: attempt });
  if (attempt > 1) return { activityType, heartbeatDetails };
  heartbeat({ page: 3 });
  throw new Error('not yet');
}
export async function Sleeps() {
  await sleep('1 minute').catch((error) => log.info('woken', { by: error instanceof CancelledFailure && error.message }));
}
export function Later() {
  const [client, { taskToken }] = [getClient(), activityInfo()];
  setTimeout(() => client.activity.complete(taskToken, { done: true }), 200);
  throw new CompleteAsyncError();
}`;

const tallying = (settings: object) => ({
  triggers: { go: { route: { method: 'POST', path: `/tally-${Object.keys(settings).length}`, ...settings } } },
  steps: { count: { activity: 'tally', input: 'go.body' }, answer: { reply: { body: 'count' } } },
});

const service = new Service({
  'plugins/watched/plugin.yaml': { calling: 'temporal' },
  'plugins/watched/index.ts': typed('watched'),
  'plugins/enforced/plugin.yaml': { calling: 'temporal', enforce: true },
  'plugins/enforced/index.ts': typed('enforced'),
  'plugins/nested/plugin.yaml': { calling: 'temporal' },
  'plugins/nested/index.ts': `export async function nested(_patch: { nickname?: string }): Promise<{ data: Uint8Array }> {
    return { data: Uint8Array.of(1) };
  }`,
  'plugins/hidden/plugin.yaml': {
    calling: 'temporal',
    enforce: true,
    payloadCodec: `${fixture('fixtures/existing/codec.ts')}#FlippingCodec`,
    failureConverter: fixture('../workflows/fixtures/existing/converters.cjs'),
  },
  'plugins/hidden/index.ts': `export async function tally(counts: Record<string, number>) { return counts; }
    export async function decline(card: string): Promise<void> { throw new Error('declined ' + card); }
    export async function crash(card: string): Promise<void> {
      await new Promise(() => setTimeout(() => { throw new Error('bad card ' + card); }));
    }`,
  'flows/recorded.yaml': tallying({}),
  'flows/unrecorded.yaml': tallying({ recorded: false }),
  ...plugin('own', OWN),
});
startForAll(service);

let serial = 0;
function call(type: string, ...args: unknown[]): Promise<Json> {
  const options = { id: service.id(`${serial++}`), taskQueue: service.name, startToCloseTimeout: '1m', args };
  return service.temporal.activity.execute(type, options);
}

async function mismatchesOf(name: string) {
  const { mismatches } = (await service.host.request(`/v1/stats/activities/${name}`)).body;
  return mismatches.map(({ role, kind, path, count }: Json) => `${role} ${kind} ${path} ${count}`).sort();
}

test('payloads pass untouched, and each difference is counted by its path', async () => {
  const stray = {
    id: 'a',
    lines: [
      { cents: 1, tax: 0 },
      { cents: 2, tax: 0 },
    ],
  };
  const unfit = { id: 7, lines: [] };
  expect(await call('watched', stray, Uint8Array.of(1), 'spare')).toEqual({ order: stray, size: 1 });
  expect(await call('watched', unfit)).toEqual({ order: unfit, size: 0 });
  await expect
    .poll(() => mismatchesOf('watched'))
    .toEqual([
      'input invalid /0/id 1',
      'input unknown /0/lines/*/tax 2',
      'input unknown /2 1',
      'output invalid /order/id 1',
      'output unknown /order/lines/*/tax 2',
    ]);
  await service.host.logged('in the input of watched, /0/id does not fit its type');
  expect((await service.host.request('/metrics')).body).toMatch(
    /riser_mismatches_total\{.*activity="[\w-]+\.watched".*role="input".*kind="unknown".*\} 3/,
  );
});

test('with enforce, unknown fields are dropped and a misfit is refused for good', async () => {
  const order = { id: 'a', lines: [], note: 'leak' };
  expect(await call('enforced', { ...order, spare: 1 }, Uint8Array.of(1, 2))).toEqual({ order, size: 2 });
  await expect(call('enforced', { id: 7, lines: [] })).rejects.toMatchObject({
    cause: { nonRetryable: true, message: expect.stringContaining('/0/id must be a string') },
  });
  await expect(call('enforced')).rejects.toMatchObject({
    cause: { message: expect.stringContaining('/0 is a required argument') },
  });
  expect((await service.host.call('enforced', { id: 7, lines: [] })).body.code).toBe('bad-input');
});

test('a null that enforce would drop is counted, and bytes inside a result are not', async () => {
  await call('nested', { nickname: null });
  await expect.poll(() => mismatchesOf('nested')).toEqual(['input unknown /0/nickname 1']);
});

test("with a codec, the host's own failures tell Temporal nothing of a payload", async () => {
  const client = new Client({
    connection: service.temporal.connection,
    dataConverter: { payloadCodecs: [new FlippingCodec()] },
  });
  const calls = { tally: { 'private-key': 'five' }, crash: 'private-card' };
  for (const [type, argument] of Object.entries(calls)) {
    const options = {
      id: service.id(type),
      taskQueue: service.name,
      startToCloseTimeout: '1m',
      retry: { maximumAttempts: 1 },
    };
    const { cause } = await client.activity
      .execute(type, { ...options, args: [argument] })
      .then(expect.unreachable as never, (error) => error);
    expect(cause.message).toContain("The host's log has the cause");
    expect(JSON.stringify([cause.message, cause.stack, cause.details])).not.toContain('private-');
    await service.host.logged(({ msg }) => msg.includes(type) && msg.includes('private-'));
  }
  expect((await service.host.run('decline', ['4242'])).body.detail).toBe('declined 4242');

  const options = { id: service.id('lacking'), taskQueue: service.name, startToCloseTimeout: '1m' };
  await expect(client.activity.execute('lacking', { ...options, retry: { maximumAttempts: 1 } })).rejects.toMatchObject(
    {
      cause: { type: 'riser.UnknownActivity', details: [] },
    },
  );
});

test('no flow or binding records in plain text what a codec hides', async () => {
  for (const name of ['recorded', 'unrecorded'])
    await service.host.logged(({ flow, msg }) => flow === name && msg.includes('needs-sealing'));
  const envelope = writeCall({ activity: 'tally', payload: Buffer.from('{}'), binding: 'b', step: 's', metadata: {} });
  await expect(call('tally', RawValue.fromPayload(envelope))).rejects.toMatchObject({
    cause: { nonRetryable: true, message: expect.stringContaining('give the host a key') },
  });
});

describe('in a plugin that is not adopted, @temporalio/activity', () => {
  test('logs, and resumes from a heartbeat', async () => {
    expect((await service.host.run('Resumes')).body).toEqual({
      activityType: 'Resumes',
      heartbeatDetails: { page: 3 },
    });
    expect(await service.host.logged('in the attempt')).toMatchObject({ plugin: 'own', level: 'warn', number: 1 });
  });

  test('wakes a sleep at the deadline of a direct call', async () => {
    expect((await service.host.call('Sleeps', {}, { timeout: '1s' })).body.code).toBe('deadline');
    expect(await service.host.logged('woken')).toMatchObject({ by: 'TIMED_OUT' });
  });

  test('completes from outside, by the client that it gives', async () => {
    expect((await service.host.run('Later')).body).toEqual({ done: true });
  });
});

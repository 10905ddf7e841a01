// The same calls go to a plain worker and to a host that has adopted its code.
import { cpSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker, type WorkerOptions } from '@temporalio/worker';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { Json } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';
import { Service } from '../workflows/support.ts';
import * as activities from './fixtures/existing/activities.ts';
import { options } from './fixtures/existing/options.ts';

Runtime.install({ logger: new DefaultLogger('ERROR') });

type Case = [type: string, args: unknown[], options?: Json];

const TWICE = { retry: { maximumAttempts: 2, initialInterval: 1 } };
const CANCELLED = { isCancelled: true, heartbeatTimeout: '20s' };
const BYTES = Uint8Array.of(0, 30, 255, 10);

const SHARED: Record<string, Case> = {
  'arguments by position': ['chargeCard', ['4242', 900, 'é\u001e']],
  undefined: ['echo', [undefined]],
  bytes: ['reverse_bytes', [BYTES]],
  'a final failure with details': ['fail', ['final'], TWICE],
  'heartbeat details': ['resume', [BYTES], TWICE],
  'completion from outside': ['later', [{ done: true }]],
};

const OF_A_MODULE: Record<string, Case> = {
  ...SHARED,
  'no argument': ['echo', []],
  null: ['echo', [null]],
  'kinds of argument': ['kinds', [undefined, null, BYTES, 1, '']],
  'arguments that do not fit, and one too many': ['chargeCard', [{ unknown: 1 }, 'many', null, 4]],
  'a date': ['dated', []],
  'a result that is not JSON': ['unwritable', []],
  'the name setup': ['setup', []],
  'the name describe': ['describe', []],
  ...Object.fromEntries(
    ['plain', 'subclass', 'caused', 'text', 'object', 'nothing', 'delayed', 'unasked'].map((how) => [
      `a throw: ${how}`,
      ['fail', [how]],
    ]),
  ),
  'a retry': ['failOnce', [], TWICE],
  nonRetryableErrorTypes: ['failOnce', [], { retry: { ...TWICE.retry, nonRetryableErrorTypes: ['CardDeclined'] } }],
  activityInfo: ['info', []],
  ...Object.fromEntries(
    ['rethrows', 'aborts', 'finishes', 'fails'].map((how) => [
      `a cancellation: it ${how}`,
      ['cancellable', [how], CANCELLED],
    ]),
  ),
  'a time-out': ['silent', [], { startToCloseTimeout: '1s' }],
  'a missed heartbeat': ['silent', [], { heartbeatTimeout: '1s' }],
};

const SETUPS = [
  { name: 'a module', descriptor: { main: 'activities.ts' }, given: { activities }, cases: OF_A_MODULE },
  {
    name: "a worker's program, with a factory, an interceptor and a codec",
    descriptor: { worker: 'worker.ts', payloadCodec: 'codec.ts#FlippingCodec' },
    given: options as Partial<WorkerOptions>,
    cases: { ...SHARED, 'the factory and the interceptor': ['named', []] as Case },
  },
];

let lastStart: Promise<unknown> = Promise.resolve();

/** Temporal loses a task whose start it takes over a second to record, as it may in a burst when it is emulated. */
function inTurn<T>(start: () => Promise<T>): Promise<T> {
  const started = lastStart.then(start);
  lastStart = started.catch(() => {}).then(() => sleep(100));
  return started;
}

/** All that a caller can tell of an error, but for its stack. */
function shapeOf(error: Json): Json {
  const { name, message, type, nonRetryable, details, nextRetryDelay, category, timeoutType } = error;
  const delay = error.failure?.applicationFailureInfo?.nextRetryDelay?.toJSON();
  const cause = error.cause && shapeOf(error.cause);
  return { name, message, type, nonRetryable, details, nextRetryDelay, delay, category, timeoutType, cause };
}

describe.each(SETUPS)('$name', ({ descriptor, given, cases }: Json) => {
  const service = new Service({ 'plugins/existing/plugin.yaml': { calling: 'temporal', ...descriptor } });
  const client = new Client({ connection: service.temporal.connection, dataConverter: given.dataConverter });
  const plainQueue = uniqueQueue('plain');
  let stopPlain: () => Promise<void>;

  beforeAll(async () => {
    cpSync(new URL('fixtures/existing', import.meta.url), service.project.path('plugins/existing'), {
      recursive: true,
    });
    const connection = await NativeConnection.connect({ address: temporalAddress() });
    const worker = await Worker.create({
      ...given,
      connection,
      taskQueue: plainQueue,
      maxHeartbeatThrottleInterval: '1s',
    });
    const running = worker.run();
    stopPlain = () => (worker.shutdown(), running.then(() => connection.close()));
    await service.start();
  });
  afterAll(() => Promise.all([stopPlain(), service.close()]));

  async function outcomeOn(taskQueue: string, name: string, [type, args, { isCancelled, ...more } = {}]: Case) {
    const defaults = { id: `${taskQueue}/${name}`, startToCloseTimeout: '60s', retry: { maximumAttempts: 1 } };
    const handle = await inTurn(() => client.activity.start(type, { ...defaults, taskQueue, args, ...more }));
    if (isCancelled) {
      while (!(await handle.describe()).lastHeartbeatTime) await sleep(200);
      await handle.cancel('enough');
    }
    return handle.result().then(
      (result) => ({ result }),
      (error) => ({ failure: shapeOf(error.cause) }),
    );
  }

  test.concurrent.for(Object.entries<Case>(cases))('%s', async ([name, call], { expect }) => {
    const [plain, adopted] = await Promise.all([plainQueue, service.name].map((queue) => outcomeOn(queue, name, call)));
    expect(adopted).toStrictEqual(plain);
    // Two workers that both took no task would agree too.
    expect(JSON.stringify(plain)).not.toMatch(call[0] === 'silent' ? /"result"/ : /TimeoutFailure|NotFoundError/);
  });

  test('a caller of JSON gives a list of arguments, or the only one', async () => {
    expect((await service.host.call('chargeCard', ['4242', 900])).body).toEqual({ card: '4242', cents: 900 });
    expect((await service.host.run('echo', { city: 'Oslo' })).body).toEqual({ city: 'Oslo' });
    expect((await service.host.call('info')).body).toMatchObject({ activityType: 'info', inWorkflow: false });
    expect(await service.host.logged('asked')).toMatchObject({ plugin: 'existing', activity: 'info' });
    expect((await service.host.call('later', [1])).status).not.toBe(200);
  });

  if (descriptor.worker) {
    test('a durable call gives Temporal only what the codec has encoded', async () => {
      const run = (input: unknown) => service.host.run('chargeCard', input, { headers: { 'idempotency-key': 'once' } });
      expect((await run(['4242', 900])).body).toEqual({ card: '4242', cents: 900 });
      expect((await run(['4242', 900])).body).toEqual({ card: '4242', cents: 900 });
      expect((await run(['4242', 901])).body).toMatchObject({ code: 'key-reused' });
      const id = `${service.name}/chargeCard/once`;
      expect(await (await client.activity.getHandle(id).describe({ includeInput: true })).getInput()).toEqual([
        '4242',
        900,
      ]);
      expect(await client.activity.getHandle(id).result()).toEqual({ card: '4242', cents: 900 });
      expect((await service.host.run('fail', ['final'])).body).toMatchObject({ code: 'non-retryable' });
    });

    test("the program's own clean-up runs when the host stops", async () => {
      expect(service.host.logs.map(({ msg }) => msg)).not.toContain('cleaned up');
      await service.host.stop();
      expect(service.host.logs.map(({ msg }) => msg)).toContain('cleaned up');
    });
  }
});

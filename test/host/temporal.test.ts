import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { HostProcess } from '../support/riser.ts';
import { temporalAddress, temporalCli, uniqueQueue } from '../support/temporal.ts';
import { startCaller } from './caller.ts';

const CODE = `import { isMainThread } from 'node:worker_threads';
import { ApplicationFailure } from '@temporalio/common';
import { nonRetryable, retryAfter } from 'riser-host/plugin';

export const Add = ({ a, b }) => ({ sum: a + b, undeclared: 'must not leave' });
export const Echo = (input) => input;
export const Raw = (bytes) => Buffer.concat([Buffer.from('{"got":'), bytes, Buffer.from('}')]);
export const Whoami = (_input, ctx) => ({ ...ctx.info, leftMs: ctx.info.deadline - Date.now(), isMainThread });
export const Step = () => ({ ran: true });
export const Final = () => { throw nonRetryable(retryAfter(new Error('card declined', { cause: 'by the bank' }), 5)); };
export const Plain = (_input, ctx) => { throw new RangeError('attempt ' + ctx.info.attempt); };
export const Own = () => {
  throw ApplicationFailure.create({ message: 'out of stock', type: 'Stock', nonRetryable: true, details: [{ sku: 7 }, 'x'], cause: new TypeError('deeper') });
};
export const BadOutput = () => ({ n: 'seven' });
export const Huge = () => ({ text: 'x'.repeat(1_700_000) });
export function Later({ ms }, ctx) {
  const [failedAt] = ctx.heartbeatDetails;
  if (failedAt) return { waitedMs: Date.now() - failedAt };
  ctx.heartbeat(Date.now());
  throw retryAfter(new Error('busy'), ms);
}
export function Resume(_input, ctx) {
  if (ctx.info.attempt > 1) return { details: ctx.heartbeatDetails, attempt: ctx.info.attempt };
  for (let done = 1; done <= 1000; done++) ctx.heartbeat({ done }, 'rows');
  throw new Error('interrupted');
}
export async function UntilCancelled(_input, ctx) {
  ctx.log.info('waiting');
  while (!ctx.signal.aborted) {
    ctx.heartbeat();
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  ctx.log.info('cleaned up');
  throw ctx.signal.reason;
}`;

const integer = { type: 'integer' };
const files = {
  ...plugin('kit', CODE, {
    activities: {
      Add: {
        input: { type: 'object', required: ['a'], properties: { a: integer, b: integer } },
        output: { type: 'object', properties: { sum: integer } },
      },
      Raw: { raw: true, input: { type: 'object', properties: { id: integer, name: { type: 'string' } } } },
      Step: { private: true },
      BadOutput: { output: { type: 'object', properties: { n: integer } } },
    },
  }),
  ...plugin(
    'frozen',
    'export const Warm = () => ({}); export function Freeze(_input, ctx) { ctx.heartbeat(); for (;;); }',
  ),
};

const service = uniqueQueue();
const dir = new Project(files);
let host: HostProcess;
let caller: Awaited<ReturnType<typeof startCaller>>;

beforeAll(async () => {
  [host, caller] = await Promise.all([
    HostProcess.start(dir.dir, { temporal: temporalAddress(), service }),
    startCaller(service),
  ]);
});
afterAll(async () => {
  await Promise.all([host.stop(), caller.stop()]);
  dir.remove();
});

const messageType = 'backplane.v1.ActivityCall';
const envelope = (data: string) => ({ wire: { encoding: 'json/protobuf', messageType, data } });
const outputOf = ({ result }) => JSON.parse(atob(JSON.parse(result.wire.data).payload));
const retries = (maximumAttempts: number, initialInterval = '10ms') => ({
  retry: { maximumAttempts, initialInterval },
});

// By itself, because the command gives up if the server is busy for a moment.
test("Temporal's own command line can call an activity", async () => {
  const flags = [
    '--address',
    temporalAddress(),
    '--task-queue',
    service,
    '--type',
    'Add',
    '--activity-id',
    `${service}-cli`,
  ];
  const args = ['activity', 'execute', ...flags, '--start-to-close-timeout', '60s', '--input', '{"a":20,"b":22}'];
  const { stdout } = await promisify(execFile)(temporalCli(), args);
  expect(stdout).toContain('{"sum":42}');
});

describe.concurrent('the envelope', () => {
  test('json/protobuf is answered in kind, with the payload and nothing else', async () => {
    // {"a":1,"b":2,"c":3}
    const call = envelope('{"activity":"svc.Add","payload":"eyJhIjoxLCJiIjoyLCJjIjozfQ==","addedLater":{"x":1}}');
    expect(await caller.call('Add', [call])).toEqual({
      result: {
        wire: {
          encoding: 'json/protobuf',
          messageType: 'backplane.v1.ActivityResult',
          data: '{"payload":"eyJzdW0iOjN9"}',
        },
      },
    });
  });

  test('binary/protobuf is answered in kind, past fields that are unknown', async () => {
    const data = '\x0a\x03Add' + '\x78\x2a' + '\x12\x07{"a":4}' + '\xa2\x06\x02hi';
    expect(await caller.call('Add', [{ wire: { encoding: 'binary/protobuf', messageType, data } }])).toEqual({
      result: {
        wire: { encoding: 'binary/protobuf', messageType: 'backplane.v1.ActivityResult', data: '\x0a\x09{"sum":4}' },
      },
    });
  });

  test('plain JSON gets plain JSON, even when it looks like an envelope', async () => {
    const input = { activity: 'Echo', payload: 'e30=' };
    expect(await caller.call('Echo', [input])).toEqual({ result: input });
  });

  test('no argument, and an envelope with no payload, are {}', async () => {
    expect(await caller.call('Echo', [])).toEqual({ result: {} });
    expect(outputOf(await caller.call('Echo', [envelope('{}')]))).toEqual({});
  });

  test.for([
    ['a payload that is not base64', [envelope('{"payload":"{not base64}"}')], 'payload is not base64'],
    ['an unknown encoding', [{ wire: { encoding: 'binary/plain', data: 'x' } }], '"binary/plain" cannot be read'],
    ['two arguments', [{}, {}], 'one argument, not 2'],
  ] as const)('%s is a final error', async ([, args, words]) => {
    const { failure } = await caller.call('Echo', [...args]);
    expect(failure).toMatchObject({ nonRetryable: true, message: expect.stringContaining(words) });
  });

  test('a raw handler gets pruned bytes with every digit, and nothing filled in', async () => {
    const call = envelope(`{"payload":"${btoa('{"id":9007199254740993,"extra":1}')}"}`);
    const { result } = await caller.call('Raw', [call]);
    expect(atob(JSON.parse(result.wire.data).payload)).toBe('{"got":{"id":9007199254740993}}');
  });
});

describe.concurrent('ctx', () => {
  test('info tells who calls, and the handler is in a worker thread', async () => {
    const call = envelope(
      '{"binding":"shop.Notify@3","step":"send[2]","attempt":9,"key":"no","metadata":{"tenant":"t1"}}',
    );
    const run = await caller.start('Whoami', [call]);
    const info = outputOf(await run.result());
    expect(info).toMatchObject({
      attempt: 1,
      binding: 'shop.Notify@3',
      step: 'send[2]',
      key: `${run.workflowId}/1`,
      metadata: { tenant: 't1' },
      isMainThread: false,
    });
    expect(info.leftMs).toBeGreaterThan(30_000);
    expect(info.leftMs).toBeLessThanOrEqual(60_000);
  });

  test("the key is new after the caller's continueAsNew and in its retry, unless it names the call", async () => {
    const workflowId = `${service}-renews`;
    const args = [{ taskQueue: service, keys: [] }];
    const options = {
      workflowId,
      taskQueue: caller.taskQueue,
      args,
      retry: { initialInterval: 1, maximumAttempts: 2 },
    };
    const keys = await caller.client.workflow.execute('Renews', options);
    const [named, later] = [`${workflowId}/invoice`, expect.stringMatching(/-renews\/[\da-f-]{36}\/1$/)];
    expect(keys).toEqual([`${workflowId}/1`, named, later, named, later, named]);
    expect(new Set(keys).size).toBe(4);
  });

  test('outside a workflow the key is the activity id', async () => {
    const options = { id: `${service}-alone`, taskQueue: service, startToCloseTimeout: '60s' } as const;
    expect(await caller.client.activity.execute('Whoami', options)).toMatchObject({
      key: options.id,
      binding: '',
      step: '',
    });
  });

  test('the last heartbeat comes back on the next attempt', async () => {
    expect(await caller.call('Resume', [], retries(2))).toEqual({
      result: { details: [{ done: 1000 }, 'rows'], attempt: 2 },
    });
  });

  test('a cancellation aborts the signal, and is reported once the handler has cleaned up', async () => {
    const run = await caller.start('UntilCancelled', [], { cancellationType: 'WAIT_CANCELLATION_COMPLETED' });
    await host.logged('waiting');
    await run.signal('cancel');
    expect(await run.result()).toMatchObject({ failure: { name: 'CancelledFailure' } });
    expect(await host.logged('cleaned up')).toMatchObject({
      plugin: 'kit',
      activity: 'UntilCancelled',
      key: `${run.workflowId}/1`,
    });
  });

  test("a frozen thread is not hidden from Temporal's heartbeat time-out, and is then ended", async () => {
    // An attempt that times out while its thread is starting never begins.
    await host.call('Warm', {});
    const { failure } = await caller.call('Freeze', [], { heartbeatTimeout: '6s', startToCloseTimeout: '10m' });
    expect(failure).toMatchObject({ name: 'TimeoutFailure', timeoutType: 'HEARTBEAT' });
    expect(await host.logged(/still blocked its thread/)).toMatchObject({ plugin: 'frozen' });
  });
});

describe.concurrent('errors', () => {
  test('nonRetryable is final, wins over retryAfter, and has no cause to hide its message', async () => {
    const { failure } = await caller.call('Final', [], retries(3));
    expect(failure).toMatchObject({ type: 'backplane.NonRetryable', nonRetryable: true });
    expect(failure.message).toBe(`${service}.Final: card declined: by the bank`);
    expect(failure.cause).toBeUndefined();
  });

  test("any other error is retried, and its stack points at the author's line", async () => {
    const { failure } = await caller.call('Plain', [], retries(3));
    expect(failure).toMatchObject({ message: `${service}.Plain: attempt 3`, type: 'RangeError', nonRetryable: false });
    expect(failure.stack).toContain(`${dir.path('plugins/kit/index.ts')}:11:`);
  });

  test('an ApplicationFailure passes as it is', async () => {
    expect((await caller.call('Own', [], retries(3))).failure).toMatchObject({
      message: 'out of stock',
      type: 'Stock',
      nonRetryable: true,
      details: [{ sku: 7 }, 'x'],
      cause: { message: 'deeper', type: 'TypeError' },
    });
  });

  test.for([
    ['its own delay, when that is longer', 3000, '10ms'],
    ["the caller's back-off, when that is longer", 10, '3s'],
    ["the caller's back-off, when the delay is not positive", 0, '3s'],
  ] as const)('retryAfter waits for %s', async ([, ms, backoff]) => {
    const { result } = await caller.call('Later', [{ ms }], retries(2, backoff));
    // The server takes up to a fifth off a back-off that it works out itself.
    expect(result.waitedMs).toBeGreaterThanOrEqual(ms > 0 ? 3000 : 2400);
  });

  test('bad input is final, in the words that the platform uses, with every violation', async () => {
    const { failure } = await caller.call('Add', [{ b: 'two' }], retries(3));
    expect(failure).toMatchObject({ type: 'backplane.NonRetryable', nonRetryable: true });
    expect(failure.message).toContain(`${service}.Add: activity Add: decode: `);
    expect(failure.details[0].violations.map(({ path }) => path).sort()).toEqual(['/a', '/b']);
  });

  test('bad output is final', async () => {
    const { failure } = await caller.call('BadOutput', [], retries(3));
    expect(failure).toMatchObject({
      nonRetryable: true,
      details: [{ code: 'bad-output', violations: [{ path: '/n' }] }],
    });
  });

  test('a result too large for Temporal is a final error that gives its size', async () => {
    const { failure } = await caller.call('Huge', [envelope('{}')], retries(3));
    expect(failure).toMatchObject({ nonRetryable: true, message: expect.stringContaining('1,700,011 bytes') });
  });

  test('an unknown activity fails at once, and retryably', async () => {
    const { failure } = await caller.call('Missing', []);
    expect(failure).toMatchObject({ name: 'ApplicationFailure', type: 'riser.UnknownActivity', nonRetryable: false });
  });

  test('a critical field that the host does not know fails retryably; one that it knows passes', async () => {
    const call = (pointers: string) =>
      envelope(`{"payload":"${btoa('{"a":1}')}","metadata":{"must-understand":"${pointers}"}}`);
    expect((await caller.call('Add', [call('/a,/dryRun')])).failure).toMatchObject({
      type: 'riser.NotUnderstood',
      nonRetryable: false,
    });
    expect(outputOf(await caller.call('Add', [call('/a, /b')]))).toEqual({ sum: 1 });
  });

  test('a private activity serves a workflow, and is refused to a binding', async () => {
    expect(await caller.call('Step', [])).toEqual({ result: { ran: true } });
    const { failure } = await caller.call('Step', [envelope('{"binding":"shop.Notify@3"}')]);
    expect(failure).toMatchObject({ nonRetryable: true, message: expect.stringContaining('private') });
  });
});

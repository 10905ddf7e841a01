import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { ApplicationFailure } from '@temporalio/common';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { HostProcess, type Json } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';
import { TemporalSide } from './support/temporal-side.ts';
import { DirectClient, envelope, fromBase64, jsonIn, toBase64 } from './support/wire.ts';

const ASK = `.then((output) => ({ output }), (error) => ({ type: error.type, message: error.message }))`;
const output = { type: 'object', required: ['cents'], properties: { cents: { type: 'integer' } } };
const required = { required: true, timeout: '90s', output };
const integer = { type: 'integer', maximum: 100 };
const counts = {
  type: 'object',
  properties: {
    id: { type: 'string' },
    ratio: { type: 'number' },
    rows: { type: 'array', items: { type: 'object', properties: { n: { ...integer, nullable: true } } } },
    byName: { type: 'object', additionalProperties: integer },
  },
};
const folder = new Project({
  ...plugin(
    'shop',
    `export const FromHandler = ({ hook, input, options }, ctx) => ctx.callHook(hook, input, options)${ASK};
    export const Count = (input) => input;`,
    {
      activities: { FromHandler: { startToClose: '100s' }, Count: { input: counts } },
      workflows: {
        FromWorkflow: { expose: 'activity', startToClose: '100s' },
        Exposed: { expose: 'activity', input: counts },
        Declared: { input: counts },
      },
      hooks: {
        Price: required,
        Unbound: required,
        Broken: required,
        Slow: required,
        Optional: { timeout: '90s', output },
        Quoted: required,
      },
    },
  ),
  'plugins/shop/workflows.ts': `
    import { callHook } from 'riser-host/workflow';
    export const FromWorkflow = async ({ hook, input, options }) => callHook(hook, input, options)${ASK};
    export const Exposed = async (input) => input;
    export const Declared = async (input) => input;`,
});
const service = uniqueQueue();
const platform = new TemporalSide(service);
const calls: Json[] = [];
let host: HostProcess;
let grpcPort: number;
let unbind: (() => Promise<void>) | undefined;

beforeAll(async () => {
  const fail = (type: string, message: string) => () => {
    throw ApplicationFailure.nonRetryable(message, type);
  };
  unbind = await platform.bind({
    Price(call, messageType) {
      calls.push({ ...call, messageType });
      return { cents: fromBase64(call.payload).nights * 100, extra: 'é' };
    },
    Unbound: fail('backplane.NoBinding', 'no binding'),
    Broken: fail('backplane.StepFailed', 'step send: mail.Send: refused'),
    Slow: fail('backplane.Timeout', 'too late'),
    Optional: () => ({}),
    Quoted: () => ({ cents: '-12' }),
  });
  const env = { BACKPLANE_HOOKS_TRANSPORT: 'temporal', BACKPLANE_INTERNAL_PORT: '0' };
  host = await HostProcess.start(folder.dir, { service, temporal: temporalAddress(), env, args: ['--strict'] });
  grpcPort = (await host.logged('gRPC port open')).port;
});
afterAll(async () => {
  await Promise.all([host.stop(), unbind?.()]);
  await platform.close();
  folder.remove();
});

describe.concurrent.each(['FromHandler', 'FromWorkflow'])('a hook that no flow binds, called %s', (caller) => {
  const ask = async (hook: string, more = {}) => (await host.run(caller, { hook, input: {}, ...more })).body;

  test('goes to the platform as a HookCall, and its answer through the contract', async () => {
    const options = { metadata: { caller } };
    expect(await ask('Price', { input: { nights: 3 }, options })).toEqual({ output: { cents: 300 } });
    expect(calls.find(({ metadata }) => metadata.caller === caller)).toEqual({
      messageType: 'backplane.v1.HookCall',
      hook: `${service}.Price`,
      instance: `${service}-${hostname()}-${grpcPort}`,
      payload: btoa('{"nights":3}'),
      deadline: '90.000s',
      ...options,
    });
  });

  test.each([
    ['Unbound', { type: 'backplane.NoBinding', message: 'hook Unbound: no binding' }],
    ['Broken', { type: 'backplane.HookFailed', message: 'hook Broken: step send: mail.Send: refused' }],
    ['Slow', { type: 'backplane.Timeout', message: 'hook Slow: too late' }],
    ['Optional', { output: {} }],
    ['Quoted', { output: { cents: -12 } }],
  ])('%s ends as the platform says', async (hook, expected) => {
    expect(await ask(hook)).toEqual(expected);
  });
});

describe.concurrent('an integer that is written as a string', () => {
  const quoted = { id: '7', ratio: 0.5, rows: [{ n: '0' }, { n: 2 }], byName: { a: '-3' } };
  const read = { id: '7', ratio: 0.5, rows: [{ n: 0 }, { n: 2 }], byName: { a: -3 } };
  const plain = { metadata: { encoding: Buffer.from('json/plain') }, data: Buffer.from(JSON.stringify(quoted)) };
  const start = (name: string, argument: object) =>
    platform.client.workflow.execute(name, { taskQueue: service, workflowId: randomUUID(), args: [argument] });

  test('is read from the platform, on Temporal and on the gRPC port', async () => {
    const client = new DirectClient(`127.0.0.1:${grpcPort}`);
    const direct = (input: object) => client.run(`${service}.Count`, input);
    const unfit = [{ ratio: '1' }, ...['101', '1.5', '', '0x1', '-9007199254740993'].map((a) => ({ byName: { a } }))];
    const [accepted, ...refused] = await Promise.all([quoted, ...unfit].map(direct)).finally(() => client.close());
    expect(accepted.output).toEqual(read);
    expect(refused.map(({ failure }) => failure?.type)).toEqual(unfit.map(() => 'backplane.NonRetryable'));
    expect(await platform.call('Count', quoted)).toEqual(read);
  });

  test("is read in a workflow's input", async () => {
    const [exposed, declared] = await Promise.all([
      start('Exposed', envelope('ActivityCall', { payload: toBase64(quoted) })),
      start('Declared', plain),
    ]);
    expect([fromBase64(jsonIn(exposed).payload), jsonIn(declared)]).toEqual([read, read]);
  });

  test('is refused from every other caller', async () => {
    const answers = await Promise.all([
      host.call('Count', quoted),
      host.run('Count', quoted),
      host.run('Exposed', quoted),
      host.request('/v1/workflows/Declared/runs', { method: 'POST', body: JSON.stringify(quoted) }),
    ]);
    expect(answers.map(({ body }) => body.code)).toEqual(answers.map(() => 'bad-input'));
    const options = { id: randomUUID(), taskQueue: service, startToCloseTimeout: '60s' } as const;
    await expect(platform.client.activity.execute('Count', { ...options, args: [plain] })).rejects.toMatchObject({
      cause: { message: expect.stringContaining('/rows/0/n') },
    });
  });
});

describe('without the Nexus endpoint', () => {
  beforeAll(async () => {
    await unbind?.();
    unbind = undefined;
  });

  test.each([
    ['FromHandler', 'Price'],
    ['FromHandler', 'Optional'],
    ['FromWorkflow', 'Price'],
  ])('%s fails to call %s, and does not wait for its time to pass', async (caller, hook) => {
    expect((await host.run(caller, { hook, input: {} })).body).toEqual({
      type: 'backplane.HookFailed',
      message: expect.stringContaining(`hook ${hook}: Temporal has no Nexus endpoint "${service}"`),
    });
  });
});

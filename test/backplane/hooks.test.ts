import { hostname } from 'node:os';
import { ApplicationFailure } from '@temporalio/common';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { HostProcess, type Json } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';
import { TemporalSide } from './support/temporal-side.ts';
import { fromBase64 } from './support/wire.ts';

const ASK = `.then((output) => ({ output }), (error) => ({ type: error.type, message: error.message }))`;
const output = { type: 'object', required: ['cents'], properties: { cents: { type: 'integer' } } };
const required = { required: true, timeout: '90s', output };
const folder = new Project({
  ...plugin(
    'shop',
    `export const FromHandler = ({ hook, input, options }, ctx) => ctx.callHook(hook, input, options)${ASK};`,
    {
      activities: { FromHandler: { startToClose: '100s' } },
      workflows: { FromWorkflow: { expose: 'activity', startToClose: '100s' } },
      hooks: {
        Price: required,
        Unbound: required,
        Broken: required,
        Slow: required,
        Optional: { timeout: '90s', output },
      },
    },
  ),
  'plugins/shop/workflows.ts': `
    import { callHook } from 'riser-host/workflow';
    export const FromWorkflow = async ({ hook, input, options }) => callHook(hook, input, options)${ASK};`,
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
  ])('%s ends as the platform says', async (hook, expected) => {
    expect(await ask(hook)).toEqual(expected);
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

import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { WorkflowsOnDemand } from '../../dist/app/features.js';
import { type Parts, stopPlugins, wire } from '../../dist/app/wiring.js';
import { resolveSettings } from '../../dist/settings/settings.js';
import { createLogger } from '../../dist/telemetry/log.js';
import { Metrics } from '../../dist/telemetry/metrics.js';
import type { Json } from '../support/riser.ts';
import { temporalAddress } from '../support/temporal.ts';
import { Service, workflowPlugin } from './support.ts';

const HOOK = {
  required: true,
  timeout: '3m',
  input: { type: 'object', properties: { word: { type: 'string' }, step: { type: 'string' } } },
  output: {
    type: 'object',
    properties: { word: { type: 'string' }, run: { type: 'string' }, note: { type: 'string' } },
  },
};

const HANDLERS = `
export const Asks = ({ hook = 'Shout', input, options }, ctx) => ctx.callHook(hook, input, options);
export const Upper = ({ word }) => ({ word: word.toUpperCase() });
`;

const CODE = `
export async function binding({ word, step }) {
  if (word === 'fail') throw wf.nonRetryable(new Error('the binding broke'));
  if (word === 'hang') await wf.sleep('1 hour');
  return { ...(await wf.activity(step)({ word })), run: wf.workflowInfo().runId, undeclared: true };
}
export async function Calls({ input, options }) {
  const answer = await wf.callHook('Shout', input, options).catch(({ type, message }) => ({ type, message }));
  wf.setHandler(wf.defineQuery('answer'), () => answer);
  return answer;
}`;

const activities = { Asks: { startToClose: '90s' }, Upper: { startToClose: '10s', retry: { attempts: 10 } } };
const hooks = { Shout: HOOK, Unbound: { required: true }, Optional: {} };
const service = new Service({
  ...workflowPlugin(
    'thread',
    CODE,
    {
      concurrency: 1,
      hooks,
      activities,
      workflows: { Calls: { expose: 'activity', startToClose: '3m', retry: { attempts: 1 } } },
    },
    HANDLERS,
  ),
  ...workflowPlugin(
    'process',
    '',
    { concurrency: 1, hooks, activities, prefix: 'Far', isolation: 'process' },
    HANDLERS,
  ),
});
const routed: string[] = [];
let parts: Parts;

beforeAll(async () => {
  const settings = resolveSettings({
    dir: service.project.dir,
    service: service.name,
    temporal: temporalAddress(),
    logLevel: 'silent',
  });
  const binder = {
    async route({ hook, input }) {
      const argument = new TextDecoder().decode(input);
      routed.push(argument);
      return hook.endsWith('Shout') ? { workflowType: 'binding', taskQueue: service.name, argument } : undefined;
    },
  };
  const context = { settings, log: await createLogger(settings), metrics: new Metrics() };
  parts = wire(context, { hookBinders: () => [binder], checks: [(...given) => workflows.check(...given)] });
  const workflows = new WorkflowsOnDemand(parts);
  parts.loader.onLoaded(() => workflows.follow());
  await parts.temporal.connect(parts.loader.load(true));
  await parts.temporal.link?.connected;
});

afterAll(async () => {
  await stopPlugins(parts);
  await service.close();
});

async function run(name: string, input: Json, key?: string): Promise<Json> {
  const outcome = await parts.temporal.run(parts.registry.find(name)!.activity, {
    input: Buffer.from(JSON.stringify(input)),
    key,
  });
  return 'code' in outcome ? outcome : JSON.parse(new TextDecoder().decode(outcome));
}

describe.each(['', 'Far'])('a handler of the plugin with the prefix "%s"', (prefix) => {
  const step = `${prefix}Upper`;

  test.concurrent('reaches a binding that calls back into its plugin, which has room for one call', async () => {
    const words = ['a', 'b', 'c'];
    const answers = await Promise.all(words.map((word) => run(`${prefix}Asks`, { input: { word, step } })));
    expect(answers).toEqual(['A', 'B', 'C'].map((word) => ({ word, run: expect.any(String), note: '' })));
  });

  test.concurrent('fails for good on a required hook that is unbound, and gets {} from an optional one', async () => {
    expect(await run(`${prefix}Asks`, { hook: 'Unbound' })).toMatchObject({
      code: 'non-retryable',
      message: expect.stringContaining('nothing is bound'),
    });
    expect(await run(`${prefix}Asks`, { hook: 'Optional' })).toEqual({});
  });
});

describe('a bound hook', () => {
  test.concurrent('runs once for a key', async () => {
    const call = () => run('Asks', { input: { word: 'once', step: 'Upper' }, options: { key: 'order-1' } });
    expect((await call()).run).toBe((await call()).run);
  });

  test.concurrent("gives a handler the binding's failure", async () => {
    expect(await run('Asks', { input: { word: 'fail' } })).toMatchObject({
      code: 'non-retryable',
      message: 'hook Shout: the binding broke',
    });
  });

  test.concurrent('answers a workflow, and a replay asks no binder', async () => {
    const answer = await run('Calls', { input: { word: 'replayed', step: 'Upper', extra: 1 } }, 'replayed');
    expect(answer).toEqual({ word: 'REPLAYED', run: expect.any(String), note: '' });
    expect(await service.temporal.workflow.getHandle(service.id('Calls/replayed')).query('answer')).toEqual(answer);
    expect(routed.filter((input) => input.includes('replayed'))).toEqual(['{"word":"replayed","step":"Upper"}']);
  });

  test.concurrent("gives a workflow the platform's types for a failure and a time-out", async () => {
    expect(await run('Calls', { input: { word: 'fail' } })).toEqual({
      type: 'backplane.HookFailed',
      message: 'hook Shout: the binding broke',
    });
    expect(await run('Calls', { input: { word: 'hang' }, options: { timeoutMs: 500 } })).toMatchObject({
      type: 'backplane.Timeout',
    });
  });
});

import { RawValue } from '@temporalio/common';
import { describe, expect, test } from 'vitest';
import { plugin } from '../support/project.ts';
import { type Json, startForAll } from '../support/riser.ts';
import { Service, workflowPlugin } from './support.ts';

const record = (properties: Json, required: string[] = []) => ({ type: 'object', properties, required });
const text = { type: 'string' };
const wide = record({ id: { type: 'integer', 'x-bigint': true, 'x-presence': 'explicit' } });

const SHOP = `
import { condition, defineQuery, defineSignal, defineUpdate, executeChild, setHandler, sleep } from '@temporalio/workflow';
let runsSeen = 0;
export const Echo = async (input) => ({ ...input, runsSeen: ++runsSeen, undeclared: true });
export const Plain = async (input) => input;
export const BadOutput = async () => ({ count: 'many' });
export async function Buggy() {
  throw new TypeError('a slip');
}
export async function Refuses() {
  console.log('refusing', { politely: true });
  throw wf.nonRetryable(new Error('not today'));
}
export const Calls = ({ name, input, options }) => wf.activity(name, options)(input);
export async function Everything() {
  let total = 0;
  setHandler(defineSignal('add'), (amount) => void (total += amount));
  setHandler(defineQuery('total'), () => total);
  setHandler(defineUpdate('peek'), () => total);
  await sleep(10);
  await condition(() => total >= 5);
  return { total: await executeChild(double, { args: [total] }) };
}
export const double = async (number) => number * 2;
export const Countdown = async ({ left }) => (left > 0 ? wf.continueAsNew({ left: left - 1 }) : { left });
export const Hooks = async ({ hook, input }) => wf.callHook(hook, input).catch(({ type, message }) => ({ type, message }));
class Total { get count() { return 7; } }
export const Instance = async () => ({ totals: [new Total()] });
`;

const SHOP_HANDLERS = `
export const Step = (input, ctx) => {
  ctx.heartbeat('beat');
  if (input.flaky && ctx.info.attempt < 2) throw new Error('once more');
  return { input, key: ctx.info.key };
};
export const Fails = () => { throw new Error('always'); };
export const Guarded = (input, ctx) => ({ input, metadata: ctx.info.metadata });
`;

const service = new Service({
  ...workflowPlugin(
    'shop',
    SHOP,
    {
      workflows: {
        Echo: {
          description: 'Says it again',
          expose: 'activity',
          input: record({ word: text, times: { type: 'integer', default: 2 } }, ['word']),
          output: record({ word: text, times: { type: 'integer' }, runsSeen: { type: 'integer' }, note: text }),
        },
        BadOutput: { output: record({ count: { type: 'integer' } }) },
        Instance: { output: record({ totals: { items: record({ count: { type: 'integer' } }) } }) },
        Plain: { input: wide, output: wide },
        Countdown: { expose: 'activity' },
        ...Object.fromEntries(['Buggy', 'Refuses', 'Calls', 'Everything', 'Hooks'].map((name) => [name, {}])),
      },
      hooks: {
        Needed: { required: true, input: record({ word: text }, ['word']) },
        Optional: { output: record({ word: text }) },
      },
      activities: {
        Step: { private: true, input: record({ flaky: { type: 'boolean' } }) },
        Fails: { retry: { attempts: 1 } },
        Guarded: {
          input: record({
            dryRun: { type: 'boolean', 'x-critical': true },
            mail: text,
            email: { ...text, 'x-renamed-from': 'mail' },
          }),
        },
      },
    },
    SHOP_HANDLERS,
  ),
  ...workflowPlugin('alone', `export const Alone = () => wf.activity('Elsewhere')({});`, { workflows: { Alone: {} } }),
  ...plugin('other', `export const Elsewhere = () => ({ from: 'other' });`),
  ...workflowPlugin(
    'copy',
    `export const Plain = async () => ({ step: await wf.activity('Step')({}), child: await wf.executeChild(double) });
     export const double = async () => 'the copy';`,
    { prefix: 'Copy', workflows: { Plain: {} } },
    `export const Step = () => 'the copy';`,
  ),
  ...workflowPlugin('broken', `throw new Error('at import');`),
});

startForAll(service);

const started = (type: string, name: string, ...args: unknown[]) =>
  service.temporal.workflow.start(type, { taskQueue: service.name, workflowId: service.id(name), args });

describe('a declared workflow', () => {
  test.concurrent('has its input and output decoded, and variables of its own in each run', async () => {
    const echoed = { word: 'hi', times: 2, runsSeen: 1, note: '' };
    expect(await service.run('Echo', { word: 'hi', extra: 1 })).toEqual(echoed);
    expect(await (await started('Echo', 'plain', { word: 'hi', times: null })).result()).toEqual(echoed);
  });

  test.concurrent('keeps every digit, and reads no argument as {}', async () => {
    expect(await service.run('Plain', { id: 2n ** 60n + 1n })).toEqual({ id: 2n ** 60n + 1n });
    expect(await (await started('Plain', 'no-argument')).result()).toEqual({});
  });

  test.concurrent('may return an instance whose declared field is a getter', async () => {
    expect(await service.run('Instance')).toEqual({ totals: [{ count: 7 }] });
  });

  test.concurrent('fails for good on input or output that breaks its contract', async () => {
    await expect((await started('Echo', 'bad-input', {})).result()).rejects.toMatchObject({
      cause: {
        type: 'backplane.NonRetryable',
        nonRetryable: true,
        message: expect.stringContaining('/word is required'),
      },
    });
    await expect(service.run('BadOutput')).rejects.toMatchObject({
      code: 'bad-output',
      violations: [{ path: '/count' }],
    });
  });

  test.concurrent('has timers, signals, queries and children that are not declared', async () => {
    const { runs } = service.client;
    const id = await service.open('Everything', 'everything');
    await runs.signal(id, 'add', 2);
    expect(await runs.query(id, 'total')).toBe(2);
    await expect(runs.query(id, 'nothing')).rejects.toMatchObject({ code: 'bad-request' });
    await runs.signal(id, 'add', 3);
    expect(await runs.result(id)).toEqual({ total: 10 });
    const steps = (await runs.get(id)).timeline.map(({ kind, name, status }) => `${kind} ${name} ${status}`);
    expect(steps.sort()).toEqual([
      'child double completed',
      'signal add completed',
      'signal add completed',
      'timer 10ms completed',
    ]);
  });

  test.concurrent('takes an update that comes with its start', async () => {
    const { WithStartWorkflowOperation } = await import('@temporalio/client');
    const startWorkflowOperation = new WithStartWorkflowOperation('Everything', {
      taskQueue: service.name,
      workflowId: service.id('update'),
      workflowIdConflictPolicy: 'FAIL',
    });
    expect(await service.temporal.workflow.executeUpdateWithStart('peek', { startWorkflowOperation })).toBe(0);
    const handle = await startWorkflowOperation.workflowHandle();
    await handle.signal('add', 5);
    expect(await handle.result()).toEqual({ total: 10 });
    // A query of a run that has ended replays it.
    expect(await handle.query('total')).toBe(5);
  });

  test.concurrent('ends on nonRetryable, and logs through the host', async () => {
    await expect(service.run('Refuses')).rejects.toMatchObject({ code: 'non-retryable', message: 'not today' });
    expect(await service.host.logged('refusing {"politely":true}')).toMatchObject({
      workflow: 'Refuses',
      level: 'info',
    });
  });

  test.concurrent("waits for a mend after any other error, and shows the author's line", async ({ expect }) => {
    const { id } = await service.client.workflows.start('Buggy');
    await expect
      .poll(() => service.client.runs.get(id), { interval: 200 })
      .toMatchObject({
        status: 'running',
        stuckOn: {
          message: 'a slip',
          stack: expect.stringContaining(`(${service.project.path('plugins/shop/workflows.ts')}:9:`),
        },
      });
    await service.client.runs.terminate(id);
  });
});

describe('activity()', () => {
  test.concurrent('calls a private activity, with decoding, retries, its key and its metrics', async () => {
    const options = { retry: { initialInterval: 1 } };
    const { id } = await service.client.workflows.start('Calls', {
      name: 'Step',
      input: { flaky: true, extra: 1 },
      options,
    });
    expect(await service.client.runs.result(id)).toEqual({ input: { flaky: true }, key: `${id}/2` });
    expect((await service.host.request('/metrics')).text).toContain(`${service.name}.Step`);
  });

  test.concurrent("takes its attempts from the workflow's options, else from the descriptor", async () => {
    const attemptsWith = async (options: Json) => {
      const { id } = await service.client.workflows.start('Calls', { name: 'Fails', options });
      await expect(service.client.runs.result(id)).rejects.toThrow(/always|timed out/);
      return (await service.client.runs.get(id)).timeline[0]?.attempts;
    };
    expect(
      await Promise.all([undefined, { retry: { maximumAttempts: 2, initialInterval: 1 } }].map(attemptsWith)),
    ).toEqual([1, 2]);
  });

  test.concurrent('marks critical fields, and writes a renamed one under both names', async () => {
    const { id } = await service.client.workflows.start('Calls', {
      name: 'Guarded',
      input: { dryRun: true, email: 'a@b.c' },
    });
    expect(await service.client.runs.result(id)).toMatchObject({ metadata: { 'must-understand': '/dryRun' } });
    const sent = (await service.client.runs.get(id)).history.find(({ type }) => type === 'ActivityTaskScheduled');
    expect(sent?.payload).toEqual({ dryRun: true, email: 'a@b.c', mail: 'a@b.c' });
  });

  test.concurrent('reaches another plugin, from a plugin that has no handlers', async () => {
    expect(await service.run('Alone')).toEqual({ from: 'other' });
  });

  test.concurrent("follows its plugin's prefix", async () => {
    expect(await service.run('CopyPlain')).toEqual({ step: 'the copy', child: 'the copy' });
  });
});

describe('a workflow that is exposed as an activity', () => {
  test.concurrent('is called by run, by riser call and as a child, and never directly', async () => {
    expect((await service.host.run('Echo', { word: 'http' })).body).toMatchObject({ word: 'http', times: 2 });
    expect((await service.host.run('Echo', {})).body).toMatchObject({
      code: 'bad-input',
      violations: [{ path: '/word' }],
    });
    expect((await service.cli('call', 'Echo', '{"word":"cli"}')).json()).toMatchObject({ word: 'cli' });
    expect((await service.host.call('Echo', { word: 'direct' })).body).toMatchObject({
      status: 400,
      code: 'workflow-only',
    });

    const { id } = await service.client.workflows.start('Calls', { name: 'Echo', input: { word: 'child' } });
    expect(await service.client.runs.result(id)).toMatchObject({ word: 'child' });
    expect((await service.client.runs.get(id)).timeline).toMatchObject([{ kind: 'child', name: 'Echo' }]);
  });

  test.concurrent('answers an envelope with an envelope, also after continuing as new', async () => {
    const metadata = { encoding: Buffer.from('json/protobuf'), messageType: Buffer.from('backplane.v1.ActivityCall') };
    const data = Buffer.from(JSON.stringify({ payload: btoa('{"left":1}'), binding: 'shop.Buy@1' }));
    const handle = await started('Countdown', 'envelope', RawValue.fromPayload({ metadata, data }));
    expect(await service.client.runs.result(handle.workflowId)).toEqual({ left: 0 });
    const [result] = (await handle.fetchHistory()).events!.at(-1)!.workflowExecutionCompletedEventAttributes!.result!
      .payloads!;
    expect(String(result!.metadata!.messageType)).toBe('backplane.v1.ActivityResult');
    expect(String(result!.data)).toBe(`{"payload":"${btoa('{"left":0}')}"}`);
  });
});

describe('an unbound hook', () => {
  test.concurrent('fails when required, gives {} when optional, and has its input checked', async () => {
    expect(await service.run('Hooks', { hook: 'Needed', input: { word: 'a' } })).toMatchObject({
      type: 'backplane.NoBinding',
    });
    expect(await service.run('Hooks', { hook: 'Optional' })).toEqual({});
    expect(await service.run('Hooks', { hook: 'Needed' })).toEqual({
      type: 'backplane.HookFailed',
      message: 'hook Needed: the input breaks its contract: /word is required',
    });
    expect((await service.run('Hooks', { hook: 'Neded' })).message).toContain('did you mean Needed?');
  });
});

describe('listings', () => {
  test.concurrent('have what is declared, and nothing private or undeclared', async () => {
    const { client, host } = service;
    const kinds = (await client.activities()).map(({ name, kind }) => `${name} ${kind}`);
    expect(kinds).toEqual([
      'CopyStep activity',
      'Countdown workflow',
      'Echo workflow',
      'Elsewhere activity',
      'Fails activity',
      'Guarded activity',
    ]);
    const workflows = await client.workflows.list();
    expect(workflows.find(({ name }) => name === 'Echo')).toMatchObject({ plugin: 'shop', exposed: true, revision: 1 });
    expect(workflows.map(({ name }) => name)).not.toContain('double');
    expect(await client.workflows.hooks()).toMatchObject([
      { name: 'Needed', required: true, revision: 1 },
      { name: 'Optional', required: false },
    ]);
    const paths = Object.keys((await host.request('/v1/openapi.json')).body.paths);
    expect(paths.filter((path) => /\/(Echo|Step)\//.test(path))).toEqual(['/v1/activities/Echo/run']);
    expect(await host.plugin('broken')).toMatchObject({ status: 'refused' });
  });

  test.concurrent(
    'a private activity is refused to HTTP and to schedules, and an undeclared workflow to a start',
    async () => {
      const { client, host } = service;
      expect([(await host.call('Step')).status, (await host.run('Step')).status]).toEqual([404, 404]);
      await expect(client.schedules.create('private', { activity: 'Step', every: '1h' })).rejects.toMatchObject({
        code: 'unknown-activity',
      });
      await expect(client.workflows.start('double')).rejects.toMatchObject({ code: 'unknown-workflow' });
    },
  );
});

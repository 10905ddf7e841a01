import { cpSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { inBothModes, MODES, Site } from '../flows/support/site.ts';
import { workflowPlugin } from './support.ts';

const HANDLERS = `import { appendFileSync } from 'node:fs';
import { nonRetryable } from 'riser-host/plugin';

export function Charge({ tag, is, fails = 0 }, { info, plugin }) {
  appendFileSync(plugin.folder + '/../../notes', JSON.stringify({ tag, is, key: info.key }) + '\\n');
  if (info.attempt <= fails) throw new RangeError('not yet');
  return {};
}
export function Decline(input, ctx) {
  Charge(input, ctx);
  throw nonRetryable('declined');
}
export const Asks = (input, ctx) => ctx.callHook('Order', input, { key: input.tag });`;

const WORKFLOWS = `
const soon = { initialInterval: 1 };
const once = { maximumAttempts: 1 };
const charge = wf.activity('Charge', { retry: soon });
const decline = wf.activity('Decline');

export async function Renews({ tag, left, fails, activityId }) {
  await wf.activity('Charge', { retry: soon, activityId })({ tag, fails });
  if (left > 1) await wf.continueAsNew({ tag, left: left - 1, fails, activityId });
}
export async function Retried({ tag }) {
  await wf.proxyActivities({ startToCloseTimeout: '30s' }).Charge({ tag });
  if (wf.workflowInfo().attempt === 1) throw wf.ApplicationFailure.retryable('not yet');
}
export async function Slow({ tag, ends }) {
  await Promise.all([charge({ tag, is: 'first' }), charge({ tag, is: 'second' })]);
  await wf.executeChild('Child', { workflowId: wf.workflowInfo().workflowId + '/child', args: [{ tag, is: 'child' }] });
  const end = ends[wf.workflowInfo().attempt - 1];
  if (end === 'fail') throw wf.ApplicationFailure.retryable('not yet');
  if (end === 'hang') await wf.condition(() => false);
}
export const Child = (input) => charge(input);
export async function Parent({ tag, isLast }) {
  const child = () => wf.executeChild('Child', { workflowId: wf.workflowInfo().workflowId + '/child', args: [{ tag }] });
  await child();
  if (isLast) return;
  await child();
  await wf.continueAsNew({ tag, isLast: true });
}
export const Shares = ({ tag }) => wf.executeChild('Child', { workflowId: wf.workflowInfo().taskQueue + '/customer', args: [{ tag }] });

const ENDINGS = {
  activity: (input) => decline(input),
  child: (input) => wf.activity('Saga', { retry: soon })({ ...input, how: 'activity' }),
  marked: (input) => wf.activity('Charge', { retry: once })({ ...input, fails: 1 }).catch((error) => { throw wf.nonRetryable(error); }),
  listed: (input) => wf.activity('Charge', { retry: { nonRetryableErrorTypes: ['RangeError'] } })({ ...input, fails: 1 }),
  signal(input) {
    wf.setHandler(wf.defineSignal('pay'), () => decline(input));
    return wf.condition(() => false);
  },
  passing: (input) => wf.activity('Charge', { retry: once })({ ...input, fails: 1 }),
};
export const Saga = (input) => ENDINGS[input.how](input);`;

const exposed = { expose: 'activity', startToClose: '2m', retry: { attempts: 2 } };
const FILES = workflowPlugin(
  'shop',
  WORKFLOWS,
  {
    workflows: {
      Renews: exposed,
      Retried: exposed,
      Parent: exposed,
      Shares: exposed,
      Saga: exposed,
      Slow: { expose: 'activity', startToClose: '8s' },
    },
    hooks: { Order: {} },
  },
  HANDLERS,
);

const noting = (is: string) => ({ tag: 'req.tag', is: `'${is}'` });
const FLOWS = {
  ...inBothModes({ saga: { steps: { booked: { activity: 'Saga', input: 't.body' } } } }),
  order: {
    hook: 'Order',
    steps: {
      mail: { activity: 'Charge', input: noting('mail') },
      pay: { activity: 'Charge', after: ['mail'], input: noting('pay'), undo: 'Charge', undoInput: noting('refund') },
      ship: { activity: 'Decline', after: ['pay'], input: noting('ship') },
    },
  },
};

const site = new Site(FLOWS, FILES, '');
const keysOf = (tag: string): string[] => site.notes(tag).map(({ key }) => key);
const run = (name: string, input: { tag: string } & Record<string, unknown>) =>
  site.host.run(name, input, { headers: { 'idempotency-key': input.tag } });

beforeAll(async () => {
  cpSync(new URL('../../plugins/trips', import.meta.url), site.project.path('plugins/trips'), { recursive: true });
  await site.start();
  await site.order('activate');
});
afterAll(() => site.close());

describe('info.key', () => {
  test('is new for each call after continueAsNew, the same over its attempts, and as ever in a first run', async () => {
    expect((await run('Renews', { tag: 'renews', left: 3, fails: 1 })).status).toBe(200);
    const keys = keysOf('renews');
    const [first, second, third] = new Set(keys);
    expect(first).toBe(`${site.service}/Renews/renews/2`);
    expect(keys).toEqual([first, first, second, second, third, third]);
  });

  test('is new in the retry of a workflow', async () => {
    expect((await run('Retried', { tag: 'retried' })).status).toBe(200);
    expect(new Set(keysOf('retried')).size).toBe(2);
  });

  test('stays in the retry of a run that timed out, which could take nothing back', async () => {
    const cases = { twice: ['hang', 'hang'], later: ['fail', 'hang'] };
    await Promise.all(Object.entries(cases).map(([tag, ends]) => run('Slow', { tag, ends })));
    const keys = (tag: string, step: string) => site.notes(tag).flatMap(({ is, key }) => (is === step ? key : []));
    for (const step of ['first', 'second', 'child'])
      expect(keys('twice', step)).toEqual(Array(3).fill(keys('twice', step)[0]));
    expect(new Set(keysOf('twice')).size).toBe(3);
    const [failed, timedOut, last] = keys('later', 'second');
    expect(timedOut).not.toBe(failed);
    expect(last).toBe(timedOut);
  });

  test('is new in a child whose id its parent uses again, in the same run or the next', async () => {
    expect((await run('Parent', { tag: 'parent' })).status).toBe(200);
    expect(keysOf('parent')[0]).toBe(`${site.service}/Parent/parent/child/1`);
    expect(new Set(keysOf('parent')).size).toBe(3);
  });

  test('is new in a child whose id another parent has used', async () => {
    for (const tag of ['january', 'february']) expect((await run('Shares', { tag })).status).toBe(200);
    expect(keysOf('january')).toEqual([`${site.service}/customer/1`]);
    expect(keysOf('february')).toEqual([expect.stringMatching(/\/customer\/[\da-f-]{36}\/1$/)]);
  });

  test("follows the caller's own activityId in every run", async () => {
    await run('Renews', { tag: 'own', left: 2, activityId: 'invoice' });
    expect(keysOf('own')).toEqual(Array(2).fill(`${site.service}/Renews/own/invoice`));
  });

  test('stays when a continued run is reset and makes its call again', async () => {
    await run('Renews', { tag: 'reset', left: 2 });
    const workflowId = `${site.service}/Renews/reset`;
    const handle = site.temporal.workflow.getHandle(workflowId);
    const { events } = await handle.fetchHistory();
    await site.temporal.workflowService.resetWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId, runId: (await handle.describe()).runId },
      workflowTaskFinishEventId: events!.find((event) => event.workflowTaskCompletedEventAttributes)!.eventId,
      requestId: workflowId,
    });
    await run('Renews', { tag: 'reset', left: 2 });
    const [first, second, again] = keysOf('reset');
    expect(second).not.toBe(first);
    expect(again).toBe(second);
  });

  test('is new for a step that a failed run of a binding has undone, and stays for any other', async () => {
    for (const _call of [1, 2]) expect((await site.host.call('Asks', { tag: 'order' })).status).not.toBe(200);
    const notes = site.notes('order');
    const distinct = (step: string) => new Set(notes.filter(({ is }) => is === step).map(({ key }) => key)).size;
    expect(notes).toHaveLength(8);
    expect(['mail', 'pay', 'refund'].map(distinct)).toEqual([1, 2, 2]);
  });
});

describe('a used key with another input is refused', () => {
  const post = (path: string, body: string) =>
    site.host.request(path, { method: 'POST', body, headers: { 'idempotency-key': 'used' } });

  async function expectOneRun(path: string, tag: string, bodyOf: (input: object) => object) {
    const first = await post(path, JSON.stringify(bodyOf({ tag, how: 'activity' })));
    const other = await post(path, JSON.stringify(bodyOf({ tag, how: 'marked' })));
    const again = await post(path, JSON.stringify(bodyOf({ how: 'activity', tag }), null, 2));
    expect(other).toMatchObject({ status: 422, body: { code: 'key-reused' } });
    expect(again.body.id).toBe(first.body.id);
    await expect.poll(() => keysOf(tag), { timeout: 30_000 }).toHaveLength(1);
  }

  test('on a start', () => expectOneRun('/v1/workflows/Saga/runs', 'started', (input) => input));

  test.each(MODES)('on the firing of a flow that is $mode', ({ mode }) =>
    expectOneRun(`/v1/flows/saga-${mode}/triggers/t/fire`, `fired-${mode}`, (body) => ({ body })),
  );
});

describe('a workflow that fails for good', () => {
  test('runs once: the example saga with a declined card', async () => {
    const { status, stderr } = await site.riser('call', 'BookTrip', '{"city":"Oslo","card":"0002"}', '--key', 'k');
    expect(status).not.toBe(0);
    expect(stderr).toContain('declined');
    const id = `${site.service}/BookTrip/k`;
    const { events } = await site.temporal.workflow.getHandle(id).fetchHistory();
    expect(events![0].workflowExecutionStartedEventAttributes!.attempt).toBe(1);
    const { failure } = (await site.host.request(`/v1/runs/${encodeURIComponent(id)}`)).body;
    expect(failure).toMatchObject({ type: 'backplane.NonRetryable', message: expect.stringContaining('declined') });
    expect(failure.cause).toBeUndefined();
  });

  test.each(['activity', 'child', 'marked', 'listed'])('runs once: %s', async (how) => {
    const { body } = await run('Saga', { tag: how, how });
    expect(keysOf(how)).toHaveLength(1);
    expect(body).toMatchObject({ code: 'non-retryable', detail: expect.stringMatching(/declined|not yet/) });
  });

  test('runs once when a signal handler fails', async () => {
    const handle = await site.temporal.workflow.signalWithStart('Saga', {
      workflowId: `${site.service}/signalled`,
      taskQueue: site.service,
      args: [{ tag: 'signal', how: 'signal' }],
      retry: { maximumAttempts: 2 },
      signal: 'pay',
      followRuns: false,
    });
    await expect(handle.result()).rejects.toMatchObject({ retryState: 'NON_RETRYABLE_FAILURE' });
  });

  test.each(MODES)('runs once as the step of a flow that is $mode', async ({ mode }) => {
    expect((await site.post(`saga-${mode}`, { tag: mode, how: 'activity' })).status).toBe(500);
    expect(keysOf(mode)).toHaveLength(1);
  });

  test('is told from one whose failure may pass, which is retried', async () => {
    expect((await run('Saga', { tag: 'passing', how: 'passing' })).body.code).toBe('handler-error');
    expect(keysOf('passing')).toHaveLength(2);
  });
});

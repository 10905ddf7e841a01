import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { runOf, Site } from '../flows/support/site.ts';
import type { HostProcess, Json } from '../support/riser.ts';
import { workflowPlugin } from '../workflows/support.ts';

const SECRET = 'a-secret-card-number';
const CARD = { type: 'object', properties: { card: { type: 'string', 'x-secret': true } } };

const route = (path: string, steps: object, more = {}) => ({ triggers: { t: { route: { path, ...more } } }, steps });
const told = { reply: { status: 202 }, after: ['t'] };
const parked = (tag: string) =>
  route(tag, {
    told,
    noted: { activity: 'Note', input: { tag: `"${tag}"`, is: '"parked"' }, after: ['told'] },
    nap: { sleep: '1h', after: ['noted'] },
  });

const FLOWS = {
  fine: route('fine', { told }),
  unheard: route('unheard', {
    told,
    login: { activity: 'Login', after: ['told'] },
    quote: { activity: 'Quote', input: { copy: 'login.token' } },
  }),
  memory: route(
    'memory',
    { failed: { activity: 'Fail', after: ['t'] }, told: { ...told, after: ['failed'] } },
    { recorded: false },
  ),
  hooked: { triggers: { t: { hook: 'Greet' } }, steps: { failed: { activity: 'Fail', after: ['t'] } } },
  cancelled: parked('cancelled'),
  terminated: parked('terminated'),
};

const WORKFLOWS = workflowPlugin(
  'pay',
  `export async function Twice({ again }) { return again ? {} : wf.continueAsNew({ again: true }); }
   export async function Declines({ card }) { throw wf.ApplicationFailure.nonRetryable('declined ' + card); }
   export const Sleeps = () => wf.sleep('1 hour');`,
  { workflows: { Twice: {}, Declines: { input: CARD }, Sleeps: {} } },
);

const site = new Site(FLOWS, WORKFLOWS);
let hosts: HostProcess[];

beforeAll(async () => {
  hosts = await Promise.all([site.start(), site.start()]);
  await site.order('activate');
});
afterAll(() => site.close());

/** The ends that both hosts have counted for a flow or a workflow, by outcome. */
async function counted(label: 'flow' | 'workflow', name: string) {
  const pattern = new RegExp(
    `^riser_${label}_runs_total\\{${label}="${name}",(?:trigger="t",)?outcome="([^"]+)".*\\} (\\d+)`,
    'gm',
  );
  const counts: Record<string, number> = {};
  for (const host of hosts) {
    for (const [, outcome, count] of (await host.request('/metrics')).text.matchAll(pattern))
      if (outcome !== 'recorded' && count !== '0') counts[outcome] = (counts[outcome] ?? 0) + Number(count);
  }
  return counts;
}

const linesOf = (part: string): Json[] => hosts.flatMap(({ logs }) => logs.filter(({ run }) => run?.includes(part)));

async function start(workflow: string, input: object = {}) {
  const { body } = await site.host.request(`/v1/workflows/${workflow}/runs`, {
    method: 'POST',
    body: JSON.stringify(input),
  });
  return body.id as string;
}

async function park(flow: string) {
  await site.post(flow);
  return site.temporal.workflow.getHandle(runOf(await site.noted(flow, 'parked')));
}

const CASES: { label: 'flow' | 'workflow'; name: string; act: () => Promise<unknown>; outcome: string; line: Json }[] =
  [
    {
      label: 'flow',
      name: 'fine',
      act: () => site.post('fine'),
      outcome: 'ok',
      line: { level: 'info', msg: 'a run completed' },
    },
    {
      label: 'flow',
      name: 'unheard',
      act: () => site.post('unheard'),
      outcome: 'error',
      line: {
        level: 'warn',
        flow: 'unheard',
        trigger: 't',
        msg: expect.stringMatching(/^a run failed: .*quote.*cannot take/),
      },
    },
    { label: 'flow', name: 'memory', act: () => site.post('memory'), outcome: 'error', line: { level: 'warn' } },
    {
      label: 'flow',
      name: 'cancelled',
      act: async () => (await park('cancelled')).cancel(),
      outcome: 'cancelled',
      line: { msg: 'a run was cancelled' },
    },
    {
      label: 'flow',
      name: 'terminated',
      act: async () => (await park('terminated')).terminate('by hand'),
      outcome: 'terminated',
      line: { level: 'warn', msg: 'a run was terminated: by hand' },
    },
    {
      label: 'workflow',
      name: 'Twice',
      act: () => start('Twice'),
      outcome: 'ok',
      line: { plugin: 'pay', workflow: 'Twice' },
    },
    {
      label: 'workflow',
      name: 'Declines',
      act: () => start('Declines', { card: SECRET }),
      outcome: 'error',
      line: { level: 'warn', msg: 'a run failed: declined ***' },
    },
    {
      label: 'workflow',
      name: 'Sleeps',
      act: () =>
        site.temporal.workflow.start('Sleeps', {
          taskQueue: site.service,
          workflowId: `${site.service}/Sleeps/1`,
          workflowRunTimeout: '1s',
        }),
      outcome: 'timed-out',
      line: { level: 'warn', msg: 'a run timed out' },
    },
  ];

describe('the end of a run, with two hosts', () => {
  test.concurrent.for(CASES)(
    'of $name is counted as $outcome, and logged',
    async ({ label, name, act, outcome, line }, { expect }) => {
      await act();
      await expect.poll(() => counted(label, name), { interval: 200 }).toEqual({ [outcome]: 1 });
      await expect.poll(() => linesOf(`/${name}/`)).toMatchObject([line]);
    },
  );

  test.concurrent("of a hook's binding is counted", async ({ expect }) => {
    await site.host.call('Ask', { hook: 'Greet' }, { timeout: '1m' });
    expect(await counted('flow', 'hooked')).toEqual({ error: 1 });
  });

  test('is not counted again on a replay, by the other host or when it is written down, and shows no secret', async () => {
    for (const name of ['fine', 'unheard', 'memory', 'cancelled']) {
      const handle = site.temporal.workflow.getHandle(linesOf(`/${name}/`)[0].run);
      await vi.waitUntil(
        () =>
          handle.describe().then(
            ({ closeTime }) => closeTime,
            () => false,
          ),
        { timeout: 60_000 },
      );
      await handle.query('trail');
    }
    // Both hosts look at the same pace, so the other has looked by the time that a later end is seen.
    await (
      await site.temporal.workflow.start('Twice', {
        taskQueue: site.service,
        workflowId: `${site.service}/later`,
        startDelay: '1h',
      })
    ).terminate();
    await expect.poll(() => linesOf('/later')).toHaveLength(1);

    for (const { label, name, outcome } of CASES) {
      expect(await counted(label, name)).toEqual({ [outcome]: 1, ...(name === 'Twice' && { terminated: 1 }) });
      expect(linesOf(`/${name}/`)).toHaveLength(1);
    }
    expect(JSON.stringify(hosts.flatMap(({ logs }) => logs.filter(({ run }) => run)))).not.toMatch(
      new RegExp(`${SECRET}|token-from-login`),
    );
  });
});

import { afterAll, describe, expect, test } from 'vitest';
import { plugin } from '../support/project.ts';
import { startForAll } from '../support/riser.ts';
import { Service, workflowPlugin } from '../workflows/support.ts';

const PATIENCE = { timeout: 60_000, interval: 300 };

const service = new Service({
  ...workflowPlugin(
    'shop',
    `export const Calls = ({ name }) => wf.activity(name)({});
     export const Astray = () => wf.activity('Ping', { taskQueue: wf.workflowInfo().taskQueue + '-unpolled' })({});`,
    {
      activities: {
        Charge: { throttle: { calls: 5, per: '1s', key: '/customer' }, priority: 2 },
        Rare: { throttle: { calls: 1, per: '1h' } },
        Hidden: { private: true },
      },
      workflows: { Calls: { expose: 'activity' }, Astray: {} },
    },
    `export const Charge = () => ({});
     export const Rare = () => ({});
     export const Hidden = () => ({});
     export const Ping = () => ({});`,
  ),
  ...plugin('bank', 'export const Pay = () => ({}); export const Repay = () => ({});'),
  ...plugin(
    'slow',
    `export const Hang = (_, ctx) => new Promise((done) => ctx.stopping.addEventListener('abort', () => done({})));`,
    { concurrency: 1 },
  ),
});
afterAll(() =>
  service.temporal.workflow
    .getHandle(`riser-state/${service.name}/pauses`)
    .terminate()
    .catch(() => {}),
);
startForAll(service);

const metrics = async () => (await service.host.request('/metrics')).text;

describe('pausing', () => {
  test('a pause shows in the listings, the metrics and the audit, and a removed activity can be resumed', async () => {
    const { client } = service;
    const [command, hidden] = await Promise.all([
      service.cli('pause', 'bank', '--note', 'it is down'),
      client.pause('Hidden'),
    ]);
    expect(command.stdout).toMatch(/^Paused Pay, Repay\n.*Direct calls/);
    expect(hidden).toEqual({ activities: ['Hidden'], changed: ['Hidden'] });
    const { stdout } = await service.cli('ls');
    expect(stdout).toMatch(/^Pay +bank +paused$/m);
    expect(stdout).toMatch(/^Charge +shop +5 per 1s by key, priority 2$/m);
    expect(stdout).toMatch(/^Pay, Repay +bank +\S+Z +\S+ +it is down$/m);
    expect(await metrics()).toContain(`riser_activity_paused{activity="${service.name}.Repay"`);
    expect(await client.call('Pay')).toEqual({});

    service.project.write(plugin('bank', 'export const Pay = () => ({});'));
    await client.reload();
    const answers = await Promise.all([
      client.resume('Repay'),
      client.pause('Pay', { note: 'again' }),
      client.resume('shop'),
    ]);
    expect(answers.map(({ changed }) => changed)).toEqual([['Repay'], [], ['Hidden']]);
    expect((await client.backlogs()).pauses).toMatchObject([{ activity: 'Pay', plugin: 'bank', note: 'it is down' }]);
    expect((await client.audit.list({ action: 'activity', target: 'bank' })).records).toMatchObject([
      { action: 'activity.pause', outcome: 'succeeded', note: 'it is down' },
    ]);
  });

  test.each([
    ['Chrage', 'unknown-activity', 'did you mean Charge?'],
    ['bnak', 'unknown-activity', 'did you mean bank?'],
    ['Calls', 'conflict', 'it is a workflow'],
    ['Astray', 'unknown-activity', 'that is a workflow'],
  ])('%s is refused', async (name, code, words) => {
    await expect(service.client.pause(name)).rejects.toMatchObject({ code, message: expect.stringContaining(words) });
  });
});

test('a run says that its call waits for a host', async () => {
  const id = await service.open('Astray', 'astray');
  expect((await service.cli('runs', 'show', id)).stdout).toMatch(/Ping +attempt 1 of 3 +waits for a free host/);
});

test('calls that wait for a limit or a pause show so, with no attempt used, and ask for no more hosts', async () => {
  const { client } = service;
  const first = await client.workflows.start('Calls', { name: 'Rare' });
  await client.runs.result(first.id);
  expect((await client.runs.get(first.id)).timeline[0]).not.toHaveProperty('attempts');
  const waits = { Rare: 'the throttle of Rare', Pay: 'the end of the pause of Pay' };
  const shown = Object.entries(waits).map(async ([name, waitsFor]) => {
    const { id } = await client.workflows.start('Calls', { name });
    await expect
      .poll(() => client.runs.get(id), PATIENCE)
      .toMatchObject({ pending: [{ waitsFor, attempt: 1, maxAttempts: 3 }] });
    expect((await client.runs.get(id)).pending[0]).not.toHaveProperty('lastFailure');
  });
  await Promise.all(shown);
  const series = async () => (await metrics()).match(/^riser_limit_calls\{owner="(?:Rare|Pay)".*\} 1$/gm);
  await expect.poll(series, PATIENCE).toHaveLength(2);
  const { stdout } = await service.cli('ls');
  expect(stdout).toMatch(/^Rare +its throttle +1 /m);
  expect(stdout).toMatch(/^Pay +its pause +1 /m);
  await expect.poll(metrics, PATIENCE).not.toMatch(/^riser_backlog_age\{.*\} [1-9]/m);
});

test('a backlog shows with its age', async () => {
  const { client } = service;
  const keys = Array.from({ length: 12 }, (_, index) => String(index));
  const calls = keys.map((idempotencyKey) => client.run('Hang', {}, { idempotencyKey }).catch(() => {}));
  const waiting = async () => (await client.backlogs()).queues?.filter((each) => each.waiting > 0);
  await expect.poll(waiting, PATIENCE).toMatchObject([{ kind: 'lane', plugin: 'slow', oldestAt: expect.any(String) }]);
  await expect.poll(metrics, PATIENCE).toMatch(/^riser_backlog_age\{.*plugin="slow".*\} [1-9]/m);
  expect((await service.cli('ls')).stdout).toMatch(/^slow +a free host +\d+ +[\d.]+s$/m);
  await Promise.all(
    keys.map((key) => service.temporal.activity.getHandle(service.id(`Hang/${key}`)).terminate('done')),
  );
  await Promise.all(calls);
});

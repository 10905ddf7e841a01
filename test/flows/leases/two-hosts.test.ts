import { appendFileSync, rmSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import type { HostProcess, Json } from '../../support/riser.ts';
import { fromGitHub, noting, PATIENCE, TriggerSite } from '../triggers/support/site.ts';

const pages = { next: 'next', as: 'page' };
const poll = (feed: string, more = {}) =>
  noting(feed, { poll: { activity: 'Posts', every: '1s', with: { feed }, pages, ...more } }, 't.item.id');
const listener = (tag: string) => noting(tag, { plugin: { name: 'Counter', with: { tag } } }, 't.n');
const posts = (...names: string[]) => JSON.stringify(names.map((name) => ({ id: name, at: Number(name.slice(1)) })));
const yearly = (cron: string) => noting('yearly', { schedule: { cron, timezone: 'America/New_York' } });

const site = new TriggerSite(
  {
    ticks: noting('ticks', { schedule: { every: '2s' } }, 't.scheduledAt'),
    yearly: yearly('0 9 1 1 *'),
    ids: {
      triggers: { t: { poll: { activity: 'Posts', every: '1s', pages }, input: { with: { feed: 'source.feed' } } } },
      steps: {
        source: { activity: 'Echo', input: { feed: '"ids"' }, infra: true },
        noted: { activity: 'Note', input: { tag: 't.input.with.feed', event: 't.item.id' } },
      },
    },
    cursor: poll('cursor', { cursor: 'at', since: 'after' }),
    counter: listener('counter'),
    flaky: listener('flaky'),
    github: noting('github', { webhook: { path: 'github', provider: 'github', secret: '${env:SECRET}' } }),
  },
  { 'ids.json': posts('a1', 'b2'), 'cursor.json': posts('a1', 'b2'), 'flaky.down': '' },
);
const hosts: Record<string, HostProcess> = {};
beforeAll(async () => {
  const start = async (name: string) => (hosts[name] = await site.start({ env: { SECRET: 's', HOST_NAME: name } }));
  await Promise.all([start('one'), start('two')]);
  await site.order('activate');
});
afterAll(() => site.close());

const events = (tag: string) => site.notes(tag).map(({ event }) => event);
const schedule = (flow: string) => site.temporal.schedule.getHandle(`${site.service}/flow.${flow}.t`);
const hasPolled = (feed: string) => vi.waitUntil(async () => (await site.trigger(feed)).next, PATIENCE);

describe.concurrent('with two hosts', () => {
  test('each tick starts one run', async () => {
    await site.gathered('ticks', 2);
    await site.order('deactivate', 'ticks');
    expect(new Set(events('ticks')).size).toBe(events('ticks').length);
    const [{ event, key }] = site.notes('ticks');
    expect(Date.parse(event) % 2000).toBe(0);
    expect(key).toBe(`flow/${site.service}/ticks/t/at-${event}/noted`);
    await expect(schedule('ticks').describe()).rejects.toThrow();
  });

  test('a delivery that reaches both starts one run', async ({ expect }) => {
    const init = { method: 'POST', body: '{}', headers: fromGitHub('s', 'd1', '{}') };
    const deliver = async (host: HostProcess) => {
      await host.logged((entry) => entry.msg === 'trigger on' && entry.flow === 'github');
      await expect.poll(async () => (await site.call('github', {}, host)).status).toBe(405);
      return (await site.call('github', init, host)).headers.get('riser-repeat');
    };
    expect(await Promise.all(Object.values(hosts).map(deliver))).toEqual(expect.arrayContaining(['true', 'false']));
    expect(await site.gathered('github', 1)).toHaveLength(1);
  });

  test.for(['ids', 'cursor'])('a poll by %s fires once for each new item, on every page', async (feed) => {
    await hasPolled(feed);
    site.project.write({ [`${feed}.json`]: posts('e4', 'd3', 'c2', 'b2', 'a1') });
    await site.gathered(feed, 3);
    expect(events(feed).sort((a, b) => a.localeCompare(b))).toEqual(['c2', 'd3', 'e4']);
    expect(site.notes(`polled-${feed}`).some(({ after }) => after > 0)).toBe(feed === 'cursor');
  });

  test('a listener that fails is shown so, and is called again', async ({ expect }) => {
    await expect
      .poll(() => site.trigger('flaky'), PATIENCE)
      .toMatchObject({ state: 'failed', error: 'the line is down' });
    rmSync(site.project.path('flaky.down'));
    expect((await site.noted('flaky-listener', 'on')).refusal).toMatch(/\/n must be/);
    await site.order('deactivate', 'flaky');
    await site.noted('flaky-listener', 'off');
  });

  test('resync keeps a pause and a deletion, and only activate makes a schedule anew', async ({ expect }) => {
    await schedule('yearly').pause();
    await site.edit({ yearly: yearly('0 10 1 1 *') });
    await site.order('resync', 'yearly');
    await expect
      .poll(() => site.trigger('yearly'), PATIENCE)
      .toMatchObject({ state: 'paused', holds: '0 10 1 1 * (America/New_York)' });
    await schedule('yearly').delete();
    await expect.poll(async () => (await site.trigger('yearly')).error, PATIENCE).toMatch('deleted');
    await site.order('resync', 'yearly');
    await expect.poll(async () => (await site.trigger('yearly')).state, PATIENCE).toBe('failed');
    await site.order('activate', 'yearly');
    await expect
      .poll(async () => (await site.riser('ls')).stdout, PATIENCE)
      .toMatch(/listening .* next \d{4}-01-01T15:00:00Z, /);
    expect((await site.host.request('/v1/schedules/flow.yearly.t')).body.cron).toEqual(['0 10 1 1 *']);
  });
});

describe('schedules', () => {
  test('an activation that Temporal refuses leaves none behind', async () => {
    await site.edit({ fine: yearly('0 9 * * *'), wrong: yearly('@every blue moon') });
    expect((await site.command('activate', 'fine', 'wrong')).body.detail).toMatch('t of wrong cannot be set up');
    await expect(schedule('fine').describe()).rejects.toThrow();
  });

  test('a timer fires once, cron is in UTC by default, and daylight saving neither skips a time nor repeats one', async () => {
    const at = new Date(Math.ceil(Date.now() / 1000) * 1000 + 4000).toISOString();
    // New York's clocks go forward on 11 March 2040, and back on 4 November.
    await site.edit({
      timer: noting('timer', { timer: at }, 't.scheduledAt'),
      spring: yearly('0 30 2 10-12 3 * 2040'),
      plain: noting('plain', { schedule: '0 9 1 1 * 2040' }),
      autumn: yearly('0 30 1 4 11 * 2040'),
    });
    await site.order('activate', 'timer', 'spring', 'autumn', 'plain');
    const next = async (flow: string): Promise<Json> => (await site.trigger(flow)).next;
    await expect
      .poll(() => next('spring'))
      .toEqual(['2040-03-10T07:30:00.000Z', '2040-03-11T07:30:00.000Z', '2040-03-12T06:30:00.000Z']);
    await expect.poll(() => next('autumn')).toEqual(['2040-11-04T05:30:00.000Z']);
    await expect.poll(() => next('plain')).toEqual(['2040-01-01T09:00:00.000Z']);
    await site.gathered('timer', 1);
    expect(events('timer')).toEqual([at.replace('.000', '')]);
    await expect.poll(async () => (await site.trigger('timer')).state).toBe('ended');
  });
});

test('a listener whose workflow is terminated ends before it is started again', async () => {
  await site.edit({ ended: listener('ended') });
  await site.order('activate', 'ended');
  await site.noted('ended-listener', 'on');
  await site.temporal.workflow.getHandle(`trigger/${site.service}/ended/t`).terminate();
  expect(await site.gathered('ended-listener', 3)).toMatchObject([{ is: 'on' }, { is: 'off' }, { is: 'on' }]);
  await site.order('deactivate', 'ended');
});

test('when a host dies, its listener moves, and polls lose and repeat nothing', async () => {
  const starts = () => site.notes('counter-listener').filter(({ is }) => is === 'on');
  const before = starts();
  expect(before[0]).toMatchObject({ repeats: [false, false] });
  const { host: holder } = before.at(-1);
  site.host = hosts[holder === 'one' ? 'two' : 'one']!;
  // Temporal hands the listener on after these two, which bounds the move without a clock in the test.
  const { raw } = await site.temporal.workflow.getHandle(`trigger/${site.service}/counter/t`).describe();
  const { activityOptions, attempt } = raw.pendingActivities![0]!;
  const { heartbeatTimeout, retryPolicy } = activityOptions!;
  // A busy Temporal may have heard a heartbeat too late, and only that starts a listener again.
  expect(before.length).toBeLessThanOrEqual(attempt!);
  expect(Number(heartbeatTimeout!.seconds) + Number(retryPolicy!.initialInterval!.seconds)).toBeLessThan(15);

  hosts[holder]!.child.kill('SIGKILL');
  for (const feed of ['ids', 'cursor']) site.project.write({ [`${feed}.json`]: posts('f4', 'e4', 'd3', 'c2', 'b2') });
  await expect.poll(() => starts().length, PATIENCE).toBeGreaterThan(before.length);
  expect(starts().at(-1)).toMatchObject({ host: expect.not.stringMatching(holder), repeats: [true, true] });
  expect(events('counter')).toHaveLength(2);
  for (const feed of ['ids', 'cursor']) {
    await expect.poll(() => events(feed), PATIENCE).toContain('f4');
    expect(new Set(site.notes(feed).map(({ key }) => key)).size).toBe(4);
  }
});

test('a reload moves a listener to the new version', async () => {
  const before = site.notes('counter-listener').length;
  appendFileSync(site.project.path('plugins/source/plugin.yaml'), 'version: next\n');
  await site.host.reload();
  expect((await site.gathered('counter-listener', before + 2)).slice(before)).toMatchObject([
    { is: 'off' },
    { is: 'on' },
  ]);
});

test("a restart keeps a schedule's pause, its deletion and a poll's cursor", async () => {
  await Promise.all([schedule('spring').pause(), schedule('autumn').delete()]);
  await site.host.stop();
  site.project.write({ 'cursor.json': posts('g5', 'f4', 'e4', 'x3') });
  await site.start({ env: { SECRET: 's' } });
  await expect.poll(() => events('cursor'), PATIENCE).toContain('g5');
  expect(events('cursor')).not.toContain('x3');
  expect((await schedule('spring').describe()).state.paused).toBe(true);
  await expect(schedule('autumn').describe()).rejects.toThrow();
});

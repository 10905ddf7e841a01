import { describe, expect, test } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { type HostProcess, type Json, serve, serveForAll } from '../support/riser.ts';
import { Collector } from './collector.ts';

const closed = { type: 'object', properties: { n: { type: 'integer' } } };
const hoarding = (name: string) =>
  `const kept = []; export const ${name} = () => { kept.push(Buffer.alloc(40e6)); return {}; };`;

const project = new Project({
  ...plugin('counted', 'export const Count = () => ({}); export const Drop = Count; export const Idle = Count;', {
    activities: { Count: { input: closed }, Drop: { input: closed } },
  }),
  ...plugin('talker', 'export function Talk({ pin }, ctx) { ctx.log.warn("pin " + pin, { version: 9 }); return {}; }', {
    version: '2.0.0',
    activities: { Talk: { input: { type: 'object', properties: { pin: { type: 'string', 'x-secret': true } } } } },
  }),
  ...plugin('vault', 'export const Store = () => ({});', {
    activities: {
      Store: {
        input: {
          type: 'object',
          properties: { tokens: { 'x-secret': true, type: 'object', additionalProperties: closed } },
        },
      },
    },
  }),
  ...plugin('crasher', 'export const Crash = () => process.exit(3);'),
  ...plugin('hoarder', hoarding('Hoard')),
  ...plugin('apart', hoarding('HoardApart'), { isolation: 'process' }),
  ...plugin('hooked', 'export const Ask = (input, ctx) => ctx.callHook("Asked");', { hooks: { Asked: {} } }),
  ...plugin('broken', 'export const Broken = ('),
});

const as = (token: string) => ({ headers: { authorization: `Bearer ${token}` } });
let host: HostProcess;
const get = async (path: string): Promise<Json> => (await host.request(path, as('operator'))).body;
const call = (name: string, input?: unknown) => host.call(name, input, as('caller'));
const pluginStats = async (name: string) =>
  (await get('/v1/stats/plugins')).plugins.find((each: Json) => each.name === name);
const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);

serveForAll(project, (started) => (host = started), { env: { RISER_TOKEN: 'operator', RISER_CALL_TOKEN: 'caller' } });

describe.concurrent('what a host has seen', () => {
  test.each(['/v1/status', '/v1/stats', '/v1/stats/plugins', '/v1/stats/activities/Idle', '/v1/plugins/talker/logs'])(
    "%s needs the operator's token",
    async (path) => {
      const answers = await Promise.all(['wrong', 'caller', 'operator'].map((token) => host.request(path, as(token))));
      expect(answers.map(({ status }) => status)).toEqual([401, 403, 200]);
    },
  );

  test('calls and errors are counted at once, and enter the series when their step ends', async ({ expect }) => {
    for (const n of [1, 2, 3, 'four']) await call('Count', { n });
    const counts = { calls: 4, errors: 1 };
    expect((await get('/v1/stats')).activities).toContainEqual(
      expect.objectContaining({
        name: 'Count',
        total: expect.objectContaining(counts),
        recent: expect.objectContaining(counts),
      }),
    );
    await expect
      .poll(async () => sum((await get('/v1/stats/activities/Count')).series.calls), { interval: 500 })
      .toBe(4);
    const { series, recent } = await get('/v1/stats/activities/Count');
    expect([sum(series.errors), recent.calls]).toEqual([1, 4]);
    expect(recent.p99Ms).toBeGreaterThanOrEqual(recent.p50Ms);
    const idle = await get('/v1/stats/activities/Idle');
    expect(idle.total).toEqual({ calls: 0, errors: 0, p50Ms: null, p95Ms: null, p99Ms: null });
    expect(sum(idle.series.calls)).toBe(0);
  });

  test('unknown fields are listed by path, within bounds', async ({ expect }) => {
    for (const value of ['a value', 'a value']) await call('Drop', { extra: value, ['k'.repeat(1000)]: 1 });
    await call('Drop', Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`f${n}`, 'a value'])));
    const counted = ({ unknownFields, otherUnknownFields }: Json) =>
      sum(unknownFields.map(({ count }: Json) => count)) + otherUnknownFields;
    await expect.poll(async () => counted(await get('/v1/stats/activities/Drop'))).toBe(204);
    const { unknownFields } = await get('/v1/stats/activities/Drop');
    expect(unknownFields[0]).toEqual({ path: '/extra', count: 2 });
    expect(unknownFields.length).toBeLessThanOrEqual(64);
    expect(JSON.stringify(unknownFields)).not.toMatch(/a value|kkk|\*/);
  });

  test('a key that is part of a secret is in no path', async ({ expect }) => {
    await call('Store', { tokens: { 'a-token': { extra: 1 } }, plain: 1 });
    const paths = async () =>
      (await get('/v1/stats/activities/Store')).unknownFields.map(({ path }: Json) => path).sort();
    await expect.poll(paths).toEqual(['/plain', '/tokens/***/***']);
  });

  test("a plugin's last lines are kept, masked, and can be followed", async () => {
    await call('Talk', { pin: '9876' });
    const { lines } = await get('/v1/plugins/talker/logs');
    expect(lines).toMatchObject([
      { message: 'loaded' },
      { level: 'warn', message: 'pin ***', fields: { activity: 'Talk', version: '2.0.0', _version: 9 } },
    ]);
    expect((await get(`/v1/plugins/talker/logs?after=${lines[0].serial}`)).lines).toEqual([lines[1]]);
    expect((await get('/v1/plugins/broken/logs')).lines[0].message).toMatch(/^refused: /);
  });

  test('what does not exist is a 404, and a bad query a 400', async () => {
    expect((await get('/v1/plugins/nobody/logs')).code).toBe('not-found');
    expect((await get('/v1/stats/activities/Nothing')).code).toBe('unknown-activity');
    expect((await get('/v1/plugins/talker/logs?after=x')).code).toBe('bad-request');
  });

  test.for([
    ['hoarder', 'Hoard'],
    ['apart', 'HoardApart'],
  ] as const)('the memory of %s shows what it holds', async ([name, activity], { expect }) => {
    await call(activity);
    await expect.poll(async () => (await pluginStats(name)).memoryBytes, { interval: 500 }).toBeGreaterThan(40e6);
    expect(await get('/metrics')).toMatch(
      new RegExp(`^riser_queue_wait_count\\{plugin="${name}",queue="host".*\\} 1$`, 'm'),
    );
  });

  test('crashes, refusals and hook calls are counted', async () => {
    await Promise.all([call('Crash'), call('Ask')]);
    expect(await pluginStats('crasher')).toMatchObject({
      restarts: 1,
      lastCrash: { message: 'it called process.exit(3)' },
    });
    const metrics = await get('/metrics');
    expect(metrics).toMatch(/^backplane_panics_total\{where="activity riser.Crash".*\} 1$/m);
    expect(metrics).toMatch(/^riser_plugin_restarts_total\{plugin="crasher".*\} 1$/m);
    expect(metrics).toMatch(/^riser_plugin_refusals_total\{plugin="broken".*\} 1$/m);
    expect(metrics).toMatch(/^backplane_hook_call_duration_count\{hook="riser.Asked",outcome="ok".*\} 1$/m);
  });

  test('a host without Temporal says so', async () => {
    expect(await get('/v1/status')).toMatchObject({
      service: 'riser',
      ready: true,
      temporal: { state: 'off' },
      exports: [],
    });
  });
});

test('the status tells why Temporal cannot be reached', async () => {
  const notTemporal = await Collector.start();
  const address = new URL(notTemporal.url).host;
  const lonely = await serve(project.dir, { temporal: address, until: 'listening' });
  await lonely.logged(/cannot be reached/);
  const { body } = await lonely.request('/v1/status');
  await notTemporal.close();
  expect(body).toMatchObject({ ready: false, temporal: { state: 'disconnected', address, namespace: 'default' } });
  expect(body.temporal.lastError).toEqual({ message: expect.stringMatching(/./), at: expect.stringMatching(/Z$/) });
});

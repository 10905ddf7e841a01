import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { createClient } from 'riser-host/client';
import { describe, expect, test } from 'vitest';
import { type Json, startForAll } from '../support/riser.ts';
import { temporalAddress } from '../support/temporal.ts';
import { Service, workflowPlugin } from '../workflows/support.ts';

const SECRET = 'hunter2-hunter2';
const login = {
  type: 'object',
  required: ['user'],
  properties: { user: { type: 'string' }, password: { type: 'string', 'x-secret': true } },
};

const service = new Service(
  workflowPlugin(
    'ops',
    `export const Login = (input) => wf.activity('Check')(input);
     export const Retries = () => wf.activity('Flaky', { retry: { initialInterval: '1 hour' } })({});
     export async function Waits() {
       return new Promise((resolve, reject) => {
         wf.setHandler(wf.defineSignal('go'), resolve);
         wf.CancellationScope.current().cancelRequested.catch(reject);
       });
     }`,
    {
      workflows: { Login: { input: login, output: login }, Retries: {}, Waits: {} },
      activities: { Check: { input: login, output: login } },
    },
    `export const Check = (input) => input;\nexport const Flaky = () => { throw new Error('not yet'); };`,
  ),
);

startForAll(service);

const SLOWLY = { interval: 200 };
const auditOf = async (target: string) =>
  (await service.client.audit.list({ target })).records.map(({ action, outcome }) => `${action} ${outcome}`).reverse();

describe('runs', () => {
  test.concurrent('start with a checked input, once for an id', async () => {
    const { workflows } = service.client;
    const id = service.id('once');
    await expect(workflows.start('Login', {}, { id })).rejects.toMatchObject({
      code: 'bad-input',
      violations: [{ path: '/user' }],
    });
    await expect(workflows.start('Logn', {}, { id })).rejects.toThrow('did you mean Login?');
    const first = await workflows.start('Login', { user: 'ada' }, { id });
    await service.client.runs.result(id);
    expect(await workflows.start('Login', { user: 'ada' }, { id })).toEqual({ ...first, started: false });
    await expect(workflows.start('Login', { user: 'bob' }, { id })).rejects.toMatchObject({ code: 'conflict' });
    await expect(workflows.start('Waits', { user: 'ada' }, { id })).rejects.toThrow('belongs to a run of Login');
    const outcomes = ['rejected', 'rejected', 'succeeded', 'succeeded', 'rejected', 'rejected'];
    expect(await auditOf(id)).toEqual(outcomes.map((outcome) => `workflow.start ${outcome}`));
  });

  test.concurrent('show their input, result and history, paged, with secrets masked everywhere', async () => {
    const { runs, workflows } = service.client;
    const { id } = await workflows.start('Login', { user: 'ada', password: SECRET });
    const masked = { user: 'ada', password: '***' };
    expect(await runs.result(id)).toEqual(masked);
    const run = await runs.get(id);
    expect(run).toMatchObject({ workflow: 'Login', status: 'completed', input: masked, result: masked, pending: [] });
    expect(run.timeline).toMatchObject([{ kind: 'activity', name: 'Check', status: 'completed', attempts: 1 }]);
    expect(run.history.filter(({ payload }) => payload).map(({ payload }) => payload)).toEqual([
      masked,
      masked,
      masked,
      masked,
    ]);
    expect(JSON.stringify(run)).not.toContain(SECRET);

    const head = await runs.history(id, { limit: 7 });
    expect([...head.history, ...(await runs.history(id, { after: head.next })).history]).toEqual(run.history);

    const path = `/v1/runs/${encodeURIComponent(id)}`;
    const etag = (await service.host.request(path)).headers.get('etag')!;
    expect((await fetch(service.host.url + path, { headers: { 'if-none-match': etag } })).status).toBe(304);
  });

  test.concurrent('show a pending attempt, and can be terminated', async ({ expect }) => {
    const { runs } = service.client;
    const id = await service.open('Retries', 'pending');
    const attempt = {
      activity: 'Flaky',
      attempt: 2,
      maxAttempts: 3,
      lastFailure: { message: expect.stringContaining('not yet') },
    };
    await expect.poll(() => runs.get(id), SLOWLY).toMatchObject({ status: 'running', pending: [attempt] });
    expect((await service.cli('runs', 'show', id)).stdout).toMatch(/Flaky +attempt 2 of 3 +next at .*not yet/);
    expect((await service.cli('runs', 'terminate', id, '--reason', 'enough')).status).toBe(0);
    expect(await runs.get(id)).toMatchObject({ status: 'terminated', failure: { message: 'enough' } });
    await expect(runs.cancel(id)).rejects.toMatchObject({ code: 'conflict' });
    expect(await auditOf(id)).toEqual([
      'workflow.start succeeded',
      'workflow.terminate succeeded',
      'workflow.cancel rejected',
    ]);
  });

  test.concurrent('can be cancelled and signalled, and are listed by filter and page', async ({ expect }) => {
    const { runs } = service.client;
    const odd = `list/"a" OR 'b' \\`;
    const [cancelled, signalled, open] = await Promise.all(
      ['list/1', 'list/2', odd].map((name) => service.open('Waits', name)),
    );
    await runs.cancel(cancelled!);
    await expect(runs.result(cancelled!)).rejects.toMatchObject({ code: 'cancelled' });
    const garbled = await service.host.request(`/v1/runs/${encodeURIComponent(signalled!)}/signals/go`, {
      method: 'POST',
      body: '{',
    });
    expect(garbled.body.code).toBe('bad-input');
    await runs.signal(signalled!, 'go', { said: 'go', count: 2n ** 64n + 1n });
    expect(await runs.result(signalled!)).toEqual({ said: 'go', count: 2n ** 64n + 1n });

    const prefix = service.id('list/');
    const idsOf = async (filter: Json) => (await runs.list({ prefix, ...filter })).runs.map(({ id }) => id);
    await expect.poll(() => idsOf({ status: 'cancelled' }), SLOWLY).toEqual([cancelled]);
    await expect.poll(() => idsOf({ status: 'running', workflow: 'Waits' }), SLOWLY).toEqual([open]);
    expect(await idsOf({ prefix: open })).toEqual([open]);
    expect(await idsOf({ until: '2020-01-01T00:00:00Z' })).toEqual([]);
    const first = await runs.list({ prefix, limit: 2 });
    expect([...first.runs.map(({ id }) => id), ...(await idsOf({ limit: 2, page: first.next }))].sort()).toEqual(
      [cancelled, signalled, open].sort(),
    );
    expect((await service.host.request('/v1/runs?status=done')).body).toMatchObject({ code: 'bad-request' });
    expect((await service.host.request('/v1/runs?page=nonsense')).body).toMatchObject({ code: 'bad-request' });
  });

  test.concurrent('of another queue do not exist', async () => {
    const foreign = await service.temporal.workflow.start('Other', {
      taskQueue: `${service.name}-other`,
      workflowId: service.id('foreign'),
    });
    await expect(service.client.runs.terminate(foreign.workflowId)).rejects.toMatchObject({ code: 'unknown-run' });
    await foreign.terminate();
    await expect(service.client.runs.get('no such run')).rejects.toMatchObject({ code: 'unknown-run' });
  });

  test.concurrent('have commands', async ({ expect }) => {
    const id = service.id('by-command');
    expect((await service.cli('workflows')).stdout).toMatch(/Login +ops/);
    const { json } = await service.cli('workflows', 'start', 'Login', '{"user":"ada"}', '--id', id, '--wait', '--json');
    expect(json()).toMatchObject({ id, started: true, result: { user: 'ada' } });
    await expect
      .poll(async () => (await service.cli('runs', '--prefix', id, '--since', '1h')).stdout)
      .toMatch(/by-command +Login +completed/);
    expect((await service.cli('audit', '--target', id)).stdout).toMatch(/workflow.start +\S+by-command +succeeded/);
    expect(await service.cli('runs', 'show', 'nothing')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('[unknown-run]'),
    });
  });
});

describe('schedules', () => {
  test.concurrent('are checked before they are made', async () => {
    const refusalOf = (schedule: Json, name = 'refused') =>
      service.client.schedules.create(name, { workflow: 'Waits', ...schedule }).catch(({ code }) => code);
    expect(await refusalOf({ workflow: 'Login', every: '1h' })).toBe('bad-input');
    const malformed = [
      {},
      { every: '1h', cron: '@daily' },
      { every: '5' },
      { every: '10ms' },
      { cron: '61 * * * *' },
      { cron: '@daily', timezone: 'Mars/Base' },
      { every: '1h', evry: 1 },
    ];
    expect(await Promise.all(malformed.map((schedule) => refusalOf(schedule)))).toEqual(
      malformed.map(() => 'bad-request'),
    );
    expect(await refusalOf({ every: '1h' }, 'a/b')).toBe('bad-request');
    expect((await service.cli('schedules', 'create', 'refused', '--workflow', 'Waits')).status).toBe(2);
  });

  test.concurrent('go through their life by command, and keep secrets', async ({ expect }) => {
    const { schedules, runs } = service.client;
    const cli = (...args: string[]) => service.cli('schedules', ...args);
    const input = JSON.stringify({ user: 'ada', password: SECRET });
    const created = await cli(
      'create',
      'new year',
      '--workflow',
      'Login',
      '--cron',
      '0 9 1 1 *',
      '--timezone',
      'Asia/Tokyo',
      '--input',
      input,
    );
    expect(created.stdout).toMatch(/0 9 1 1 \* \(Asia\/Tokyo\)[^]*"\*\*\*"[^]*-01-01T00:00:00Z +1 Jan \d+, 09:00:00/);
    expect((await service.temporal.schedule.getHandle(service.id('new year')).describe()).action.workflowType).toBe(
      'Login',
    );
    await expect(schedules.create('new year', { workflow: 'Waits', every: '1h' })).rejects.toMatchObject({
      code: 'conflict',
    });

    const paused = await schedules.pause('new year', 'holiday');
    const updated = await schedules.update('new year', paused.revision, {
      input: { ...(paused.input as object), user: 'bob' },
    });
    expect(updated).toMatchObject({
      paused: true,
      note: 'holiday',
      cron: ['0 9 1 1 *'],
      timezone: 'Asia/Tokyo',
      input: { user: 'bob' },
    });
    expect(updated.next).toHaveLength(5);

    await schedules.trigger('new year');
    await expect.poll(async () => (await schedules.get('new year')).recent, SLOWLY).toHaveLength(1);
    const { id } = (await schedules.get('new year')).recent[0]!;
    await runs.result(id);
    expect(await service.temporal.workflow.getHandle(id).result()).toEqual({ user: 'bob', password: SECRET });

    expect((await cli('update', 'new year', '--every', '1000d', '--json')).json()).toMatchObject({
      every: '1000d',
      paused: true,
    });
    expect(await schedules.resume('new year')).toMatchObject({ paused: false });
    await expect.poll(async () => (await cli('list')).stdout).toMatch(/new year +Login +every 1000d/);
    expect((await cli('delete', 'new year')).status).toBe(0);
    await expect(schedules.delete('new year')).rejects.toMatchObject({ code: 'unknown-schedule' });

    const done = (verbs: string) => verbs.split(' ').map((verb) => `schedule.${verb} succeeded`);
    expect(await auditOf('new year')).toEqual([
      ...done('create'),
      'schedule.create rejected',
      ...done('pause update trigger update resume delete'),
      'schedule.delete rejected',
    ]);
    const files = readdirSync(service.project.path('.riser/audit')).map((name) =>
      readFileSync(service.project.path('.riser/audit', name), 'utf8'),
    );
    expect(files.join()).not.toMatch(new RegExp(`${SECRET}|"bob"`));
  });

  test.concurrent('take a kept secret only to a target that masks it too', async ({ expect }) => {
    const { schedules } = service.client;
    const input = { user: 'ada', password: SECRET };
    const created = await schedules.create('moved', { workflow: 'Login', every: '1h', paused: true, input });
    for (const changes of [{ workflow: 'Waits' }, { workflow: 'Waits', input: created.input }])
      await expect(schedules.update('moved', created.revision, changes)).rejects.toThrow('keeps a secret');
    const moved = await schedules.update('moved', created.revision, { activity: 'Check' });
    expect(moved).toMatchObject({ activity: 'Check', input: { password: '***' } });
    await schedules.delete('moved');
  });

  test.concurrent('refuse a moment that has passed', async ({ expect }) => {
    const late = service.client.schedules.create('late', { workflow: 'Waits', at: '2020-01-01T00:00:00Z' });
    await expect(late).rejects.toThrow('would never fire');
    const past = service.client.schedules.create('past', { workflow: 'Waits', cron: ['@daily', '0 9 1 1 * 2020'] });
    await expect(past).rejects.toThrow('"0 9 1 1 * 2020" has passed');
  });

  test.concurrent('call an activity when their time comes', async ({ expect }) => {
    const { schedules, runs } = service.client;
    const created = await schedules.create('often', {
      activity: 'Check',
      every: '2s',
      input: { user: 'ada', password: SECRET },
    });
    expect(created).toMatchObject({ activity: 'Check', input: { password: '***' } });
    await expect.poll(async () => (await schedules.get('often')).recent.length, SLOWLY).toBeGreaterThan(0);
    const { id } = (await schedules.pause('often')).recent[0]!;
    await runs.result(id);
    expect(await runs.get(id)).toMatchObject({ input: { password: '***' }, result: { user: 'ada', password: '***' } });
  });

  test.concurrent(
    'tell exactly one of several racing updates that it won, and give the others the winner',
    async () => {
      const { schedules } = service.client;
      const { revision } = await schedules.create('raced', { workflow: 'Waits', at: '2099-01-31T09:30:00+01:00' });
      expect(await schedules.get('raced')).toMatchObject({
        at: '2099-01-31T08:30:00.000Z',
        next: ['2099-01-31T08:30:00.000Z'],
      });
      const racers = await Promise.allSettled(
        [1, 2, 3, 4].map((racer) => schedules.update('raced', revision, { input: { racer } })),
      );
      const winners = racers.flatMap((racer) => (racer.status === 'fulfilled' ? [racer.value] : []));
      expect(winners).toHaveLength(1);
      const { input, revision: current } = winners[0]!;
      const losers = racers.flatMap((racer) => (racer.status === 'rejected' ? [racer.reason] : []));
      expect(losers).toMatchObject([1, 2, 3].map(() => ({ code: 'conflict', latest: { input, revision: current } })));

      const patch = (headers: Json) =>
        service.host.request('/v1/schedules/raced', { method: 'PATCH', body: '{"input":{}}', headers });
      expect((await service.host.request('/v1/schedules/raced')).headers.get('etag')).toBe(`"${current}"`);
      expect((await patch({})).status).toBe(428);
      expect(await patch({ 'if-match': `"${revision}"` })).toMatchObject({ status: 409, body: { latest: { input } } });
    },
  );
});

/** Passes traffic to the test server, but can be down, or swallow what comes back after a request that holds some text. */
async function lossyProxy() {
  const [host, port] = temporalAddress().split(':');
  const state = { isDown: true, loseAfter: undefined as string | undefined, muted: [] as Socket[] };
  const server = createServer((caller) => {
    if (state.isDown) return void caller.destroy();
    const upstream = connect(Number(port), host);
    caller.on('data', (chunk: Buffer) => {
      if (state.loseAfter && chunk.includes(state.loseAfter)) state.muted.push(caller);
      upstream.write(chunk);
    });
    upstream.on('data', (chunk) => state.muted.includes(caller) || caller.write(chunk));
    for (const [one, other] of [
      [caller, upstream],
      [upstream, caller],
    ] as const)
      one.on('error', () => {}).on('close', () => other.destroy());
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return { state, server, address: `127.0.0.1:${(server.address() as AddressInfo).port}` };
}

test('a lost reply is unknown, its repeat starts nothing, and a pause and a deletion outlast their host', async () => {
  const first = service.host;
  const { schedules } = service.client;
  await Promise.all(['kept', 'gone'].map((name) => schedules.create(name, { workflow: 'Waits', cron: ['@yearly'] })));
  await Promise.all([schedules.pause('kept'), schedules.delete('gone')]);
  await first.stop();

  const { state, server, address } = await lossyProxy();
  await service.start({ temporal: address, until: 'loaded' });
  state.isDown = false;
  await service.host.logged('ready');
  // Its workflow code had to wait for Temporal.
  expect(await service.run('Login', { user: 'ada' })).toMatchObject({ user: 'ada' });
  await service.host.reload();
  const client = createClient({ url: service.host.url });
  expect(await client.schedules.get('kept')).toMatchObject({ paused: true });
  await expect(client.schedules.get('gone')).rejects.toMatchObject({ code: 'unknown-schedule' });
  const [deletion] = (await client.audit.list({ target: 'gone', action: 'schedule.delete' })).records;
  expect(deletion).toMatchObject({ outcome: 'succeeded', host: first.logs[0].instance });

  const id = (state.loseAfter = service.id('lost'));
  const lost = client.workflows.start('Waits', {}, { id }).catch((error) => error);
  const runId = () =>
    service.temporal.workflow
      .getHandle(id)
      .describe()
      .then(
        (run) => run.runId,
        () => undefined,
      );
  await expect.poll(runId, SLOWLY).toBeDefined();
  expect(await auditOf(id)).toEqual(['workflow.start unknown']);
  state.loseAfter = undefined;
  for (const socket of state.muted) socket.destroy();
  expect(await lost).toMatchObject({ code: 'outcome-unknown', message: expect.stringContaining(id) });

  await expect
    .poll(() => client.workflows.start('Waits', {}, { id }), SLOWLY)
    .toEqual({ id, runId: await runId(), started: false });
  const records = await auditOf(id);
  expect([records[0], records.at(-1)]).toEqual(['workflow.start unknown', 'workflow.start succeeded']);
  await service.host.stop();
  server.close();
});

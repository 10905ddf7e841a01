import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { HostProcess, serve } from '../support/riser.ts';
import { privateTemporal, temporalAddress, uniqueQueue } from '../support/temporal.ts';

const CODE = `import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { nonRetryable } from 'riser-host/plugin';

export function Fresh(_input, ctx) {
  ctx.log.info('ran');
  return { id: randomUUID(), key: ctx.info.key };
}
export function Flaky(_input, ctx) {
  if (ctx.info.attempt < 2) throw new Error('not yet');
  return { attempt: ctx.info.attempt };
}
export const Broken = (_input, ctx) => { throw new Error('attempt ' + ctx.info.attempt); };
export const Final = () => { throw nonRetryable('no'); };
export const Typed = () => ({});
export const Slow = (_input, ctx) => sleep(600_000, {}, { signal: ctx.signal });`;

const NARROW = `let running = 0;
export async function OneAtATime() {
  const together = ++running;
  await new Promise((resolve) => setTimeout(resolve, 600));
  running--;
  return { together };
}`;

const dir = new Project({
  ...plugin('kit', CODE, {
    activities: {
      Broken: { retry: { attempts: 2 } },
      Slow: { retry: { attempts: 1 } },
      Typed: { input: { type: 'object', required: ['n'] } },
    },
  }),
  ...plugin('narrow', NARROW, {
    concurrency: 1,
    queue: 0,
    activities: { OneAtATime: { startToClose: '8s', retry: { attempts: 1 } } },
  }),
});
afterAll(() => dir.remove());

const withKey = (key: string) => ({ headers: { 'idempotency-key': key } });

describe('durable calls over HTTP', () => {
  const service = uniqueQueue();
  let host: HostProcess;
  beforeAll(async () => {
    host = await HostProcess.start(dir.dir, { temporal: temporalAddress(), service });
  });
  afterAll(() => host.stop());

  test.concurrent('are retried', async () => {
    expect((await host.run('Flaky')).body).toEqual({ attempt: 2 });
  });

  test.concurrent('give the first result for a repeated key, at once or later', async () => {
    const [first, racing] = await Promise.all([
      host.run('Fresh', {}, withKey('k1')),
      host.run('Fresh', {}, withKey('k1')),
    ]);
    expect(first.body.key).toBe(`${service}/Fresh/k1`);
    expect(racing.body).toEqual(first.body);
    expect((await host.run('Fresh', {}, withKey('k1'))).body).toEqual(first.body);
    expect((await host.run('Fresh', {}, withKey('k2'))).body.id).not.toBe(first.body.id);
  });

  test.concurrent('fail with the status of a direct call', async () => {
    expect((await host.run('Typed')).body).toMatchObject({
      status: 400,
      code: 'bad-input',
      violations: [{ path: '/n' }],
    });
    expect((await host.run('Final')).body).toMatchObject({ status: 422, code: 'non-retryable', retryable: false });
    expect((await host.run('Nothing')).body).toMatchObject({ status: 404, code: 'unknown-activity' });
  });

  test.concurrent('make as many attempts as the descriptor says', async () => {
    expect((await host.run('Broken')).body).toMatchObject({ status: 503, detail: `${service}.Broken: attempt 2` });
  });

  test.concurrent('end at the time given', async () => {
    expect((await host.run('Slow', {}, { timeout: '1s' })).body).toMatchObject({ status: 504, code: 'deadline' });
  });

  test('wait in Temporal while the plugin is full, so that none of a burst uses up its one attempt', async () => {
    // Together they take longer than any one of them may.
    const answers = await Promise.all(Array.from({ length: 16 }, () => host.run('OneAtATime')));
    expect(answers.map(({ body }) => body)).toEqual(Array.from({ length: 16 }, () => ({ together: 1 })));
  });
});

test("Temporal's settings file may be empty, and a broken one is named", async () => {
  dir.write({ 'empty.toml': '', 'broken.toml': '[profile' });
  await serve(dir.dir, {
    temporal: temporalAddress(),
    service: uniqueQueue(),
    env: { TEMPORAL_CONFIG_FILE: dir.path('empty.toml') },
  });
  const broken = serve(dir.dir, {
    temporal: temporalAddress(),
    env: { TEMPORAL_CONFIG_FILE: dir.path('broken.toml') },
  });
  await expect(broken).rejects.toThrow('broken.toml');
});

test('with no Temporal, a durable call is refused and does not run', async () => {
  const host = await serve(dir.dir);
  expect((await host.run('Fresh')).body).toMatchObject({ status: 503, code: 'temporal-unavailable' });
  expect(host.logs.filter(({ msg }) => msg === 'ran')).toEqual([]);
});

test('a host outlasts a Temporal that is down at first and goes down again, and needs no standalone activities', async () => {
  const temporal = await privateTemporal({ inMemory: true, dynamicConfig: { 'activity.enableStandalone': false } });
  onTestFinished(() => temporal.close());
  const host = await serve(dir.dir, { temporal: temporal.address, until: 'loaded' });
  const readiness = async () => (await host.request('/healthz/readiness')).status;

  await host.logged(/Temporal at .* cannot be reached, so the host keeps trying/);
  expect((await host.request('/healthz/readiness')).body).toMatchObject({ ready: false, temporal: 'disconnected' });
  expect(await readiness()).toBe(503);
  expect((await host.run('Fresh')).body).toMatchObject({ status: 503, code: 'temporal-unavailable', retryable: true });
  expect(host.logs.filter(({ msg }) => msg === 'ran')).toEqual([]);
  expect((await host.call('Fresh')).status).toBe(200);

  await temporal.start();
  await host.logged('ready');
  expect(await readiness()).toBe(200);
  const first = await host.run('Fresh', {}, withKey('k'));
  expect(first.body.key, 'the key of a call made by the one-step workflow').toBe('riser/Fresh/k/1');
  expect((await host.run('Fresh', {}, withKey('k'))).body).toEqual(first.body);
  expect((await host.run('Fresh', { other: 1 }, withKey('k'))).body).toMatchObject({ code: 'key-reused' });
  expect((await host.run('Typed')).body).toMatchObject({ status: 400, violations: [{ path: '/n' }] });

  await temporal.stop();
  await expect.poll(readiness).toBe(503);
  expect((await host.run('Fresh')).status).toBe(503);
  expect(await host.stop()).toBe(0);
});

import { describe, expect, test, vi } from 'vitest';
import { HostClient } from '../../../src/client/client.ts';
import { FULL } from '../../../src/flows/lines/line.ts';
import { turnOfRun } from '../../../src/resources/runs.ts';
import { lineQueueOf } from '../../../src/temporal/names.ts';
import type { Json } from '../../support/riser.ts';
import { activateForAll, runOf, Site } from '../support/site.ts';
import { dial, fromGitHub } from '../triggers/support/site.ts';

const PATIENCE = { timeout: 100_000, interval: 200 };
const OPTIONS = {
  env: { HOOK_SECRET: 'shared', BACKPLANE_TEMPORAL_ENCRYPTION_KEY: Buffer.alloc(32, 7).toString('base64') },
};

/** A run notes its start under its order, and then waits until the test opens its tag. */
const steps = {
  began: {
    activity: 'Note',
    input: { tag: 't.body.order', is: 't.body.tag' },
    undo: 'Note',
    undoInput: { tag: 't.body.order', is: "'undo ' + t.body.tag" },
  },
  held: {
    activity: 'Wait',
    input: { tag: 't.body.tag' },
    after: ['began'],
    heartbeat: '3s',
    retry: { attempts: 30, backoff: 1 },
  },
};
const key = 't.body.order';
const hooked = (path: string, limits: object) => ({
  triggers: { t: { webhook: { path, provider: 'github', secret: '${env:HOOK_SECRET}' }, ...limits } },
  steps,
});

const site = new Site({
  queue: hooked('queue', { maxRunning: { calls: 1, key } }),
  full: hooked('full', { maxRunning: 1 }),
  cancel: hooked('cancel', { maxRunning: { key, overlap: 'cancel' } }),
  settle: hooked('settle', { debounce: { period: '1h', key } }),
  both: hooked('both', { debounce: { period: '1ms', key }, maxRunning: { key } }),
  skip: {
    triggers: { t: { route: { path: 'skip', timeout: '2m' }, maxRunning: { key, overlap: 'skip' } } },
    steps: { ...steps, out: { reply: { body: 'held' } } },
  },
  chat: {
    triggers: { t: { socket: { path: 'chat' }, maxRunning: { overlap: 'cancel' } } },
    steps: {
      hello: { reply: { body: '1' }, after: ['t'] },
      talk: { forEach: 't.messages', reply: { body: 'item' }, after: ['hello'] },
    },
  },
  price: {
    triggers: { t: { hook: 'Price', maxRunning: { key: 't.sku', overlap: 'skip' } } },
    steps: { held: { activity: 'Wait', input: { tag: 't.sku' } } },
    result: { cents: 5 },
  },
});
activateForAll(site, OPTIONS);

const runs = () => new HostClient({ url: site.host.url }).runs;
const order = (name: string) => site.notes(name).map(({ is }) => is);
const ended = (id: string) =>
  vi.waitUntil(
    () =>
      runs()
        .get(id)
        .then((run) => run.status !== 'running' && run),
    PATIENCE,
  );

const becomes = (read: () => Promise<unknown>, value: unknown) =>
  vi.waitFor(async () => expect(await read()).toEqual(value), PATIENCE);

async function deliver(path: string, body: { order?: string; tag: string; more?: string }) {
  const json = JSON.stringify(body);
  const headers = { 'content-type': 'application/json', ...fromGitHub('shared', body.tag, json) };
  const answer = await site.call(path, { method: 'POST', body: json, headers });
  expect(answer.status).toBe(200);
  return { id: decodeURI(answer.headers.get('riser-run')!), isRepeat: answer.headers.get('riser-repeat') === 'true' };
}

describe.concurrent('maxRunning', () => {
  test("has a key's runs wait in sight and in order, however those before them end", async () => {
    const ids: string[] = [];
    for (const tag of ['a1', 'a2', 'a3', 'a4'])
      ids.push((await deliver('queue', { order: 'a', tag, more: tag === 'a3' ? 'x'.repeat(300_000) : '' })).id);
    await deliver('queue', { order: 'other', tag: 'other1' });
    await Promise.all([site.noted('a', 'a1'), site.noted('other', 'other1')]);
    site.open('other1');
    expect(await deliver('queue', { order: 'a', tag: 'a4', more: '' })).toEqual({ id: ids[3], isRepeat: true });
    await becomes(async () => (await runs().get(ids[3]!)).line, { running: [ids[0]], ahead: 2 });
    expect((await site.riser('runs', 'show', ids[3]!)).stdout).toContain('running (waits for maxRunning)');
    await becomes(async () => (await site.flow('queue')).triggers[0].waiting?.runs, 3);

    await runs().cancel(ids[1]!);
    await ended(ids[1]!);
    await runs().terminate(ids[0]!);
    await site.noted('a', 'a3');
    expect((await runs().retry(ids[1]!)).notes).toEqual([expect.stringContaining('waits for a place')]);
    for (const tag of ['a2', 'a3', 'a4']) site.open(tag);
    expect((await ended(ids[1]!)).status).toBe('completed');
    expect(order('a')).toEqual(['a1', 'a3', 'a4', 'a2']);
  });

  test('refuses a new event while its line is full, but no repeat', async () => {
    await deliver('full', { order: 'f', tag: 'f0' });
    const { id } = await deliver('full', { order: 'f', tag: 'f1' });
    const line = site.temporal.workflow.getHandle(((await runs().get(id)).input as Json).line);
    // The line has read the signal by the time that it answers a query, which showing a waiting run asks it.
    const tell = (name: string, request: unknown) => line.signal(name, request).then(() => runs().get(id));
    const filler = { id: 'x'.repeat(FULL.bytes), runId: 'filler', at: 0, terms: { calls: 1, overlap: 'queue' } };
    const event = { body: { order: 'f', tag: 'f2' } };
    await tell('enter', filler);
    expect((await site.fire('full', 't', event)).body).toMatchObject({ code: 'overloaded', retryable: true });
    expect((await deliver('full', { order: 'f', tag: 'f1' })).isRepeat).toBe(true);
    await tell('leave', 'filler');
    for (const tag of ['f0', 'f1', 'f2']) site.open(tag);
    expect((await site.fire('full', 't', event)).body.status).toBe('completed');
  });

  test('fails a run whose key fails, which keeps its event', async () => {
    const run = await ended((await deliver('cancel', { tag: 'keyless' })).id);
    expect(run).toMatchObject({
      status: 'failed',
      input: { variables: { t: { value: { body: { tag: 'keyless' } } } } },
    });
    expect(run.failure?.message).toMatch(/^the key of maxRunning: .*order/);
  });

  test('with cancel, undoes the older run before the newer starts', async () => {
    const older = await deliver('cancel', { order: 'c', tag: 'c1' });
    await site.noted('c1', 'waiting');
    site.open('c2');
    const newer = await deliver('cancel', { order: 'c', tag: 'c2' });
    await ended(newer.id);
    expect(order('c')).toEqual(['c1', 'undo c1', 'c2']);
    expect(turnOfRun(await ended(older.id))).toEqual({ state: 'replaced', limit: 'maxRunning', by: newer.id });
  });

  test('with skip, tells the caller, and skips nothing for a run that was terminated', async () => {
    const first = site.post('skip', { order: 's', tag: 's1' });
    const holder = runOf(await site.noted('s', 's1'));
    const { status, body } = await site.post('skip', { order: 's', tag: 's2' });
    expect([status, body.detail]).toEqual([409, expect.stringContaining('skipped')]);
    expect((await runs().get(body.runId)).status).toBe('cancelled');
    expect(await site.host.logged('a run was skipped')).toBeDefined();
    expect((await site.host.request('/metrics')).text).toMatch(/outcome="skipped".*} 1$/m);
    const fired = await site.fire('skip', 't', { body: { order: 's', tag: 's3' } });
    expect(fired.body).toMatchObject({ status: 'cancelled', failure: { message: expect.stringContaining(holder) } });

    await runs().terminate(holder);
    site.open('s4');
    expect((await site.post('skip', { order: 's', tag: 's4' })).body).toEqual({ tag: 's4' });
    expect((await first).status).toBe(500);
  });

  test('closes the connection that a newer one replaces', async () => {
    const older = await dial(site.address('chat'));
    await older.hears(1);
    const newer = await dial(site.address('chat'));
    expect(await older.closed).toEqual({ code: 1013, reason: 'the connection was replaced' });
    await newer.hears(1);
    newer.socket.close();
  });

  test("holds for a hook's runs, which Temporal starts", async () => {
    const ask = () =>
      site.host.call(
        'Ask',
        { hook: 'Price', input: { sku: 'hat' }, options: { timeoutMs: 100_000 } },
        { timeout: '100s' },
      );
    const first = ask();
    await site.noted('hat', 'waiting');
    expect((await ask()).body.detail).toContain('skipped under maxRunning');
    site.open('hat');
    expect((await first).body).toEqual({ cents: 5 });
  });
});

describe.concurrent('debounce', () => {
  test('replaces the run that waits, and a repeat of a replaced event replaces nothing', async () => {
    const first = await deliver('settle', { order: 'd', tag: 'd1' });
    const last = await deliver('settle', { order: 'd', tag: 'd2' });
    expect(turnOfRun(await ended(first.id))).toEqual({ state: 'replaced', limit: 'debounce', by: last.id });
    expect((await deliver('settle', { order: 'd', tag: 'd1' })).isRepeat).toBe(true);
    expect((await runs().get(last.id)).line).toMatchObject({ until: expect.any(String) });
    await runs().cancel(last.id);
    expect((await ended(last.id)).status).toBe('cancelled');
    expect(order('d')).toEqual([]);
  });

  test('comes before maxRunning', async () => {
    await deliver('both', { order: 'b', tag: 'b1' });
    await site.noted('b', 'b1');
    const { id } = await deliver('both', { order: 'b', tag: 'b2' });
    await becomes(async () => turnOfRun(await runs().get(id))?.limit, 'maxRunning');
    for (const tag of ['b1', 'b2']) site.open(tag);
    expect((await ended(id)).status).toBe('completed');
  });
});

test("waiting runs outlast their host and their flow's removal, and leave no line open", async () => {
  const doomed = site.host;
  const ids = [];
  for (const tag of ['k1', 'k2', 'k3']) ids.push((await deliver('queue', { order: 'k', tag })).id);
  await site.noted('k1', 'waiting');
  await site.order('deactivate');
  doomed.child.kill('SIGKILL');
  for (const flow of ['queue', 'full', 'cancel', 'settle', 'both', 'skip', 'chat', 'price'])
    site.project.write({ [`flows/${flow}.yaml`]: { triggers: { t: { call: {} } } } });
  for (const tag of ['k1', 'k2', 'k3']) site.open(tag);
  await site.start(OPTIONS);
  await ended(ids[2]!);
  expect(order('k')).toEqual(['k1', 'k2', 'k3']);

  const query = `TaskQueue = '${lineQueueOf(site.service)}' AND ExecutionStatus = 'Running'`;
  await becomes(async () => (await site.temporal.workflow.count(query)).count, 0);
});

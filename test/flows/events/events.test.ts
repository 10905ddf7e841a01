import { describe, expect, test, vi } from 'vitest';
import { HostClient } from '../../../src/client/client.ts';
import type { Json } from '../../support/riser.ts';
import { activateForAll, inBothModes, MODES, Site } from '../support/site.ts';

const text = { type: 'string' };
const schema = {
  type: 'object',
  required: ['cents'],
  properties: { cents: { type: 'integer' }, note: text, card: { ...text, 'x-secret': true } },
};
const waiting = (path: string, wait: object, steps = {}) => ({
  triggers: { t: { route: { path, timeout: '1ms', outlivesCaller: true } } },
  steps: {
    paid: { wait: { event: 'paid', key: 't.body.key', schema, ...wait } },
    noted: { activity: 'Note', input: { tag: 't.body.tag', is: "'woken'", paid: 'paid' } },
    ...steps,
  },
});

const site = new Site({
  order: waiting('order', {}),
  glance: {
    triggers: { asked: { call: {} } },
    steps: { seen: { wait: { event: 'paid', key: 'asked.key', schema, timeout: '1ms' } } },
    result: 'seen',
  },
  hasty: waiting('hasty', {}, { paid: { flow: 'glance', input: 't.body' } }),
  quoting: waiting('quoting', {}, { bad: { activity: 'Quote', input: ['paid.body.note', 'paid.body.card'] } }),
  ...inBothModes({
    pay: {
      steps: {
        sent: { send: { event: 'paid', key: 't.body.key', body: 't.body.payment' }, onError: 'continue' },
        out: { reply: { body: { error: 'steps.sent.failed ? steps.sent.error : null' } } },
      },
    },
  }),
});
activateForAll(site, { env: { BACKPLANE_TEMPORAL_ENCRYPTION_KEY: Buffer.alloc(32, 7).toString('base64') } });

const client = () => new HostClient({ url: site.host.url });
const send = (key: string | number, body?: unknown, idempotencyKey?: string) =>
  client().flows.send('paid', key, body, { idempotencyKey });
const start = async (flow: string, key: unknown, tag = key) => {
  const { runId } = (await site.post(flow, { key, tag })).body;
  await site.started(runId);
  return runId as string;
};
const woken = async (tag: string) => (await site.noted(tag, 'woken')).paid;
const entered = (id: string) =>
  vi.waitUntil(async () => (await client().runs.get(id)).timeline.some(({ status }) => status === 'completed'), {
    timeout: 100_000,
    interval: 200,
  });

describe.concurrent('an event', () => {
  test('wakes the run that waits for it, which no refused one does', async () => {
    const id = await start('order', 42, 'plain');
    await entered(id);
    expect((await site.riser('runs', 'show', id)).stdout).toMatch(/Waiting for\n\s+paid\s+paid\s+42/);
    await expect(send(42, { cents: 'many' })).rejects.toMatchObject({ violations: [{ path: '/cents' }] });
    await expect(send('nobody', {})).rejects.toMatchObject({ code: 'bad-input' });
    await expect(send('')).rejects.toMatchObject({ code: 'bad-request' });
    await expect(client().flows.send('payd', 42)).rejects.toThrow(/named "payd". Did you mean paid\?/);

    const { stdout } = await site.riser('send', 'paid', '42', '{"cents":5,"extra":true}');
    expect(stdout).toBe(`Delivered to ${id}\n`);
    expect(await woken('plain')).toEqual({ arrived: true, body: { cents: 5, note: '', card: '' } });
    const { records } = await client().audit.list({ action: 'flow.send', target: 'paid' });
    expect(records.filter(({ note }) => note === '42').map(({ outcome }) => outcome)).toEqual([
      'succeeded',
      'rejected',
    ]);
    expect((await client().runs.list({ prefix: 'event/' })).runs).toEqual([]);
    expect((await site.host.request('/v1/openapi.json')).body.paths).toHaveProperty(['/v1/events/paid']);
  });

  test('is kept for a later wait, however short its time-out, and a repeat is no second event', async () => {
    const key = 'é/'.repeat(20_000);
    expect(await send(key, { cents: 1 }, 'once')).toMatchObject({ status: 'kept', isRepeat: false });
    await expect(send(key, { cents: 2 }, 'once')).rejects.toMatchObject({ code: 'key-reused' });
    const id = await start('hasty', key, 'early');
    expect(await woken('early')).toMatchObject({ arrived: true, body: { cents: 1 } });
    expect(await send(key, { cents: 1 }, 'once')).toEqual({ status: 'delivered', runId: id, isRepeat: true });
    await start('hasty', key, 'late');
    expect(await woken('late')).toEqual({ arrived: false, body: {} });
    expect(await send(key, { cents: 3 })).toMatchObject({ status: 'kept' });
  });

  test('passes over the runs that were cancelled or terminated', async () => {
    const ids = [];
    for (const tag of ['cancelled', 'terminated', 'alive']) {
      ids.push(await start('order', 'shared', tag));
      await entered(ids.at(-1)!);
    }
    await Promise.all([client().runs.cancel(ids[0]!), client().runs.terminate(ids[1]!)]);
    const outcomes = await Promise.all([1, 2].map((cents) => send('shared', { cents })));
    expect(outcomes.map(({ runId }) => runId)).toEqual(expect.arrayContaining([ids[2], undefined]));
    await expect(client().runs.result(ids[0]!)).rejects.toThrow(/cancelled/);
  });

  test.each(MODES)('is sent by a $mode step, which is told of a refusal', async ({ mode }) => {
    const pay = async (payment: object): Promise<Json> => (await site.post(`pay-${mode}`, { key: mode, payment })).body;
    expect((await pay({ cents: 'many' })).error).toMatchObject({ type: 'bad-input', details: [{ path: '/cents' }] });
    const note = 'n'.repeat(300_000);
    expect(await pay({ cents: 7, note, extra: 1 })).toEqual({ error: null });
    await start('order', mode);
    expect(await woken(mode)).toEqual({ arrived: true, body: { cents: 7, note, card: '' } });
  });

  test("has its secrets masked in the waiter's run and in the sender's", async () => {
    const id = await start('quoting', 'secret');
    const payment = { cents: 1, note: 'Ada', card: 'card-4242' };
    const sender = (await site.fire('pay-recorded', 't', { body: { key: 'secret', payment } })).body.id;
    await expect(client().runs.result(id)).rejects.toThrow('cannot take ["Ada","***"]');
    for (const run of [id, sender]) {
      const { text } = await site.host.request(`/v1/runs/${encodeURIComponent(run)}`);
      expect(text).toContain('Ada');
      expect(text).not.toContain('card-4242');
    }
  });
});

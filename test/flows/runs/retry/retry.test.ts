// One service with sealed payloads. The last release leaves failed runs, and today's host retries them and its own.
import { rmSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { releasedRiser } from '../../../../scripts/setup/release.js';
import type { Json } from '../../../support/riser.ts';
import { inBothModes, MODES, Site } from '../../support/site.ts';

const env = { BACKPLANE_TEMPORAL_ENCRYPTION_KEY: Buffer.alloc(32, 7).toString('base64') };

const note = (is: string, after: string, more = {}) => ({
  activity: 'Note',
  input: { tag: 't.body.tag', is: `'${is}'` },
  after: [after],
  ...more,
});
const gate = (after: string, input = {}) => ({
  activity: 'Gate',
  input: { tag: 't.body.tag', is: "'ship'", ...input },
  after: [after],
});
const flow = (steps: object, rest = {}) => ({ triggers: { t: { route: { path: `p${++paths}` } } }, steps, ...rest });
let paths = 0;

const ORDER = {
  look: note('look', 't'),
  charge: note('charge', 'look', { undo: 'Note', undoInput: { tag: 't.body.tag', is: "'refund'" } }),
  lines: note('line', 'charge', { forEach: '[1, 2]', concurrency: 1 }),
  ship: gate('lines'),
};

const site = new Site(
  {
    ...inBothModes({
      order: { steps: ORDER },
      large: {
        steps: {
          huge: { activity: 'Fill', input: { length: 2_500_000 }, after: ['t'] },
          parts: { activity: 'Fill', input: { length: 200_000 }, forEach: 'lists.range(6)', after: ['t'] },
          rows: note('row', 'parts', { forEach: 't.body.rows' }),
          ship: gate('rows', { size: 'size(huge.text) + size(parts[5].text)' }),
        },
      },
      secret: {
        steps: {
          login: { activity: 'Login', after: ['t'], undo: 'Echo' },
          copy: { activity: 'Echo', input: { text: 'login.token' } },
          each: { activity: 'Echo', input: {}, forEach: '[login.token]' },
          ship: gate('each', { text: 'copy.text' }),
        },
      },
      child: { steps: { ship: { activity: 'Stuck', input: 't.body', startToClose: '2m', retry: { attempts: 1 } } } },
    }),
    edited: flow(ORDER),
    parked: flow({ ...ORDER, ship: { activity: 'Deaf', input: { tag: 't.body.tag' }, after: ['lines'] } }),
  },
  {
    'plugins/gate/plugin.yaml': {
      activities: { Gate: {}, Mark: {} },
      workflows: { Deliver: {}, Stuck: { expose: 'activity' } },
    },
    'plugins/gate/index.js': `
      import { appendFileSync, existsSync } from 'node:fs';
      import { nonRetryable } from 'riser-host/plugin';
      export function Mark(input, { plugin, info }) {
        appendFileSync(plugin.folder + '/../../notes', JSON.stringify({ ...input, key: info.key }) + '\\n');
        return { isOpen: existsSync(plugin.folder + '/../../open-' + input.tag) };
      }
      export function Gate(input, ctx) {
        if (!Mark(input, ctx).isOpen) throw nonRetryable(new Error('closed to ' + JSON.stringify(input)));
        return input;
      }`,
    'plugins/gate/workflows.js': `
      import { condition, proxyActivities } from '@temporalio/workflow';
      const { Gate, Mark } = proxyActivities({ startToCloseTimeout: '1m' });
      export const Deliver = (input) => Gate(input);
      export async function Stuck(input) {
        const { isOpen } = await Mark(input);
        await condition(() => isOpen);
        return {};
      }`,
  },
);

const at = (id: string, rest = '') => `/v1/runs/${encodeURIComponent(id)}${rest}`;
const retry = (id: string, query = '', headers = {}) =>
  site.host.request(at(id, `/retry${query}`), { method: 'POST', headers });
const ended = (id: string) => site.host.request(at(id, '/result'));
const shown = async (id: string): Promise<Json> => (await site.host.request(at(id))).body;
const keysOf = (tag: string, id: string) => site.notes(tag).map(({ key }) => key.replace(`${id}/`, ''));

/** Waits until Temporal has the failure, which an unrecorded run reaches after its answer. */
async function fail(name: string, tag: string, more = {}): Promise<string> {
  const { id, status } = (await site.fire(name, 't', { body: { tag, ...more } })).body;
  expect(status).toBe('failed');
  await vi.waitUntil(async () => (await shown(id)).status === 'failed', 100_000);
  return id;
}

const FIRST_ROUND = ['look', 'charge', 'lines[0]', 'lines[1]', 'ship', 'charge/undo'];
const LARGE_ROWS = { rows: ['a', 'b'].map((letter) => letter.repeat(200_000)) };
const released: Record<string, string> = {};

beforeAll(async () => {
  const release = await site.start({ bin: releasedRiser(), env });
  await site.order('bake');
  for (const { mode } of MODES) released[mode] = await fail(`order-${mode}`, `released-${mode}`);
  released.large = await fail('large-recorded', 'released-large', LARGE_ROWS);
  await release.stop();
  site.write({
    paid: flow({
      told: { send: { event: 'paid', key: 't.body.tag', body: { cents: 5 } } },
      payment: { wait: { event: 'paid', key: 't.body.tag' }, after: ['told'] },
      ship: gate('payment', { cents: 'payment.body.cents' }),
    }),
  });
  await site.start({ env });
  await site.order('bake');
});
afterAll(() => site.close());

describe.concurrent.each(MODES)('a failed $mode run', ({ mode }) => {
  test('of the last release goes on from its failure', async () => {
    const [id, tag] = [released[mode]!, `released-${mode}`];
    site.open(tag);
    expect((await retry(id)).status).toBe(201);
    expect((await ended(id)).status).toBe(200);
    expect(keysOf(tag, id)).toEqual([...FIRST_ROUND, 'charge/2', 'ship']);
  });

  test('keeps large values, and the items of a large list', async () => {
    const tag = `large-${mode}`;
    const id = await fail(tag, tag, LARGE_ROWS);
    await retry(id);
    await ended(id);
    site.open(tag);
    expect((await retry(id)).body.state).toBe('started');
    expect((await ended(id)).status).toBe(200);
    expect(site.notes(tag).map(({ is, size }) => size ?? is)).toEqual(['row', 'row', 2_700_000, 2_700_000, 2_700_000]);
    expect((await shown(id)).timeline.map(({ name }) => name)).not.toContain('Fill');
  });

  test('shows no secret that a kept value holds', async () => {
    const tag = `secret-${mode}`;
    const id = await fail(tag, tag);
    const texts = [
      await shown(id),
      (await retry(id)).body,
      (await ended(id)).body,
      await shown(id),
      await site.pathOf(id),
    ];
    expect(site.notes(tag).map(({ text }) => text)).toEqual(['token-from-login', 'token-from-login']);
    expect(texts[3].failure.message).toContain('"text":"***"');
    expect(JSON.stringify(texts)).not.toContain('token-from-login');
    expect((await site.host.request(at(id, '/queries/outcomes'), { method: 'POST', body: '0' })).status).toBe(400);
  });

  test('gives a workflow that was terminated the keys that it had, and leaves that child to its parent', async () => {
    const tag = `child-${mode}`;
    const failing = fail(tag, tag);
    const { key } = await vi.waitUntil(() => site.notes(tag)[0], 100_000);
    const child = key.slice(0, key.lastIndexOf('/'));
    await site.host.request(at(child, '/terminate'), { method: 'POST' });
    const id = await failing;
    expect((await retry(child)).body.detail).toContain('it is a part of the run');
    site.open(tag);
    await retry(id);
    expect((await ended(id)).status).toBe(200);
    expect(site.notes(tag).map((each) => each.key)).toEqual([key, key]);
  });
});

describe.concurrent('a run that', () => {
  test('has failed is retried once by many operators, and its failed retry is retried in turn', async () => {
    const id = await fail('order-recorded', 'many');
    const { runId } = await shown(id);
    const answers = await Promise.all([1, 2, 3].map(() => retry(id, `?runId=${runId}`)));
    expect(answers.map(({ body }) => String(body.state)).sort()).toEqual([
      'already-retried',
      'already-retried',
      'started',
    ]);
    await ended(id);
    expect(await shown(id)).toMatchObject({ status: 'failed', retryOf: runId });
    expect((await retry(id, `?runId=${runId}`)).body).toMatchObject({
      state: 'already-retried',
      retry: { status: 'failed' },
    });

    const keyed = () =>
      retry(id, '', { 'idempotency-key': 'again' }).then(({ status }) => ended(id).then(() => status));
    expect([await keyed(), await keyed()]).toEqual([201, 200]);
    site.open('many');
    await retry(id);
    expect((await ended(id)).status).toBe(200);
    expect((await retry(id)).body).toMatchObject({ state: 'already-retried', retry: { status: 'completed' } });
    const failedRounds = [2, 3].flatMap((round) => [`charge/${round}`, 'ship', `charge/${round}/undo`]);
    expect(keysOf('many', id)).toEqual([...FIRST_ROUND, ...failedRounds, 'charge/4', 'ship']);

    const { trail } = await site.pathOf(id);
    expect(trail.filter(({ isKept }) => isKept).map(({ label }) => label)).toEqual(['look', 'lines[0]', 'lines[1]']);
    const { records } = (await site.host.request(`/v1/audit?action=workflow.retry&target=${id}`)).body;
    expect(records.filter(({ outcome }) => outcome === 'succeeded')).toHaveLength(3);
  });

  test('was terminated keeps the steps that it could not undo, and one that is open is refused', async () => {
    void site.fire('parked', 't', { body: { tag: 'parked' } });
    const id = (await site.noted('parked', 'waiting')).key.replace(/\/ship$/, '');
    expect((await retry(id)).body).toMatchObject({
      code: 'conflict',
      detail: expect.stringContaining('still running'),
    });
    await site.host.request(at(id, '/terminate'), { method: 'POST' });
    site.open('parked');
    await retry(id);
    expect((await ended(id)).status).toBe(200);
    expect(keysOf('parked', id).filter((key) => key !== 'ship')).toEqual(FIRST_ROUND.slice(0, 4));
  });

  test('has sent an event and waited for one does neither again', async () => {
    const id = await fail('paid', 'paid');
    site.open('paid');
    await retry(id, '?latest=true');
    expect((await ended(id)).status).toBe(200);
    expect(site.notes('paid').map(({ cents }) => cents)).toEqual([5, 5]);
    expect((await shown(id)).timeline.map(({ name }) => name)).toEqual(['Gate']);
  });

  test("is a plugin's workflow starts again: with new keys if it failed, and with the same if it was terminated", async () => {
    const start = (name: string, tag: string) =>
      site.host.request(`/v1/workflows/${name}/runs?id=${site.service}-${tag}`, {
        method: 'POST',
        body: JSON.stringify({ tag }),
      });
    const [failing, stuck] = (await Promise.all([start('Deliver', 'w1'), start('Stuck', 'w2')])).map(
      ({ body }) => body.id,
    );
    await ended(failing);
    await vi.waitUntil(() => site.notes('w2').length > 0, 100_000);
    await site.host.request(at(stuck, '/terminate'), { method: 'POST' });
    for (const tag of ['w1', 'w2']) site.open(tag);
    const [{ body }] = await Promise.all([retry(failing), retry(stuck)]);
    expect([(await ended(failing)).body, (await ended(stuck)).body]).toEqual([{ tag: 'w1' }, {}]);
    expect(keysOf('w1', failing)).toEqual([
      expect.stringMatching(/^\d$/),
      expect.stringContaining(`${body.retry.runId}/`),
    ]);
    expect(keysOf('w2', stuck)).toEqual(Array(2).fill(keysOf('w2', stuck)[0]));
  });
});

test('the command shows its plan, needs --yes in a script, takes filters and --latest, and repeats nothing', async () => {
  const ids = [await fail('edited', 'one'), await fail('edited', 'two')];
  const filter = ['runs', 'retry', '--prefix', `flow/${site.service}/edited/`];
  await vi.waitUntil(
    async () => (await site.host.request(`/v1/runs?status=failed&prefix=${filter[3]}`)).body.runs.length === 2,
    100_000,
  );

  const asked = await site.riser('runs', 'retry', ids[0]!);
  expect(asked).toMatchObject({ status: 1, stderr: expect.stringContaining('--yes') });
  expect(asked.stdout).toMatch(
    /look +is kept.*\n +charge +runs again, with a new key\n +lines\[\] \(2 items\) +is kept/,
  );

  await site.edit({ edited: flow({ ...ORDER, look: { activity: 'Echo', after: ['t'] } }) });
  expect((await retry(ids[0]!, '?latest=true')).body.detail).toContain(
    'look has ended as a call of Note, and is now a call of Echo',
  );
  await site.edit({ edited: flow({ ...ORDER, ship: note('by post', 'lines') }) });
  expect(await site.riser(...filter, '--latest', '--yes')).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('2 retried.'),
  });
  await Promise.all(ids.map(ended));
  expect(await site.riser(...filter, '--yes')).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('2 already retried.'),
  });
  expect(
    site
      .notes('two')
      .map(({ is }) => is)
      .slice(5),
  ).toEqual(['refund', 'charge', 'by post']);
});

test('a run of the last release is retried with the values that it stored', async () => {
  site.open('released-large');
  expect((await retry(released.large!)).status).toBe(201);
  expect((await ended(released.large!)).status).toBe(200);
  expect(site.notes('released-large').map(({ is, size }) => size ?? is)).toEqual(['row', 'row', 2_700_000, 2_700_000]);
});

test('a run whose stored value has expired is refused, and stays as it is', async () => {
  const id = await fail('order-recorded', 'expired', { pad: 'a'.repeat(2_200_000) });
  rmSync(site.project.path('.riser/uploads'), { recursive: true });
  expect((await retry(id)).body.detail).toContain('it has expired');
  expect((await shown(id)).retryOf).toBeUndefined();
});

import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { GRACE_MS } from '../../../src/plugins/threads/watchdog.ts';
import { plugin } from '../../support/project.ts';
import type { Json } from '../../support/riser.ts';
import { inBothModes, MODES, runOf, Site } from '../support/site.ts';

/** `Charge` does what `acts` says for its attempt. It is late if it waits for the file `open-<tag>`. */
const code = (name: string) => `
import { once } from 'node:events';
import { appendFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { nonRetryable } from 'riser-host/plugin';

export async function ${name}({ tag, acts }, ctx) {
  const { key, attempt } = ctx.info;
  const file = (name) => join(ctx.plugin.folder, '../..', name);
  const note = (is) => appendFileSync(file('notes'), JSON.stringify({ tag, is, key }) + '\\n');
  const act = acts[attempt - 1] ?? acts.at(-1);
  note('attempt ' + attempt);
  ctx.onAbort(() => note('told ' + attempt));
  if (act === 'heeds') await once(ctx.signal, 'abort').then(() => ctx.signal.throwIfAborted());
  if (act === 'tidies up') {
    await once(ctx.signal, 'abort').then(() => sleep(${GRACE_MS + 500}));
    throw new Error('not charged', { cause: ctx.signal.reason });
  }
  if (act === 'gives up') await once(ctx.signal, 'abort').then(() => Promise.reject(nonRetryable(new Error('gone'))));
  if (act === 'crashes') process.exit(1);
  if (act === 'throws') throw new Error('declined');
  if (act === 'refuses') throw nonRetryable(new Error('declined'));
  while (act.startsWith('late') && !existsSync(file('open-' + tag))) await sleep(50);
  if (act === 'late, and throws') throw new Error('declined');
  note('charged');
  return { id: act === 'garbles' ? {} : 'ch-' + attempt, code: 'secret-code' };
}`;
const output = { type: 'object', properties: { id: { type: 'string' }, code: { type: 'string', 'x-secret': true } } };
const PLUGINS = {
  ...plugin('pay', code('Charge'), { activities: { Charge: { output } } }),
  ...plugin('apart', code('ChargeApart'), { isolation: 'process' }),
  ...plugin('frail', code('Crash')),
  ...plugin('saga', 'export const Unused = () => ({});', { workflows: { Forever: { expose: 'activity' } } }),
  'plugins/saga/workflows.ts': `import { sleep } from '@temporalio/workflow';
export async function Forever() { await sleep('1h'); return {}; }`,
};

const note = (is: string) => ({ tag: 't.body.tag', is: `'${is}'` });
const charge = (more = {}) => ({
  activity: 'Charge',
  input: 't.body',
  after: ['hold'],
  startToClose: '4s',
  retry: { attempts: 1 },
  undo: 'Note',
  undoInput: { ...note('refunded'), id: 'charge.id' },
  ...more,
});
const order = (more = {}, last: object = { reply: {} }) => ({
  steps: {
    hold: { activity: 'Echo', input: {}, after: ['t'], undo: 'Note', undoInput: note('released') },
    charge: charge(more),
    last: { ...last, after: ['charge'] },
  },
});
const twice = { retry: { attempts: 2, initialInterval: '10ms' } };
const unhurried = { startToClose: '100s' };

const FLOWS = inBothModes({
  once: order(),
  twice: order(twice),
  undone: order(twice, { activity: 'Fail' }),
  apart: order({ activity: 'ChargeApart', startToClose: '8s' }),
  silent: order({ ...unhurried, heartbeat: '3s' }),
  frail: order({ ...unhurried, ...twice, activity: 'Crash' }),
  patient: order({ ...unhurried, ...twice }),
  plain: order({ ...unhurried, undoInput: note('refunded') }),
  saga: order({ activity: 'Forever', input: {} }),
  items: order({ forEach: '[1]', onError: 'continue' }, { reply: { body: 'steps.charge.errors' } }),
});

vi.setConfig({ maxConcurrency: 40 });

/** In a burst of starts, Temporal may time an attempt out before its handler has begun. */
const inTurn = pLimit(2);

let site: Site;

beforeAll(async () => {
  site = new Site(FLOWS, PLUGINS);
  await site.start({ args: ['--drain', '1s'] });
  await site.order('activate');
  await Promise.all(['Charge', 'ChargeApart'].map((name) => site.host.call(name, { tag: 'warm', acts: ['works'] })));
});
afterAll(() => site.close());

const story = (tag: string, on = site) =>
  on
    .notes(tag)
    .map(({ is }) => is)
    .filter((is) => !/^(attempt|told)/.test(is));

/** A run that has ended, with its path. */
async function ended(id: string, on = site): Promise<Json> {
  const get = async () => (await on.host.request(`/v1/runs/${encodeURIComponent(id)}`)).body;
  const run = await vi.waitUntil(() => get().then((each) => each.endedAt && each), {
    interval: 500,
    timeout: 100_000,
  });
  const { trail } = await on.pathOf(id);
  return { ...run, trail, charge: trail.findLast(({ label }: Json) => label.startsWith('charge')) };
}

describe.concurrent.each(MODES)('$mode', ({ mode, recorded }) => {
  let count = 0;
  function start(flow: string, acts: string[], more = {}, init?: RequestInit) {
    const tag = `${flow}-${mode}-${++count}`;
    const begun = inTurn(async () => {
      const answer = site.post(`${flow}-${mode}`, { tag, acts, ...more }, init);
      answer.catch(() => {});
      if (acts.length > 0) await site.noted(tag, 'attempt 1');
      return { answer };
    });
    const answered = begun.then(({ answer }) => answer);
    const openAfter = (is: string) => site.noted(tag, is).then(() => site.open(tag));
    return { tag, answered, openAfter, run: async () => ended((await answered).body.runId) };
  }

  test('a step that never ends is of unknown outcome, and "runs show" says so', async ({ expect }) => {
    const { id } = await start('once', ['late']).run();
    expect((await site.riser('runs', 'show', id)).stdout).toMatch(/unknown outcome of charge[^]* charge +unknown /);
  });

  test.for([
    ['in a thread', 'once', {}],
    ['in a process', 'apart', {}],
    ['with an input in the state folder', 'once', { padding: 'a'.repeat(300_000) }],
  ] as const)('a step that takes effect after its deadline %s is undone first', async ([, flow, more], { expect }) => {
    const { tag, run } = start(flow, ['late'], more);
    await site.noted(tag, 'told 1');
    // Longer than the host waits for any other handler that it has told to stop.
    await sleep(GRACE_MS + 500);
    site.open(tag);
    const { failure, charge, ...shown } = await run();
    expect(story(tag)).toEqual(['charged', 'refunded', 'released']);
    expect(site.notes(tag).at(-2)).toMatchObject({ id: 'ch-1', step: 'charge' });
    expect([charge.status, /unknown/.test(failure.message)]).toEqual(['undone', false]);
    if (flow === 'once') expect(JSON.stringify(shown)).not.toContain('secret-code');
  });

  test('one that fails by itself afterwards is not undone', async ({ expect }) => {
    const { tag, run } = start('once', ['late, and throws']);
    await site.noted(tag, 'told 1');
    await sleep(GRACE_MS + 500);
    site.open(tag);
    expect([(await run()).charge.status, story(tag)]).toEqual(['failed', ['released']]);
  });

  test('nor is one whose attempts all fail in time', async ({ expect }) => {
    const { tag, run } = start('patient', ['throws']);
    expect([(await run()).charge.status, story(tag)]).toEqual(['failed', ['released']]);
  });

  test('an attempt that ends after a later one has failed is undone', async ({ expect }) => {
    const { tag, run, openAfter } = start('twice', ['late', 'refuses']);
    await openAfter('attempt 2');
    expect([(await run()).charge.status, story(tag)]).toEqual(['undone', ['charged', 'refunded', 'released']]);
  });

  test('an undo waits for an attempt that a later one has overtaken, and takes back both', async ({ expect }) => {
    const { tag, run } = start('undone', ['late', 'works']);
    await site.noted(tag, 'charged');
    await sleep(GRACE_MS);
    site.open(tag);
    await run();
    expect(story(tag)).toEqual(['charged', 'charged', 'refunded', 'refunded', 'released']);
    const refunds = site.notes(tag).filter(({ is }) => is === 'refunded');
    expect([refunds.map(({ id }) => id), refunds[0].key]).toEqual([['ch-2', 'ch-1'], refunds[1].key]);
  });

  test('a step that takes effect after its heartbeat time-out is undone', async ({ expect }) => {
    const { tag, run } = start('silent', ['late']);
    const id = runOf(await site.noted(tag, 'attempt 1'));
    const path = `/v1/flow-runs/${encodeURIComponent(id)}`;
    if (recorded)
      await expect
        .poll(async () => (await site.host.request(path)).text, { interval: 500, timeout: 100_000 })
        .toContain('"failed"');
    else await site.noted(tag, 'told 1').then(() => sleep(GRACE_MS + 500));
    site.open(tag);
    expect([(await run()).charge.status, story(tag)]).toEqual(['undone', ['charged', 'refunded', 'released']]);
  });

  test('a tolerated item is undone at once, and the run goes on', async ({ expect }) => {
    const { tag, answered, openAfter } = start('items', ['late']);
    await openAfter('told 1');
    expect([(await answered).status, story(tag)]).toEqual([200, ['charged', 'refunded']]);
  });

  test('a tolerated item of unknown outcome is named, in a run that can be looked up', async ({ expect }) => {
    const { tag, answered } = start('items', ['heeds']);
    expect((await answered).body).toEqual([
      { index: 0, message: expect.stringContaining('unknown outcome of charge[0]') },
    ]);
    expect(await ended(runOf(site.notes(tag)[0]))).toMatchObject({
      status: 'completed',
      charge: { status: 'unknown' },
    });
  });

  test('the step of a cancelled run that takes effect after its deadline is undone', async ({ expect }) => {
    const caller = new AbortController();
    const { tag, answered, openAfter } = start('once', ['late'], {}, { signal: caller.signal });
    await site.noted(tag, 'attempt 1');
    caller.abort();
    await Promise.all([answered.catch(() => {}), openAfter('told 1'), site.noted(tag, 'released')]);
    expect(story(tag)).toEqual(['charged', 'refunded', 'released']);
  });

  test('a step with a bad output is undone if its undo can do without', async ({ expect }) => {
    const { tag, run } = start('plain', ['garbles']);
    expect([(await run()).charge.status, story(tag)]).toEqual(['undone', ['charged', 'refunded', 'released']]);
  });

  test.for([
    ['is interrupted by its deadline', 'once', ['heeds'], 'interrupted'],
    ['is interrupted, and takes its time to say so', 'once', ['tidies up'], 'interrupted'],
    ['is interrupted, and calls that final', 'once', ['gives up'], 'interrupted'],
    ['crashes its thread, and then fails', 'frail', ['crashes', 'refuses'], 'interrupted'],
    ['has a bad output that its undo needs', 'patient', ['garbles'], 'output'],
    ['is a workflow that times out', 'saga', [], 'elsewhere'],
  ] as const)('a step that %s is of unknown outcome', async ([, flow, acts, reason], { expect }) => {
    const { tag, run } = start(flow, [...acts]);
    const { failure, charge } = await run();
    expect(failure.message).toMatch(new RegExp(`unknown outcome of charge: .*${reason}`));
    expect([charge.status, story(tag).at(-1), story(tag).includes('refunded')]).toEqual(['unknown', 'released', false]);
  });
});

test.concurrent(
  'a step whose host dies is of unknown outcome, also when its next attempt fails',
  async ({ expect, onTestFinished }) => {
    const own = new Site(inBothModes({ twice: order(twice) }), plugin('pay', code('Charge')));
    onTestFinished(() => own.close());
    const first = await own.start();
    await own.order('activate');
    const answered = own.post('twice-recorded', { tag: 'lost', acts: ['late', 'refuses'] }).catch(() => {});
    const id = runOf(await own.noted('lost', 'attempt 1'));
    first.child.kill('SIGKILL');
    await Promise.all([answered, own.start()]);
    const { failure, charge } = await ended(id, own);
    expect([charge.status, story('lost', own)]).toEqual(['unknown', ['released']]);
    expect(failure.message).toContain('unknown outcome of charge');
  },
);

test('a stopping host undoes the other steps of a run in memory, and names the one that has not ended', async () => {
  const answered = site.post('patient-unrecorded', { tag: 'stop', acts: ['late'] });
  await site.noted('stop', 'attempt 1');
  await Promise.all([site.host.stop(), answered]);
  expect(story('stop')).toEqual(['released']);
  await site.host.logged('a run has steps of unknown outcome: charge');
});

import { beforeAll, expect, test, vi } from 'vitest';
import { keyStartFor } from '../../../src/flows/triggers/failure/failure.ts';
import { type Json, startForAll } from '../../support/riser.ts';
import { compile } from '../support/compile.ts';
import { Site } from '../support/site.ts';

const secret = { type: 'object', properties: { name: { type: 'string' }, pin: { type: 'string', 'x-secret': true } } };
const route = (path: string, steps: object, more = {}) => ({
  triggers: { t: { route: { path, body: secret, timeout: '2m', ...more } } },
  steps,
});
const quoting = { bad: { activity: 'Quote', input: ['t.body.name', 't.body.pin'] } };
const alert = (tag: string, failure: object, steps = {}) => ({
  triggers: { failed: { failure } },
  steps: { told: { activity: 'Note', input: { tag: `'${tag}'`, event: 'failed' } }, ...steps },
});
const breaking = { broken: { activity: 'Fail', after: ['told'] } };

const site = new Site(
  {
    recorded: route('recorded', quoting),
    unrecorded: route('unrecorded', quoting, { recorded: false }),
    parked: route('parked', { rest: { sleep: '1h', after: ['t'] } }, { timeout: '1ms', outlivesCaller: true }),
    parent: route('parent', { inner: { activity: 'Refuse', input: 't.body', retry: { attempts: 2 } } }),
    asking: route('asking', {
      ask: { activity: 'Ask', input: { hook: "'Greet'", input: {} }, after: ['t'], retry: { attempts: 1 } },
    }),
    bound: { triggers: { h: { hook: 'Greet' } }, steps: { bad: { activity: 'Fail', after: ['h'] } } },
    all: alert('all', {}),
    ping: alert('ping', { flows: ['recorded', 'pong'] }, breaking),
    pong: alert('pong', { flows: 'ping' }, breaking),
  },
  {
    'plugins/shop/plugin.yaml': { workflows: { Refuse: { expose: 'activity', input: secret }, Linger: {}, Relay: {} } },
    'plugins/shop/workflows.js': `
      import { ApplicationFailure, scheduleActivity, sleep } from '@temporalio/workflow';
      export async function Refuse({ name, pin }) {
        throw ApplicationFailure.retryable('refused ' + name + ' with ' + pin);
      }
      const once = { startToCloseTimeout: '1m', retry: { maximumAttempts: 1 } };
      export const Relay = () => scheduleActivity('Ask', [{ hook: 'Greet', input: {} }], once);
      export const Linger = () => sleep('1h').then(() => ({}));
    `,
  },
);
const ada = { name: 'Ada', pin: 'pin-1234' };
const post = async (path: string, body: unknown = {}) =>
  (await site.host.request(`/v1/${path}`, { method: 'POST', body: JSON.stringify(body) })).body;
const events = (tag: string): Json[] => site.notes(tag).map(({ event }) => event);
const flowRun = (flow: string) => expect.stringContaining(`flow/${site.service}/${flow}/`);
const NONE = { flow: '', workflow: '', schedule: '', step: '', status: 'failed' };

startForAll(site);
beforeAll(async () => {
  await post('workflows/Refuse/runs?id=' + `${site.service}-early`, ada);
  await site.host.request(`/v1/runs/${site.service}-early/result`);
  await site.order('activate');
});

test('each failure fires once, without its secrets, and alerts that fail come to an end', async () => {
  const id = (name: string) => `${site.service}-${name}`;
  const park = async (command: string) => {
    const { runId } = (await site.post('parked', ada)).body;
    await site.started(runId);
    await post(`runs/${encodeURIComponent(runId)}/${command}`);
  };
  await Promise.all([
    park('cancel'),
    park('terminate?reason=stuck'),
    ...['recorded', 'unrecorded', 'parent', 'asking'].map((path) => site.post(path, ada)),
    post(`workflows/Refuse/runs?id=${id('refused')}`, ada),
    post(`workflows/Relay/runs?id=${id('relay')}`),
    post(`workflows/Linger/runs?id=${id('slow')}&timeout=1s`),
    post('schedules', { name: 'nightly', activity: 'Fail', every: '1000h' }).then(() =>
      post('schedules/nightly/trigger'),
    ),
  ]);
  const quoted = expect.stringContaining('cannot take ["Ada","***"]');
  const refused = expect.stringContaining('refused Ada with ***');
  const internal = expect.stringContaining('an internal detail');
  const expected = [
    { runId: flowRun('recorded'), flow: 'recorded', step: 'bad', message: quoted },
    { runId: flowRun('unrecorded'), flow: 'unrecorded', step: 'bad', message: quoted },
    { runId: flowRun('parked'), flow: 'parked', message: 'stuck', status: 'terminated' },
    { runId: flowRun('parent'), flow: 'parent', step: 'inner', message: refused },
    { runId: flowRun('asking'), flow: 'asking', step: 'ask', message: internal },
    { runId: id('refused'), workflow: 'Refuse', message: refused },
    { runId: id('relay'), workflow: 'Relay', step: 'Ask', message: internal },
    { runId: id('slow'), workflow: 'Linger', message: 'the run timed out', status: 'timed-out' },
    { runId: expect.stringContaining('/nightly-'), schedule: 'nightly', step: 'Fail', message: internal },
    { runId: flowRun('ping'), flow: 'ping', step: 'broken', message: internal },
  ].map((event) => ({ ...NONE, ...event }));
  await vi.waitUntil(() => events('all').length >= expected.length && events('pong').length > 0, 100_000);
  await site.host.logged(({ run, outcome }) => outcome === 'error' && run.includes('/pong/'));

  // A resync forgets what has been seen, so every failure is read again before this one is.
  await site.order('resync');
  await post(`workflows/Refuse/runs?id=${id('last')}`, ada);
  await vi.waitUntil(() => events('all').some(({ runId }) => runId === id('last')), 100_000);
  expect(events('all').slice(0, -1)).toEqual(expect.arrayContaining(expected));
  expect(events('all')).toHaveLength(expected.length + 1);
  expect(events('ping').map(({ flow }) => flow)).toEqual(['recorded']);
  expect(events('pong').map(({ flow }) => flow)).toEqual(['ping']);
});

test('a child fires only if no run that the trigger watches could take its failure up', () => {
  const child = { ...NONE, id: 'child', workflow: 'Child', message: '', status: 'failed' as const };
  const fires = (parent: object, filters = {}) => {
    const ancestors = [{ ...NONE, id: 'parent', flow: 'order', isWaiting: true, ...parent }];
    return keyStartFor({ ...child, ancestors }, 'alert', filters) !== undefined;
  };
  expect(fires({})).toBe(false);
  expect(fires({ isWaiting: false })).toBe(true);
  expect(fires({}, { workflows: ['Child'] })).toBe(true);
  expect(fires({}, { workflows: ['Child'], flows: ['order'] })).toBe(false);
  expect(fires({ isWaiting: false, flow: 'alert' })).toBe(false);
});

test('a filter that names no flow is noted', () => {
  const { program } = compile({ triggers: { failed: { failure: { flows: 'mian' } } }, steps: {} });
  expect(program?.notes).toEqual([expect.stringContaining('watches mian, which is no flow here')]);
});

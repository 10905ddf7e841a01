// Uses every feature that puts something in Temporal, with a marker in each value, and then reads what Temporal holds.
import { randomBytes } from 'node:crypto';
import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { PlatformCodec, TemporalSide } from '../backplane/support/temporal-side.ts';
import { Site } from '../flows/support/site.ts';
import { plugin } from '../support/project.ts';
import type { Json } from '../support/riser.ts';

const [KEY, OLD_KEY] = [1, 2].map(() => randomBytes(32).toString('base64')) as [string, string];
const env = {
  BACKPLANE_TEMPORAL_ENCRYPTION_KEY: KEY,
  BACKPLANE_TEMPORAL_ENCRYPTION_PREVIOUS: OLD_KEY,
  BACKPLANE_HOOKS_TRANSPORT: 'temporal',
};

const HANDLERS = `
import { ApplicationFailure } from '@temporalio/common';
export const Echo = (input) => input;
export function Fail(_, ctx) {
  ctx.heartbeat('MARK-heartbeat');
  throw ApplicationFailure.retryable('failed', 'Own', 'MARK-failure');
}`;
const WORKFLOWS = `
import { condition, defineSignal, setHandler, upsertMemo } from '@temporalio/workflow';
import { activity, callHook } from 'riser-host/workflow';
export async function Tour(input) {
  let signal;
  setHandler(defineSignal('go'), (given) => void (signal = given));
  upsertMemo({ note: 'MARK-memo' });
  await condition(() => signal);
  const echoed = await activity('Echo')({ mark: 'MARK-step' });
  return { input, signal, echoed, hooks: await Promise.all([callHook('Remote', { mark: 'MARK-nexus' }), callHook('Local')]) };
}`;
const LEARNER = `
export const describe = () => ({ activities: { Learned: { description: 'MARK-learned' } } });
export const handle = () => ({});`;

const site = new Site(
  {
    route: {
      triggers: { post: { route: { method: 'POST', path: 'echo' } } },
      steps: { echoed: { activity: 'Echo', input: 'post.body' }, out: { reply: { body: 'echoed' } } },
    },
    local: { hook: 'Local', result: { mark: "'MARK-state'" } },
  },
  {
    ...plugin('main', HANDLERS, {
      activities: { Fail: { retry: { attempts: 1 } } },
      workflows: { Tour: {} },
      hooks: { Remote: { timeout: '90s' }, Local: { timeout: '90s' } },
    }),
    'plugins/main/workflows.ts': WORKFLOWS,
    ...plugin('learner', LEARNER),
  },
  '',
);
const { service, temporal } = site;
const learnedId = `riser-learned/${service}/learner/1`;
const codec = new PlatformCodec(KEY);
const platform = new TemporalSide(service, codec);
let unbind: () => Promise<void>;

beforeAll(async () => {
  unbind = await platform.bind({ Remote: () => ({ mark: 'MARK-answer' }) });
  await site.start({ env, args: ['--strict', '--require-encryption'] });
});
afterAll(async () => {
  await Promise.allSettled([
    unbind(),
    temporal.workflow.getHandle(learnedId).terminate(),
    temporal.schedule.getHandle(`${service}/later`).delete(),
  ]);
  await Promise.all([platform.close(), site.close()]);
});

async function send(path: string, body: object): Promise<Json> {
  const answer = await site.host.request(`/v1/${path}`, { method: 'POST', body: JSON.stringify(body) });
  expect(answer.status, answer.text).toBeLessThan(300);
  return answer.body;
}

/** A Temporal that has just started may be slow to answer for a schedule, and have made it all the same. */
function schedule() {
  const body = JSON.stringify({
    name: 'later',
    activity: 'Echo',
    input: { mark: 'MARK-schedule' },
    every: '1h',
    paused: true,
  });
  const create = async () => (await site.host.request('/v1/schedules', { method: 'POST', body })).status;
  return expect.poll(create, { timeout: 120_000 }).toBeOneOf([201, 409]);
}

async function useEverything() {
  await site.order('activate');
  await send('workflows/Tour/runs?id=' + service, { mark: 'MARK-argument' });
  await send(`runs/${service}/signals/go`, { mark: 'MARK-signal' });
  const [echoed, failed, routed, toured] = await Promise.all([
    site.host.run('Echo', { mark: 'MARK-activity' }, { headers: { 'idempotency-key': 'key' } }),
    site.host.run('Fail', {}, { headers: { 'idempotency-key': 'key' } }),
    site.post('echo', { mark: 'MARK-flow' }),
    site.host.request(`/v1/runs/${service}/result`),
    schedule(),
  ]);
  expect([echoed.body, failed.status, routed.body]).toEqual([{ mark: 'MARK-activity' }, 503, { mark: 'MARK-flow' }]);
  expect(toured.text).toMatch(/MARK-argument.*MARK-signal.*MARK-step.*MARK-answer.*MARK-state/);
}

/** As the server answers, with no codec in between. */
async function allThatTemporalHolds() {
  const { workflowService: server } = temporal;
  const namespace = 'default';
  const queues = ['', '.flows', '.calls', '.hooks', '.learned'].map((suffix) => `'${service}${suffix}'`);
  const { executions } = await server.listWorkflowExecutions({ namespace, query: `TaskQueue IN (${queues.join()})` });
  const parts = { includeInput: true, includeOutcome: true, includeHeartbeatDetails: true, includeLastFailure: true };
  return Promise.all([
    Promise.resolve(executions),
    ...executions.map(({ execution }) => server.getWorkflowExecutionHistory({ namespace, execution })),
    ...['Echo', 'Fail'].map((name) =>
      server.describeActivityExecution({ namespace, activityId: `${service}/${name}/key`, ...parts }),
    ),
    server.describeSchedule({ namespace, scheduleId: `${service}/later` }),
  ]);
}

/** Every value within a message, by its path. */
function* within(value: Json, path = ''): Generator<[string, Json]> {
  yield [path, value];
  if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return;
  for (const [key, member] of Object.entries(value)) yield* within(member, `${path}/${key}`);
}

/** The markers in a value, also where an envelope or compression hides them. */
function marksIn(value: Json): string[] {
  if (typeof value !== 'string' && !(value instanceof Uint8Array)) return [];
  const bytes = Buffer.from(value as Uint8Array);
  const unpacked = [gunzipSync, brotliDecompressSync].flatMap((unpack) => {
    try {
      return unpack(bytes).toString();
    } catch {
      return [];
    }
  });
  const enveloped = [...bytes.toString().matchAll(/"payload":"([^"]+)"/g)].map(([, text]) => atob(text as string));
  return [bytes.toString(), ...unpacked, ...enveloped].join().match(/(?<=MARK-)[a-z]+/g) ?? [];
}

test('nothing that Riser puts in Temporal can be read without the key, and all of it can with the key', async () => {
  await useEverything();
  let held: [string, Json][] = [];
  const payloads = () => held.filter(([, value]) => value?.metadata?.encoding);
  const isSealed = (payload: Json) => payload.metadata.encoding.toString() === 'binary/backplane-sealed';
  const marksWithTheKey = async () => {
    held = [...within(await allThatTemporalHolds())];
    const opened = await codec.decode(
      payloads()
        .map(([, payload]) => payload)
        .filter(isSealed),
    );
    return [...new Set(opened.flatMap(({ data }) => marksIn(data)))].sort().join(' ');
  };
  // The list of runs lags behind them.
  await expect
    .poll(marksWithTheKey, { interval: 1000 })
    .toBe('activity answer argument failure flow heartbeat learned memo nexus schedule signal state step');

  expect(held.filter(([, value]) => marksIn(value).length > 0)).toEqual([]);
  const TEMPORALS_OWN = /\/searchAttributes\/|markerRecordedEventAttributes\/details\/(?:patch-)?data\//;
  expect(payloads().filter(([path, payload]) => !isSealed(payload) && !TEMPORALS_OWN.test(path))).toEqual([]);
  expect((await site.host.request(`/v1/runs/${service}`)).text).toContain('MARK-argument');
}, 240_000);

test('a call sealed with the previous key is answered under the new one, and an unsealed call is refused', async () => {
  const old = new PlatformCodec(OLD_KEY);
  const rotating = new TemporalSide(service, {
    encode: (each) => old.encode(each),
    decode: (each) => codec.decode(each),
  });
  const unsealed = new TemporalSide(service);
  expect(await rotating.call('Echo', { a: 1 })).toEqual({ a: 1 });
  await expect(unsealed.call('Echo', {})).rejects.toMatchObject({
    cause: { message: expect.stringContaining('requires encryption') },
  });
  await Promise.all([rotating.close(), unsealed.close()]);
});

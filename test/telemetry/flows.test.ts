import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { inBothModes, Site } from '../flows/support/site.ts';
import { plugin } from '../support/project.ts';
import { caller, Collector, namesOf } from './collector.ts';

const DOCUMENT = {
  openapi: '3.1.0',
  info: { title: 'shop', version: '1' },
  paths: { '/orders': { post: { operationId: 'order', responses: { 200: { description: 'Done.' } } } } },
};

const FLOWS = {
  ...inBothModes({
    order: {
      steps: { ordered: { activity: 'ShopOrder', after: ['t'] }, done: { after: ['ordered'], reply: { status: 204 } } },
    },
    fail: {
      steps: { refused: { activity: 'Refuse', after: ['t'] }, done: { after: ['refused'], reply: { status: 204 } } },
    },
  }),
  'bound-recorded': {
    triggers: { t: { hook: { name: 'Slow' } } },
    steps: { ordered: { activity: 'ShopOrder', after: ['t'] } },
  },
  'bound-unrecorded': {
    triggers: { t: { hook: { name: 'Quick', recorded: false } } },
    steps: { ordered: { activity: 'ShopOrder', after: ['t'] } },
  },
};

const ASKER = `
  import { nonRetryable } from 'riser-host/plugin';
  export const Ask = ({ hook }, ctx) => ctx.callHook(hook);
  export function Refuse() { throw nonRetryable(new Error('no')); }`;

let collector: Collector;
let upstream: Collector;
let site: Site;

beforeAll(async () => {
  [collector, upstream] = await Promise.all([Collector.start(), Collector.start()]);
  const files = {
    ...plugin('asker', ASKER, { hooks: { Slow: { timeout: '2m' }, Quick: {} }, workflows: { Asking: {} } }),
    'plugins/asker/workflows.ts': `import { callHook } from 'riser-host/workflow'; export const Asking = () => callHook('Slow');`,
    'plugins/shop/plugin.yaml': { uses: 'openapi', config: { document: './shop.json', baseUrl: upstream.url } },
    'plugins/shop/shop.json': DOCUMENT,
  };
  site = new Site(FLOWS, files, '');
  await site.start({ env: { ...collector.env, OTEL_BSP_SCHEDULE_DELAY: '50' }, args: ['--strict'] });
  await site.order('activate');
});

afterAll(async () => {
  await site.close();
  await Promise.all([collector.close(), upstream.close()]);
});

describe.concurrent('one trace', () => {
  const attemptOf = (mode: string, name: string) => `${mode === 'recorded' ? 'activity ' : ''}${site.service}.${name}`;

  test.each(['recorded', 'unrecorded'])("runs from a route's caller through a %s flow to an upstream", async (mode) => {
    const from = caller();
    expect((await site.post(`order-${mode}`, {}, { headers: from.headers })).status).toBe(204);
    const [flow, attempt, ...more] = await collector.lineage(from, attemptOf(mode, 'ShopOrder'));
    expect([flow.name, more]).toEqual([`flow ${site.service}.order-${mode}`, []]);
    expect(attempt.attributes).toMatchObject({ 'riser.binding': `order-${mode}`, 'riser.step': 'ordered' });
    expect(BigInt(flow.endTimeUnixNano)).toBeGreaterThan(BigInt(attempt.startTimeUnixNano));
    const received = upstream.requests.map(({ headers }) => headers.traceparent);
    expect(received).toContain(`00-${from.traceId}-${attempt.spanId}-01`);
  });

  test.each(['recorded', 'unrecorded'])('marks a %s run that fails', async (mode) => {
    const from = caller();
    await site.post(`fail-${mode}`, {}, { headers: from.headers });
    expect(await collector.lineage(from, attemptOf(mode, 'Refuse'))).toMatchObject([
      { status: { code: 2, message: 'at the step refused' } },
      { status: { code: 2 }, attributes: { 'error.type': 'non-retryable' } },
    ]);
  });

  test.each([
    ['Slow', 'recorded'],
    ['Quick', 'unrecorded'],
  ])("follows a handler's call of the hook %s into its %s binding", async (hook, mode) => {
    const from = caller();
    await site.host.call('Ask', { hook }, { headers: from.headers, timeout: '2m' });
    const [first] = namesOf(await collector.lineage(from, attemptOf(mode, 'ShopOrder')));
    expect(first).toBe(`${site.service}.Ask`);
  });

  test("follows a workflow's call of a hook", async () => {
    const from = caller();
    const { body } = await site.host.request('/v1/workflows/Asking/runs', { method: 'POST', headers: from.headers });
    await site.host.request(`/v1/runs/${encodeURIComponent(body.id)}/result`);
    const attempt = attemptOf('recorded', 'ShopOrder');
    expect(namesOf(await collector.lineage(from, attempt))).toEqual(['StartWorkflow:Asking', attempt]);
  });
});

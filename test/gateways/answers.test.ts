// An answer that strays from its document, as each kind of caller gets it.
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { afterAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { createTypedClient } from '../../dist/client/index.js';
import { activateForAll, inBothModes, MODES, Site } from '../flows/support/site.ts';
import type { Json } from '../support/riser.ts';
import { json, Upstream } from './support.ts';

const text = { type: 'string' };
const item = { type: 'object', required: ['id'], properties: { id: text, price: { type: 'number' } } };
const page = {
  type: 'object',
  required: ['total'],
  properties: {
    total: { type: 'integer' },
    items: { type: 'array', items: item },
    tags: { type: 'array', items: text },
  },
};
const listing = (operationId: string) => ({
  post: {
    operationId,
    requestBody: { content: { 'application/json': { schema: { properties: { limit: { type: 'integer' } } } } } },
    responses: { 200: { description: 'A page', content: { 'application/json': { schema: page } } } },
  },
});
const paths = { '/list': listing('list'), '/open': listing('open'), '/count': listing('count') };

const STRAY = { items: [{ id: 7, price: '0.0075' }], tags: ['a', null], next: 'p2' };
const PASSED = { items: [{ id: '7', price: 0.0075 }], tags: ['a', null] };
const LISTED = [
  { path: '/body/total', message: 'is required' },
  { path: '/body/tags/1', message: 'must be a string, not null' },
];

const upstream = await Upstream.start();
const config = { document: '../../api.json', baseUrl: upstream.url };
const reading = (activity: string, body: string) => ({
  steps: { page: { activity, after: ['t'] }, answer: { reply: { body } } },
});
const site = new Site(
  inBothModes({
    sound: reading('ShopList', "{'price': page.body.items[0].price * 2.0, 'unfit': page.mismatches.map(m, m.path)}"),
    kept: reading('ShopOpen', "{'next': page.body.next}"),
  }),
  {
    'api.json': { openapi: '3.0.3', info: { title: 'Shop', version: '1' }, paths },
    'plugins/shop/plugin.yaml': { uses: 'openapi', config: { ...config, operations: { open: { keepUnknown: true } } } },
    'plugins/strict/plugin.yaml': { uses: 'openapi', enforce: true, config },
  },
  '',
);
activateForAll(site);
beforeEach(() => void (upstream.reply = json(STRAY)));
afterAll(() => upstream.close());

test('a call gets what converts, converted, and the rest as it came', async () => {
  for (const { body } of [await site.host.call('ShopList', {}), await site.host.run('ShopList', {})])
    expect([body.body, body.mismatches]).toEqual([PASSED, LISTED]);
  upstream.reply = json({ total: 0 });
  expect((await site.host.call('ShopList', {})).body).not.toHaveProperty('mismatches');
});

test('the typed client and an MCP client take it', async () => {
  const { input, output } = (await site.host.request('/v1/activities/ShopList')).body;
  const typed = createTypedClient({ ShopList: { input, output, relay: true } }, { url: site.host.url });
  expect(await typed.call('ShopList', {})).toMatchObject({ body: PASSED, mismatches: LISTED });

  const mcp = new Client({ name: 'test', version: '1' });
  onTestFinished(() => mcp.close());
  await mcp.connect(new StreamableHTTPClientTransport(new URL('/mcp', site.host.url)));
  await mcp.listTools();
  const { structuredContent } = await mcp.callTool({ name: 'ShopList', arguments: {} });
  expect(structuredContent).toMatchObject({ body: PASSED, mismatches: LISTED });
});

test.each(MODES)('a $mode flow reads the rest of it, and what keepUnknown keeps', async ({ mode }) => {
  expect((await site.post(`sound-${mode}`)).body).toEqual({ price: 0.015, unfit: ['/body/total', '/body/tags/1'] });
  expect((await site.post(`kept-${mode}`)).body).toEqual({ next: 'p2' });
});

test('keepUnknown holds for a request too', async () => {
  await site.host.call('ShopOpen', { body: { limit: 1, after: 'p1' } });
  expect(JSON.parse(String(upstream.last.body))).toEqual({ limit: 1, after: 'p1' });
});

test('enforce refuses it, and does not blame a handler', async () => {
  expect((await site.host.call('StrictList', {})).body).toMatchObject({
    code: 'bad-output',
    detail: expect.stringContaining('the call was carried out, but its answer'),
    violations: LISTED,
  });
});

test('each schema path is counted once, with its types and none of its values', async () => {
  const items = Array.from({ length: 300 }, (_, at) => ({ id: 'a', price: at % 2 ? 'free' : [], sku: at }));
  upstream.reply = json({ total: 300, items });
  await site.host.call('ShopCount', { body: { sort: 'name' } });
  const counts = async () =>
    (await site.host.request('/v1/stats/activities/ShopCount')).body.mismatches
      .map(({ role, kind, path, count, types }: Json) => `${role} ${kind} ${path} ${count} ${types}`)
      .sort();
  await expect
    .poll(counts)
    .toEqual([
      'input unknown /body/sort 1 string',
      'output invalid /body/items/*/price 300 array,string',
      'output unknown /body/items/*/sku 300 integer',
    ]);
});

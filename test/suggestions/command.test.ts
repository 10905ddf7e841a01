// `riser contracts suggest` and overlays, with a real host, its gate, and services that stray from their contracts.
import { readFileSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { inRepository, json, Upstream } from '../gateways/support.ts';
import { plugin, Project } from '../support/project.ts';
import { type HostProcess, type Json, riser, serveForAll } from '../support/riser.ts';

const record = (properties: object, more = {}) => ({ type: 'object', properties, ...more });
const item = record({ id: { type: 'string' } }, { required: ['id'] });
const page = record({ items: { type: 'array', items: { $ref: '#/components/schemas/Item' } } });
const get = { operationId: 'list', responses: { 200: { content: { 'application/json': { schema: page } } } } };
const document = { openapi: '3.0.3', paths: { '/items': { get } }, components: { schemas: { Item: item } } };

const upstream = await Upstream.start();
let answer: object = {};
upstream.reply = (response, request) => json(request.url === '/api.json' ? document : answer)(response, request);
afterAll(() => upstream.close());

const DESCRIPTOR = '# The shop\nuses: openapi\nconfig:\n  document: ${env:SHOP}/api.json # theirs\n';
const ECHO = 'export const Echo = (input: unknown) => input;';
const made = new Project({
  'plugins/shop/plugin.yaml': DESCRIPTOR,
  'plugins/tools/plugin.json': {
    uses: 'mcp',
    config: {
      command: process.execPath,
      args: [inRepository('test/gateways/fixtures/mcp-server.mjs')],
      overlay: '../../own.yaml',
    },
  },
  'own.yaml': `overlay: 1.1.0
actions:
  - { target: "$.tools[?@.name != 'sum']", remove: true }
  - { target: '$.tools[*].outputSchema.properties.sum', remove: true }
`,
  ...plugin('mail', ECHO, {
    activities: { Echo: { input: record({ to: { type: 'string' }, old: { type: 'string' } }) } },
  }),
  'plugins/typed/index.ts':
    '\ninterface Card {\n  title: string;\n}\nexport function Move(input: { card: Card }): string {\n  return input.card.title;\n}\n',
});
let host: HostProcess;
serveForAll(made, (started) => (host = started), { env: { SHOP: upstream.url } });

const suggest = (...args: string[]) => riser(['contracts', 'suggest', ...args, '--url', host.url], { cwd: made.dir });
const textOf = (file: string) => readFileSync(made.path(file), 'utf8');

async function counted(activity: string, path: string) {
  const paths = async () =>
    (await host.request(`/v1/stats/activities/${activity}`)).body.mismatches.map((each: Json) => each.path);
  await expect.poll(paths).toContain(path);
}

async function reloaded(name: string) {
  await host.reload();
  return host.plugin(name);
}

test('a field that the document lacks is suggested, and after a reload it arrives typed', async () => {
  answer = { items: [{ id: 'a', price: 1.5 }, { price: null }], next: 'p2' };
  const { body } = await host.call('ShopList');
  expect(body.body).toEqual({ items: [{ id: 'a' }, {}] });
  expect(body.mismatches).toMatchObject([{ path: '/body/items/1/id' }]);
  await counted('ShopList', '/body/next');

  const shown = await suggest('ShopList');
  expect(parse(shown.stdout).actions).toContainEqual({
    target: '$.components.schemas.Item',
    update: { properties: { price: { type: 'number', nullable: true } } },
  });
  expect(shown.stdout).toContain("# - target: $.components.schemas.Item.required[?@ == 'id']");
  expect(shown.stderr).toContain('riser contracts accept ShopList');

  expect(await suggest('shop', '--write')).toMatchObject({ status: 0, stdout: '' });
  expect(textOf('plugins/shop/plugin.yaml')).toBe(`${DESCRIPTOR}  overlay: suggested.overlay.yaml\n`);
  expect((await suggest('shop', '--write', '--json')).json().written).toEqual([]);
  expect(await reloaded('shop')).toMatchObject({ status: 'loaded', skipped: [] });
  expect((await host.call('ShopList')).body.body).toEqual(answer);
  const { output, revisions } = (await host.request('/v1/activities/ShopList')).body;
  expect(output.properties.body.properties.next).toEqual({ type: 'string' });
  expect(revisions.at(-1).verdict).toBe('additive');

  answer = { no: true, '<<': ['a'] };
  await host.call('ShopList');
  await counted('ShopList', '/body/no');
  expect((await suggest('shop', '--write')).stderr).toContain('Wrote plugins/shop/suggested.overlay.yaml.');
  await host.reload();
  expect((await host.call('ShopList')).body.body).toEqual(answer);
});

test("a tool's schemas get an overlay that follows the one in the config, whose faults show at their line", async () => {
  expect((await host.call('ToolsSum', { a: 1, c: 2 })).body.structuredContent).toEqual({});
  await counted('ToolsSum', '/structuredContent/sum');
  await counted('ToolsSum', '/c');
  const { actions } = (await suggest('tools', '--write', '--json')).json();
  expect(actions.map(({ target }: Json) => target)).toEqual(
    ['input', 'output'].map((role) => `$.tools[?@.name == 'sum'].${role}Schema`),
  );
  expect(JSON.parse(textOf('plugins/tools/plugin.json')).config.overlay).toEqual([
    '../../own.yaml',
    'suggested.overlay.yaml',
  ]);
  expect(await reloaded('tools')).toMatchObject({ status: 'loaded', activities: ['ToolsSum'] });
  expect((await host.call('ToolsSum', { a: 1 })).body.structuredContent).toEqual({ sum: 1 });

  made.write({ 'own.yaml': `${textOf('own.yaml')}  - { target: tools, remove: true }\n` });
  expect(await reloaded('tools')).toMatchObject({
    status: 'stale',
    problems: [{ file: made.path('own.yaml'), line: 5 }],
  });
});

test('a hand-written schema gets a patch, without a name that the history reserves', async () => {
  made.write(plugin('mail', ECHO, { activities: { Echo: { input: record({ to: { type: 'string' } }) } } }));
  await riser(['contracts', 'accept', 'Echo', '--reason', 'unused'], { cwd: made.dir });
  await host.reload();
  await host.call('Echo', { to: 'a', cc: ['b'], old: 'c' });
  await counted('Echo', '/old');
  const shown = await suggest('Echo');
  const value = { type: 'array', items: { type: 'string' } };
  expect(shown.json()).toEqual([
    { file: 'plugins/mail/plugin.yaml', op: 'add', path: '/activities/Echo/input/properties/cc', value },
  ]);
  expect(shown.stderr).toContain('reserved-name');

  await suggest('Echo', '--write');
  expect((await reloaded('mail')).status).toBe('loaded');
  expect((await host.call('Echo', { to: 'a', cc: ['b'] })).body).toEqual({ to: 'a', cc: ['b'] });
});

test("a contract from code gets the field at its type's line, once there is one", async () => {
  expect(await suggest('Move')).toMatchObject({
    status: 0,
    stdout: '',
    stderr: expect.stringContaining('Nothing to suggest'),
  });
  await host.call('Move', { card: { title: 'a', 'due-at': 3 } });
  await counted('Move', '/card/due-at');
  expect((await suggest('typed')).stderr).toMatch(/plugins\/typed\/index.ts:2:\d+: Add "due-at"\?: number/);
  expect((await host.request('/v1/contracts/Nobody/suggestion')).status).toBe(404);
});

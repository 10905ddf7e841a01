import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { plugin, project } from '../support/project.ts';
import { riser, serve } from '../support/riser.ts';

const NEEDS_DATABASE = `if (!process.env.DATABASE_URL) throw new Error('no database');\n`;
const flow = (...activities: string[]) => ({
  triggers: { start: { route: { method: 'POST', path: 'order' } } },
  steps: Object.fromEntries(activities.map((activity, index) => [`s${index}`, { activity, after: ['start'] }])),
});

async function check(dir: string) {
  const report = (await riser(['check', '--write', '--json', '--dir', dir])).json();
  const parts = [...report.plugins, ...report.flows, { name: 'project', problems: report.problems }];
  const faulty = parts.filter(({ problems }) => problems.length > 0);
  return {
    ...report,
    messages: Object.fromEntries(faulty.map(({ name, problems }) => [name, problems.map(({ message }) => message)])),
  };
}

test('check needs no secret and no database, and still finds faults in code and config', async () => {
  const port = { type: 'integer', minimum: 1 };
  const config = { port: '${env:SHOP_PORT}', url: 'https://${env:SHOP_HOST}/', key: '${file:./key.pem}' };
  const configSchema = {
    required: ['port', 'url'],
    properties: { port, size: port, url: { type: 'string', pattern: '^https://\\w' }, key: { type: 'string' } },
  };
  const setup = `import { writeFileSync } from 'node:fs';
    export const setup = (ctx) => writeFileSync(ctx.plugin.folder + '/ran', '');\n`;
  const files = project({
    ...plugin('shop', `${NEEDS_DATABASE}${setup}export const Buy = () => 1;`, { config, configSchema }),
    ...plugin('members', `${NEEDS_DATABASE}export default { Join() {} };`, { activities: { Join: {} } }),
    'plugins/common/plugin.yaml': 'activities: { Old: {}, Gone: {} }',
    'plugins/common/index.cjs': `${NEEDS_DATABASE}exports.Old = () => 1;`,
    ...plugin('absent', `${NEEDS_DATABASE}export const Count = 5;`),
    ...plugin('sized', 'export const Size = () => 1;', { config: { ...config, size: 0 }, configSchema }),
    ...plugin('learner', 'export const describe = () => ({ activities: {} });', {
      config: { a: '${env:SHOP_HOST}', b: '${env:SHOP_HOST}' },
    }),
    'flows/order.yaml': flow('Buy', 'Join'),
  });
  const { messages, plugins } = await check(files.dir);
  expect(messages).toEqual({
    absent: [expect.stringContaining('Count has no handler')],
    common: [expect.stringContaining('Gone has no handler')],
    sized: [expect.stringContaining('config.size')],
    learner: [expect.stringContaining('SHOP_HOST, which is not set')],
  });
  expect(plugins.find(({ name }) => name === 'shop').notes[0]).toMatch(/SHOP_PORT, SHOP_HOST, .*key\.pem/);
  expect(existsSync(files.path('plugins/shop/ran'))).toBe(false);
  expect(existsSync(files.path('contracts/Buy'))).toBe(true);
});

test('a refused plugin is one problem, whatever flows use it', async () => {
  const code = 'export const Buy = () => 1;\nexport const Pay = () => 1;\n';
  const files = project({
    ...plugin('folder', code, { name: 'shop' }),
    'flows/order.yaml': flow('Buy', 'Pay', 'Buy'),
  });
  expect((await check(files.dir)).messages).toEqual({});
  files.write({ 'plugins/folder/index.ts': `${code}const x: = 1;` });
  const { messages, flows } = await check(files.dir);
  expect(messages).toEqual({ folder: [expect.stringContaining('Unexpected')] });
  expect(flows[0].notes).toEqual([expect.stringContaining('is not checked')]);

  const host = await serve(files.dir);
  const { stdout } = await riser(['ls', '--url', host.url]);
  expect(stdout).toMatch(/^The host has no activities\.\n[^]*folder is refused/);
  expect(host.logs.filter((entry) => entry.flow === 'order' && entry.problem)).toHaveLength(1);

  files.write({ 'plugins/folder/index.ts': 'export const Buy = () => 1;', 'flows/order.yaml': flow('Pay', 'Byu') });
  expect((await check(files.dir)).messages.order).toEqual([expect.stringContaining('no activity named Byu')]);
});

test('dev and the commands beside it read .env, real variables win, and serve does not read it', async () => {
  const show = `(_, ctx) => ({ ...ctx.config, seen: ['KEY', 'FREE', 'RISER_TOKEN'].filter((name) => process.env[name]) })`;
  const files = project({
    '.env':
      '\ufeffKEY="a b" # why\r\n  # REAL=comment\r\nexport REAL=file\r\nFREE=1\r\nRISER_TOKEN=a-long-token-for-the-test\r\n',
    ...plugin('shop', `export const Shop = ${show};`, { config: { key: '${env:KEY}', real: '${env:REAL}' } }),
    ...plugin('other', `export const Other = ${show};`),
  });
  const env = { REAL: 'process' };
  const [dev, production] = await Promise.all([serve(files.dir, { command: 'dev', env }), serve(files.dir, { env })]);
  const call = async (name: string) =>
    (await riser(['call', name, '--direct', '--url', dev.url], { cwd: files.dir })).json();
  expect(await call('Shop')).toEqual({ key: 'a b', real: 'process', seen: ['KEY', 'FREE'] });
  expect(await call('Other')).toEqual({ seen: ['FREE'] });
  expect((await dev.call('Other')).status).toBe(401);
  expect((await production.plugin('shop')).problems[0].message).toContain('KEY, which is not set');
});

test('dev follows files outside plugins/, from a first load that is refused', async () => {
  const files = project({
    'plugins/shop/plugin.yaml': 'main: ../../src/shop.ts\nactivities: { Price: {} }',
    'src/shop.ts': `import { price } from './price.ts';\nexport const Price = () => price;`,
  });
  const host = await serve(files.dir, { command: 'dev' });
  const price = async () => (await host.call('Price')).body;
  // The watcher gives no sign of having taken up a folder, so the save is repeated.
  const save = (value: number) =>
    expect
      .poll(() => (files.write({ 'src/price.ts': `export const price = ${value};` }), price()), {
        interval: 500,
        timeout: 30_000,
      })
      .toBe(value);
  await save(1);
  const since = host.logs.length;
  files.remove('src/price.ts');
  await host.logged(/Cannot find the file/, since);
  await save(2);
});

test('compiled modules are kept in a cache folder that exists, where Node can do that', async () => {
  const made = project(plugin('echo', 'export const Echo = (input) => input;', { activities: { Echo: {} } }));
  const isKeptAfterCheck = async () => {
    const { status } = await riser(['check', '--write', '--dir', made.dir], { env: { NODE_COMPILE_CACHE: undefined } });
    expect(status).toBe(0);
    return existsSync(made.path('.riser/cache/node'));
  };
  expect(await isKeptAfterCheck()).toBe(false);
  expect(await isKeptAfterCheck()).toBe('enableCompileCache' in process.getBuiltinModule('node:module'));
});

test('check keeps the exports of a module that needs nothing outside it, until the module changes', async () => {
  const code = 'export const Add = () => 1;';
  const files = project(plugin('sums', code));
  const cache = files.path('.riser/cache');
  const kept = () =>
    readdirSync(cache).map((name) => JSON.parse(readFileSync(`${cache}/${name}`, 'utf8')).build.exports);
  expect((await check(files.dir)).messages).toEqual({});
  expect(kept()).toEqual([['Add']]);
  writeFileSync(files.path('plugins/sums/index.ts'), `${code}\nthrow new Error('broken');`);
  expect((await check(files.dir)).messages).toEqual({ sums: [expect.stringContaining('broken')] });
  expect(kept()).toEqual([undefined]);
});

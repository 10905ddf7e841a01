import { loadPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Site } from '../flows/support/site.ts';
import { plugin, project } from '../support/project.ts';

const NAMES = ['OWN', 'OTHERS', 'BROKEN', 'ROUTE', 'BAD_FLOW', 'LATER', 'LATER_FLOW', 'UNNAMED'];
const env = Object.fromEntries(NAMES.map((name) => [`KEY_${name}`, `value-of-${name}`]));

const looking = (name: string) => `
  import { execFileSync } from 'node:child_process';
  const keysIn = (env) => Object.keys(env).filter((key) => /^KEY_|^PATH$/.test(key)).sort();
  const atImport = keysIn(process.env);
  export function ${name}() {
    const child = JSON.parse(execFileSync(process.execPath, ['-p', 'JSON.stringify(process.env)']));
    return { now: keysIn(process.env), atImport, child: keysIn(child) };
  }`;
const own = { config: { key: '${env:KEY_OWN}' } };
const other = plugin('other', 'export const Other = () => ({});', {
  config: { nested: ['Bearer ${env: KEY_OTHERS}'], path: '${env:PATH}', text: '$${env:KEY_UNNAMED}' },
});
const guarded = (path: string, name: string) => ({
  triggers: { t: { route: { path, auth: { apiKey: { secret: `\${env:${name}}` } } } } },
  steps: { other: { activity: 'Other', after: ['t'] } },
});
const everywhere = (keys: string[]) => ({ now: keys, atImport: keys, child: keys });

let site: Site;
const seenBy = async (activity: string) => (await site.host.call(activity)).body;

beforeAll(async () => {
  const describing = `export const describe = () => ({ activities: {}, memo: Object.keys(process.env) });
    export const Described = (_input, ctx) => ctx.memo.filter((key) => key.startsWith('KEY_'));`;
  const files = {
    ...plugin('thread', looking('InThread'), own),
    ...plugin('process', looking('InProcess'), { ...own, isolation: 'process' }),
    ...plugin('resident', looking('Resident'), { ...own, resident: true }),
    ...plugin('describing', describing),
    ...other,
    'plugins/broken/plugin.yaml': 'config:\n  key: ${env:KEY_BROKEN}\n activities: [',
  };
  site = new Site({ door: guarded('door', 'KEY_ROUTE'), bad: 'triggers: [ ${env:KEY_BAD_FLOW}' }, files, '');
  await site.start({ env });
});
afterAll(() => site.close());

test('a plugin has its own variables and those that nobody names', async () => {
  const keys = ['KEY_LATER', 'KEY_LATER_FLOW', 'KEY_OWN', 'KEY_UNNAMED', 'PATH'];
  for (const activity of ['InThread', 'InProcess', 'Resident'])
    expect(await seenBy(activity)).toEqual(everywhere(keys));
  expect((await seenBy('Described')).sort()).toEqual(['KEY_LATER', 'KEY_LATER_FLOW', 'KEY_UNNAMED']);
});

test('what a reload names is taken from plugins that run, a last good version included', async () => {
  site.project.write(plugin('later', 'export const Later = () => ({});', { config: { key: '${env:KEY_LATER}' } }));
  site.project.write({ 'plugins/thread/index.ts': 'export function (' });
  await site.edit({ later: guarded('later', 'KEY_LATER_FLOW') });
  const keys = ['KEY_OWN', 'KEY_UNNAMED', 'PATH'];
  for (const activity of ['InThread', 'InProcess']) expect(await seenBy(activity)).toEqual(everywhere(keys));
  expect(await seenBy('Resident')).toMatchObject({ now: keys, child: keys });
});

test('an active flow keeps its secret when its file is gone', async () => {
  await site.order('activate', 'door');
  await site.host.stop();
  site.project.remove('flows/door.yaml');
  await site.start({ env });
  expect(await seenBy('InProcess')).toEqual(everywhere(['KEY_OWN', 'KEY_UNNAMED', 'PATH']));
});

test('the test kit withholds what the rest of the project names', async () => {
  const made = project({
    ...plugin('thread', looking('Look'), own),
    ...other,
    'flows/a.yaml': guarded('a', 'KEY_ROUTE'),
  });
  const given = { KEY_OWN: 'a', KEY_OTHERS: 'b', KEY_ROUTE: 'c', KEY_UNNAMED: 'd' };
  const loaded = await loadPlugin(made.path('plugins/thread'), { env: given });
  onTestFinished(() => loaded.close());
  expect(await loaded.call('Look', {})).toEqual(everywhere(['KEY_OWN', 'KEY_UNNAMED', 'PATH']));
});

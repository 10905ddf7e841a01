import { symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { type Files, Project } from '../../support/project.ts';
import { type HostProcess, riser, serveForAll } from '../../support/riser.ts';

interface Case {
  /** `$A` stands for an activity name of the case's own. */
  yaml?: string | Uint8Array;
  code?: string;
  files?: Files;
  /** `file:line` below the plugin's folder. */
  at: string;
  message: string;
  remedy?: string;
}

const ONE = 'activities:\n  $A: {}\n';
const HANDLER = 'export const $A = () => ({});\n';

const CASES: Record<string, Case> = {
  'broken YAML': { yaml: 'activities:\n  $A:\n\tinput: {}\n', at: 'plugin.yaml:3', message: 'Tabs are not allowed' },
  'a fence from a web page': {
    yaml: `\`\`\`yaml\n${ONE}\`\`\`\n`,
    at: 'plugin.yaml:1',
    message: '',
    remedy: 'Remove the ```',
  },
  'a repeated key': { yaml: `${ONE}  $A: {}\n`, at: 'plugin.yaml:3', message: 'unique' },
  'an unknown key': {
    yaml: `${ONE}descripton: x\n`,
    at: 'plugin.yaml:3',
    message: '"descripton"',
    remedy: '"description"',
  },
  'an unknown key of an activity': {
    yaml: 'activities:\n  $A:\n    retry:\n      attemps: 2\n',
    at: 'plugin.yaml:4',
    message: '"attemps"',
    remedy: '"attempts"',
  },
  'a time with no unit': {
    yaml: 'activities:\n  $A:\n    startToClose: 30\n',
    at: 'plugin.yaml:3',
    message: 'with its unit',
  },
  'a bad name': {
    yaml: 'activities:\n  riser.mail: {}\n',
    at: 'plugin.yaml:2',
    message: '"riser.mail"',
    remedy: 'another name',
  },
  'no activities': { yaml: 'activities: {}\n', at: 'plugin.yaml', message: 'declares no activities' },
  'a descriptor that is not UTF-8': {
    yaml: Buffer.from(`\ufeff${ONE}`, 'utf16le'),
    at: 'plugin.yaml',
    message: 'not UTF-8',
  },
  'two descriptors': { files: { 'plugin.json': '{}' }, at: 'plugin.json', message: 'two descriptors' },
  'a misspelt keyword': {
    yaml: 'activities:\n  $A:\n    input:\n      type: object\n      requried: [a]\n',
    at: 'plugin.yaml:5',
    message: 'required',
  },
  'a fault in a schema file': {
    yaml: 'activities:\n  $A:\n    input: { $ref: ./in.json }\n',
    files: { 'in.json': '{\n  "type": "strng"\n}' },
    at: 'in.json:2',
    message: 'type',
  },
  'a missing schema file': {
    yaml: 'activities:\n  $A:\n    input: ./in.json\n',
    at: 'plugin.yaml:3',
    message: 'does not exist',
  },
  'a reference to the network': {
    yaml: 'activities:\n  $A:\n    input:\n      $ref: http://127.0.0.1:9/a.json\n',
    at: 'plugin.yaml:4',
    message: 'network',
  },
  'a missing main': { yaml: `${ONE}main: src/main.ts\n`, at: 'plugin.yaml:3', message: 'does not exist' },
  'a missing handler': {
    code: 'export const $a = () => ({});',
    at: 'plugin.yaml:2',
    message: 'has no handler',
    remedy: 'Rename its export',
  },
  'a syntax error': { code: `${HANDLER}const x: = 1;`, at: 'index.ts:2', message: 'Unexpected "="' },
  'a missing file': {
    code: `${HANDLER}import './gone.ts';`,
    at: 'index.ts:2',
    message: 'Cannot find the file "./gone.ts"',
  },
  'a missing package': {
    code: `import pad from '@left/pad/extra';\nexport const $A = () => pad(import.meta.url);`,
    at: 'index.ts:1',
    message: '"@left/pad/extra"',
    remedy: "plugins/a missing package' && npm install @left/pad",
  },
  'a throw at import': {
    code: `${HANDLER}\nthrow new Error('no licence');`,
    at: 'index.ts:3',
    message: 'import failed: no licence',
  },
  'a throw in setup': {
    code: `${HANDLER}export async function setup() {\n  throw new Error('no database');\n}`,
    at: 'index.ts:3',
    message: 'setup failed: no database',
  },
  'an exit at import': { code: `${HANDLER}process.exit(3);`, at: 'index.ts', message: 'process.exit(3)' },
  'an unset variable': {
    yaml: `${ONE}config:\n  key: \${env:NOT_SET_ANYWHERE}\n`,
    at: 'plugin.yaml:4',
    message: 'NOT_SET_ANYWHERE',
  },
  'a variable as a shell writes it': {
    yaml: `${ONE}config:\n  key: Bearer \${TOKEN}\n`,
    at: 'plugin.yaml:4',
    message: 'not a reference',
    remedy: '${env:TOKEN}',
  },
  'an id that a number would round': {
    yaml: `${ONE}config:\n  channel: 1234567890123456789\n`,
    at: 'plugin.yaml:4',
    message: 'too large',
    remedy: 'quotes',
  },
  'config that breaks its schema': {
    yaml: `${ONE}config:\n  size: big\nconfigSchema: { properties: { size: { type: integer } } }\n`,
    at: 'plugin.yaml:4',
    message: 'config.size',
  },
  'config that its schema lacks': {
    yaml: `${ONE}config:\n  sise: 1\nconfigSchema: { properties: { size: { type: integer } } }\n`,
    at: 'plugin.yaml:4',
    message: 'config.sise is not in configSchema',
  },
};

const dir = new Project({
  'plugins/healthy/plugin.yaml': 'activities: { Healthy: {} }',
  'plugins/healthy/index.js': 'export const Healthy = () => ({ ok: true });',
  'plugins/_draft/notes.txt': 'passed over',
  'plugins/README.md': 'passed over',
  'plugins/empty/notes.txt': '',
});
Object.entries(CASES).forEach(([name, { yaml = ONE, code = HANDLER, files }], index) => {
  const fill = (text) =>
    typeof text === 'string' ? text.replaceAll('$A', `Case${index}`).replaceAll('$a', `case${index}`) : text;
  const all = { 'plugin.yaml': yaml, 'index.ts': code, ...files };
  dir.write(Object.fromEntries(Object.entries(all).map(([file, text]) => [`plugins/${name}/${file}`, fill(text)])));
});
for (const name of ['twin-a', 'twin-b', 'twin-c']) {
  const prefix = name === 'twin-c' ? 'prefix: Third\n' : '';
  dir.write({
    [`plugins/${name}/plugin.yaml`]: `${prefix}activities:\n  Twin: {}`,
    [`plugins/${name}/index.js`]: 'export const Twin = () => 1;',
  });
}
symlinkSync(dir.path('nowhere'), dir.path('plugins/dangling'));

let host: HostProcess;
serveForAll(dir, (started) => (host = started));

test.for(Object.entries(CASES))(
  '%s refuses the plugin, with the place and the cause',
  async ([name, { at, message, remedy }]) => {
    const { status, problems } = await host.plugin(name);
    const [file = '', line] = at.split(':');
    expect(status).toBe('refused');
    expect(problems).toHaveLength(1);
    expect(problems[0]).toMatchObject({
      file: dir.path('plugins', name, file),
      message: expect.stringContaining(message),
    });
    if (line) expect(problems[0].line).toBe(Number(line));
    if (remedy) expect(problems[0].remedy).toContain(remedy);
  },
);

test('a folder with no code or descriptor and a link to nowhere are refused; files and "_" folders are passed over', async () => {
  expect((await host.plugin('empty')).problems[0].message).toContain('no plugin.yaml');
  expect((await host.plugin('dangling')).problems[0].message).toContain('leads nowhere');
  expect(await host.plugin('_draft')).toBeUndefined();
  expect(await host.plugin('README.md')).toBeUndefined();
});

test('a name with no owner that two plugins claim refuses both, and a prefix settles it', async () => {
  expect((await host.plugin('twin-a')).problems).toMatchObject([
    { line: 2, message: expect.stringContaining('"twin-b"') },
  ]);
  expect((await host.plugin('twin-b')).problems).toMatchObject([
    { line: 2, remedy: expect.stringContaining('prefix') },
  ]);
  expect((await host.call('ThirdTwin')).body).toBe(1);
});

test('the others serve, and the host is ready and lists the refused', async () => {
  expect((await host.call('Healthy')).body).toEqual({ ok: true });
  const { status, body } = await host.request('/healthz/readiness');
  expect(status).toBe(200);
  expect(body.refused).toEqual(expect.arrayContaining(Object.keys(CASES)));
  expect(body.refused).not.toContain('healthy');
});

test('a call to a refused plugin says why there is no such activity', async () => {
  const index = Object.keys(CASES).indexOf('a throw in setup');
  expect((await host.call(`Case${index}`)).body).toMatchObject({
    status: 404,
    detail: expect.stringContaining('is refused'),
  });
});

test('riser check reports the same problems but for those of the machine, and --strict will not start', async () => {
  const [check, strict] = await Promise.all([
    riser(['check', '--json', '--dir', dir.dir]),
    riser(['serve', '--strict', '--no-temporal', '--port', '0', '--dir', dir.dir]),
  ]);
  const problemsBy = (plugins) => Object.fromEntries(plugins.map(({ name, problems }) => [name, problems]));
  expect(check.status).toBe(1);
  const unrecorded = [expect.objectContaining({ message: expect.stringContaining('is not recorded') })];
  expect(problemsBy(check.json().plugins)).toEqual({
    ...problemsBy((await host.request('/v1/plugins')).body.plugins),
    'a throw in setup': unrecorded,
    'an unset variable': unrecorded,
  });
  expect(strict.status).toBe(1);
  expect(strict.stderr).toContain(`${dir.path('plugins/an unknown key/plugin.yaml')}:3:1: Unknown key "descripton"`);
});

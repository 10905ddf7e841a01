import { expect, test } from 'vitest';
import { readEnvFile } from '../../src/cli/env-file.ts';
import { resolveConfig } from '../../src/plugins/config.ts';
import { readDescriptor } from '../../src/plugins/descriptor/read-descriptor.ts';
import { plugin, project } from '../support/project.ts';

const open = { type: 'string', 'x-secret': false };
const text = { type: 'string' };

test.for<[string, object, object, string[]]>([
  ['a field', { a: '${env:A}_orders', b: '${env:B}' }, { properties: { a: open, b: text } }, ['bravo']],
  ['a reference', { a: '${env:A}' }, { properties: { a: { $ref: '#/$defs/open' } }, $defs: { open } }, []],
  ['items', { a: ['${env:A}'] }, { properties: { a: { type: 'array', items: open } } }, []],
  [
    'an object, but for a secret in it',
    { a: '${env:A}', b: '${env:B}' },
    { 'x-secret': false, properties: { a: text, b: { ...text, writeOnly: true } } },
    ['bravo'],
  ],
  ['one of two uses', { a: '${env:A}', b: '${env:A}' }, { properties: { a: open, b: text } }, ['alpha']],
])('x-secret: false on %s', async ([, config, configSchema, secrets]) => {
  const files = project(plugin('shop', 'export const Buy = () => 1;', { config, configSchema }));
  const descriptor = readDescriptor(files.path('plugins/shop'), () => {});
  expect([...new Set((await resolveConfig(descriptor, { A: 'alpha', B: 'bravo' })).secrets)]).toEqual(secrets);
});

test.for<[string, Record<string, string | Uint8Array>, object]>([
  ['UTF-16', { '.env': Buffer.from('\ufeffA=é\r\n', 'utf16le') }, { A: 'é' }],
  ['a faulty line and a key of several lines', { '.env': 'oops\nA="1\n2"\n  # B=3' }, { A: '1\n2' }],
  ['a folder', { '.env/pyvenv.cfg': '' }, {}],
])('a .env: %s', async ([, files, variables]) => {
  expect(await readEnvFile(project(files).dir)).toEqual(variables);
});

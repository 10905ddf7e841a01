// The values in a schema, on their way through a host: large integers stay exact, and secrets stay out of contracts/.
import { expect, test } from 'vitest';
import { activateForAll, Site } from '../flows/support/site.ts';
import { riser } from '../support/riser.ts';
import { temporalAddress } from '../support/temporal.ts';

const ODD = '9007199254740993';
const EVEN = '9007199254740992';
const ROUNDED = new RegExp(`${EVEN}|9223372036854776000|x-riser`);
const input = `{ "type": "object", "required": ["id"], "properties": { "id":
  { "type": "integer", "x-bigint": true, "enum": [${ODD}], "maximum": 9223372036854775807 } } }`;
const operation = `{ "operationId": "send", "responses": { "204": { "description": "" } },
  "requestBody": { "required": true, "content": { "application/json": { "schema": ${input} } } } }`;
const openapi = `{ "openapi": "3.0.0", "paths": { "/": { "post": ${operation} } } }`;
const gateway = (document: string) => ({ uses: 'openapi', config: { document, baseUrl: 'http://127.0.0.1:1' } });

const files = {
  'plugins/written/plugin.yaml': `activities:\n  Written:\n    input: ./input.json`,
  'plugins/written/input.json': input,
  'plugins/written/index.ts': 'export const Written = (input) => input;',
  'plugins/learned/plugin.yaml': {},
  'plugins/learned/index.ts': `
    const key = { type: 'string', 'x-secret': true, default: ['hunter', 2].join('') };
    const properties = { id: { type: 'integer', 'x-bigint': true, const: ${ODD}n }, key };
    export const describe = () => ({ activities: { Learned: { input: { type: 'object', properties } } } });
    export const handle = (_name, input) => input;`,
  'plugins/json/plugin.yaml': gateway('./spec.json'),
  'plugins/json/spec.json': openapi,
  'plugins/yaml/plugin.yaml': gateway('./spec.yaml'),
  'plugins/yaml/spec.yaml': `# YAML\n${openapi}`,
};
const flow = `
triggers:
  t: { route: { path: ids, method: POST, recorded: false, body: ${input.replace('\n', '')} } }
steps:
  done: { reply: { body: t.body } }`;

const site = new Site({ ids: flow }, files, '');
activateForAll(site);

test('an activity and a route take the integer that their schema names, and not its neighbour', async () => {
  const callers = [
    (body: string) => site.host.call('Written', body),
    (body: string) => site.host.call('Learned', body),
    (body: string) => site.post('ids', body),
  ];
  for (const call of callers) {
    expect(await call(`{"id":${ODD}}`)).toMatchObject({ status: 200, text: expect.stringContaining(ODD) });
    expect(await call(`{"id":${EVEN}}`)).toMatchObject({ status: 400, text: expect.stringContaining(`be ${ODD}`) });
  }
});

test('every listing has the digits', async () => {
  const pages = ['Written', 'Learned', 'JsonSend', 'YamlSend'].map((name) => `/v1/activities/${name}`);
  pages.push('/v1/contracts/Written/diff?from=1', '/v1/openapi.json', '/v1/flows/ids', '/v1/routes/openapi.json');
  const tools = site.host.request('/mcp', {
    method: 'POST',
    headers: { 'content-type': 'application/json', accept: 'application/json, text/event-stream' },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/list' }),
  });
  const answers = await Promise.all([...pages.map((page) => site.host.request(page)), tools]);
  const history = await riser(['contracts', 'history', 'Written', '--json', '--dir', site.project.dir]);
  const listed = await site.riser('ls', '--json');
  for (const text of [...answers.map(({ text }) => text), history.stdout, listed.stdout]) {
    expect(text).toContain(ODD);
    expect(text).not.toMatch(ROUNDED);
  }
  expect(site.project.contentsOf('contracts')).not.toMatch(ROUNDED);
});

test('a learned secret default serves, and reaches contracts/ neither from a host nor from a pull', async () => {
  expect((await site.host.call('Learned')).body).toEqual({ key: 'hunter2' });
  expect(site.project.contentsOf('contracts')).not.toContain('hunter2');
  await site.host.reload();
  expect((await site.host.request('/v1/activities/Learned')).body.revisions).toHaveLength(1);

  site.project.remove('contracts/Learned');
  const where = ['--dir', site.project.dir, '--temporal', temporalAddress(), '--service', site.service];
  expect((await riser(['contracts', 'pull', 'learned', ...where])).stdout).toContain('Learned has revision 1');
  expect(site.project.contentsOf('contracts/Learned')).not.toContain('hunter2');
  expect(await riser(['check', '--dir', site.project.dir])).toMatchObject({ status: 0 });
});

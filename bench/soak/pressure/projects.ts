// What a large project can do to a host: many plugins, many operations, and a long history.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileNameOf } from '../../../src/contracts/folder.ts';
import { checksumOf } from '../../../src/contracts/revision.ts';
import { type PluginSource, Project } from '../../support/project.ts';
import { post, type Server, startRiser } from '../../support/server.ts';
import { record } from '../../workloads/synthetic.ts';
import { callDirect, outputOf } from '../calls.ts';
import { steadyPlugin } from '../plugin-sources.ts';
import type { Scenario } from '../scenario.ts';
import { until } from '../until.ts';
import { capped, Neighbour } from './neighbour.ts';

const STARTING_MS = 500;

export const plugins: Scenario = {
  id: 'pressure-plugins',
  async run({ short }) {
    const names = Array.from({ length: short ? 40 : 300 }, (_, index) => `Call${index}`);
    const pluginOf = (name: string): [string, PluginSource] => [
      name.toLowerCase(),
      { descriptor: { activities: { [name]: {} } }, code: `export const ${name} = () => '${name}';` },
    ];
    using project = new Project({ steady: steadyPlugin(), ...Object.fromEntries(names.map(pluginOf)) });
    await using host = await startRiser(project, capped(4096));
    await using neighbour = new Neighbour(host);
    const callAll = async (): Promise<string> => {
      const start = performance.now();
      assert.deepEqual(await Promise.all(names.map((name) => callDirect(host, name))), names);
      return `all answered in ${Math.round((performance.now() - start) / 1000)} s`;
    };
    await neighbour.during(`First calls to ${names.length} plugins at once`, callAll, STARTING_MS);
    return neighbour.findings;
  },
};

export const documents: Scenario = {
  id: 'pressure-documents',
  async run({ short, temporal }) {
    const count = short ? 120 : 1200;
    using project = new Project({ steady: steadyPlugin() });
    writeGateway(project, count, 0);
    await using host = await startRiser(project, { ...capped(), queue: temporal.newQueue() });
    await using neighbour = new Neighbour(host);
    const get = (path: string): Promise<void> =>
      neighbour.during(`The first \`${path}\` of ${count.toLocaleString('en-US')} activities`, async () => {
        const response = await fetch(host.url + path);
        assert.ok((await response.text()).includes(`Thing${count - 1}`), `status ${response.status}`);
        return 'it lists the last';
      });
    for (const path of ['/v1/manifest', '/v1/activities', '/v1/openapi.json']) await get(path);
    writeGateway(project, count, 1);
    await neighbour.during(`Reload of a changed document of ${count.toLocaleString('en-US')} operations`, () =>
      reloaded(host),
    );
    return neighbour.findings;
  },
};

export const revisions: Scenario = {
  id: 'pressure-revisions',
  async run({ short }) {
    const count = short ? 100 : 1000;
    const version = (fields: number): PluginSource => ({
      descriptor: { activities: { Old: { input: { type: 'object', properties: fieldsOf(fields) } } } },
      code: 'export const Old = () => ({});',
    });
    using project = new Project({ steady: steadyPlugin(), old: version(1) });
    await using host = await startRiser(project, capped());
    await using neighbour = new Neighbour(host);
    const first = JSON.parse(readFileSync(join(project.dir, 'contracts/Old', fileNameOf(1)), 'utf8'));
    for (let revision = 2; revision <= count; revision++) {
      const contract = { ...first.contract, input: { ...first.contract.input, properties: fieldsOf(revision) } };
      const stored = { ...first, revision, contract, checksum: checksumOf(contract) };
      project.write(`contracts/Old/${fileNameOf(revision)}`, JSON.stringify(stored));
    }
    project.writePlugin('old', version(count + 1));
    await neighbour.during(`Reload of an activity with ${count.toLocaleString('en-US')} revisions`, () =>
      reloaded(host),
    );
    return neighbour.findings;
  },
};

export const types: Scenario = {
  id: 'pressure-types',
  async run({ short }) {
    const count = short ? 30 : 288;
    const saved = (name: string): PluginSource => ({
      descriptor: { activities: { [name]: {} } },
      code: 'export const handle = () => ({});',
    });
    using project = new Project({ steady: steadyPlugin(), saved: saved('Before') });
    writeGateway(project, count, 0);
    await using host = await startRiser(project, { ...capped(), command: 'dev' });
    await host.program.logged('types written');
    await using neighbour = new Neighbour(host);
    await neighbour.during(`A save under \`riser dev\`, beside a gateway of ${count} operations`, async () => {
      project.writePlugin('saved', saved('After'));
      const client = join(project.dir, 'client.gen.ts');
      await until('the types are written', () => readFileSync(client, 'utf8').includes('AfterInput'), 120_000, 200);
      return 'its types were written';
    });
    return neighbour.findings;
  },
};

async function reloaded(host: Server): Promise<string> {
  const listing = outputOf<{ plugins: { problems: unknown[] }[] }>(await post(`${host.url}/v1/reload`, ''));
  assert.deepEqual(
    listing.plugins.flatMap(({ problems }) => problems),
    [],
  );
  return 'it was admitted';
}

function fieldsOf(count: number): Record<string, object> {
  return Object.fromEntries(Array.from({ length: count }, (_, index) => [`field${index}`, { type: 'string' }]));
}

/** Each operation has records of its own and some that all share. `added` fields change every one of them. */
function writeGateway(project: Project, operations: number, added: number): void {
  const shared = { $ref: '#/components/schemas/Owner' };
  const content = (index: number): object => {
    const properties = {
      ...fieldsOf(12),
      [`own${index}`]: { enum: ['a', 'b'] },
      owner: shared,
      others: { type: 'array', items: shared },
    };
    return { 'application/json': { schema: { type: 'object', properties } } };
  };
  const paths = Array.from({ length: operations }, (_, index) => {
    const responses = { 200: { description: 'The thing.', content: content(index) } };
    return [
      `/things${index}`,
      { post: { operationId: `makeThing${index}`, requestBody: { content: content(index) }, responses } },
    ];
  });
  const address = record(fieldsOf(8));
  const schemas = { Owner: { type: 'object', properties: { ...fieldsOf(20 + added), home: address, work: address } } };
  const document = {
    openapi: '3.1.0',
    info: { title: 'Things', version: '1' },
    paths: Object.fromEntries(paths),
    components: { schemas },
  };
  project.write('plugins/things/openapi.json', JSON.stringify(document));
  const config = { document: 'openapi.json', baseUrl: 'http://127.0.0.1:9' };
  project.write('plugins/things/plugin.json', JSON.stringify({ uses: 'openapi', startTimeout: '2m', config }));
}

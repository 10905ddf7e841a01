import fc from 'fast-check';
import { expect, test } from 'vitest';
import { versionFor } from '../../src/backplane/manifests.ts';
import { plugin, project } from '../support/project.ts';
import { type HostProcess, type Json, serve } from '../support/riser.ts';
import { read } from './support/wire.ts';

const record = (properties: object) => ({ type: 'object', properties });
const input = record({ to: { type: 'string' } });

async function manifestOf(host: HostProcess) {
  const response = await fetch(`${host.url}/v1/manifest`, { headers: { accept: 'application/x-protobuf' } });
  const bytes = Buffer.from(await response.arrayBuffer());
  return { size: bytes.length, ...read('Manifest', bytes) };
}

test('the manifest has what the platform may bind, with its defaults', async () => {
  const { dir } = project({
    ...plugin('mail', 'export const Send = () => ({}); export const Hidden = () => ({});', {
      activities: {
        Send: { description: 'sends', input, startToClose: '1500ms', heartbeat: '1s', retry: { attempts: 5 } },
        Hidden: { private: true },
      },
      workflows: { Digest: { output: input }, Onboard: { expose: 'activity', startToClose: '1m' } },
      hooks: { Bounced: { input, required: true, timeout: '5s' } },
    }),
    'plugins/mail/workflows.ts': 'export async function Digest() {} export async function Onboard() {}',
  });
  const host = await serve(dir, { service: 'mail', args: ['--strict'] });
  const schema = (name: string) => ({
    id: { namespace: 'mail', name, version: 'v1.0.0' },
    fields: [{ name: 'to', string: {} }],
  });
  const manifest = await manifestOf(host);
  expect(manifest).toMatchObject({ service: 'mail', version: expect.stringMatching(/^0\.\d+\.0\+[\da-f]{12}$/) });
  expect(manifest.activities).toEqual([
    { name: 'Onboard', kind: 2, startToClose: { seconds: 60 }, retry: { attempts: expect.any(Number) } },
    {
      name: 'Send',
      description: 'sends',
      kind: 1,
      input: schema('activity_Send_in'),
      startToClose: { seconds: 1, nanos: 5e8 },
      heartbeat: { seconds: 1 },
      retry: { attempts: 5 },
    },
  ]);
  expect(manifest.workflows).toEqual([{ name: 'Digest', output: schema('workflow_Digest_out') }]);
  expect(manifest.hooks).toEqual([
    { name: 'Bounced', input: schema('hook_Bounced_in'), required: true, timeout: { seconds: 5 } },
  ]);
  const { body } = await host.request('/v1/manifest');
  expect(body).toMatchObject({
    version: manifest.version,
    activities: [{ kind: 'WORKFLOW' }, { startToClose: '1.500s' }],
  });
});

test('past 512 KiB it leaves out the largest schemas, and a change in one of those is still a new version', async () => {
  const sized = (kilobytes: number, more = {}) => ({
    input: record({ text: { type: 'string', description: 'x'.repeat(kilobytes * 1000) }, ...more }),
  });
  const code = ['Huge', 'Large', 'Small'].map((name) => `export const ${name} = () => ({});`).join('\n');
  const filesOf = (Huge: object) => plugin('big', code, { activities: { Huge, Large: sized(300), Small: sized(200) } });
  const folder = project(filesOf(sized(400)));
  const host = await serve(folder.dir);
  const manifest = await manifestOf(host);
  expect(manifest.size).toBeLessThanOrEqual(512 * 1024);
  expect(manifest.activities.map((each: Json) => [each.name, 'input' in each, each.description])).toEqual([
    ['Huge', false, '(Its input schema is left out for size.)'],
    ['Large', true, undefined],
    ['Small', true, undefined],
  ]);
  expect(await host.logged(/manifest is too large/)).toMatchObject({ leftOut: ['Huge.input'] });

  await host.reload();
  expect((await manifestOf(host)).version).toBe(manifest.version);
  folder.write(filesOf(sized(400, { more: { type: 'string' } })));
  await host.reload();
  expect((await manifestOf(host)).version.localeCompare(manifest.version, 'en', { numeric: true })).toBe(1);
});

test('a version sorts after every one before it, whatever the clocks say, unless it is the newest again', () => {
  const change = fc.record({ digest: fc.constantFrom('aa', 'bb', 'cc'), now: fc.nat(5000) });
  const numbersOf = (version: string) => version.split(/[.+]/).slice(0, 2).map(Number);
  const property = fc.property(fc.array(change), (changes) => {
    const known = ['nightly', '2.1.7', '1.9.0'];
    let newest = '2.1.7';
    for (const { digest, now } of changes) {
      const version = versionFor(digest, known, now);
      if (newest.endsWith(digest)) expect(version).toBe(newest);
      else expect(numbersOf(version)[1]).toBeGreaterThan(numbersOf(newest)[1] as number);
      expect(version).toMatch(new RegExp(`^2\\.\\d+\\.0\\+${digest}$`));
      known.push((newest = version));
    }
  });
  fc.assert(property, { seed: 11 });
});

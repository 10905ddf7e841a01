import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { confirm, row, shows, useBrowser } from '../../console/support/browser.ts';
import type { Json } from '../../support/riser.ts';
import { Site } from '../support/site.ts';

/** Answers `word` on each path, with a trigger of that name. */
function saying(word: string, ...paths: string[]) {
  const triggers = Object.fromEntries(paths.map((path) => [path, { route: { path, recorded: false } }]));
  return { triggers, steps: { any: { firstOf: paths }, out: { reply: { body: `'${word}'` }, after: ['any'] } } };
}

const site = new Site({});
const open = useBrowser(() => site.host.url);
const holder = createServer();
const readiness = () => site.host.request('/healthz/readiness');
const said = (...paths: string[]) =>
  Promise.all(paths.map((path) => site.call(path).then(({ status, body }) => (status === 200 ? body : status))));
const warning = (flow: string) => site.host.logged((entry: Json) => entry.flow === flow && /is stale/.test(entry.msg));
const staleSeries = async () => (await site.host.request('/metrics')).text.match(/^riser_flow_stale\b.*/gm) ?? [];

beforeAll(async () => {
  await once(holder.listen(0, '127.0.0.1'), 'listening');
  await site.start({ args: ['--public-port', String((holder.address() as AddressInfo).port)] });
});
afterAll(async () => {
  holder.close();
  await site.close();
});

test('a reload that cannot open the public port says so, leaves the host ready, and can be repeated', async () => {
  site.write({ fixed: saying('old', 'kept', 'dropped'), gone: saying('gone', 'gone') });
  const { body } = await site.host.request('/v1/reload', { method: 'POST' });
  await once(holder.close(), 'close');
  expect((await readiness()).status).toBe(200);
  expect(body.detail).toMatch(/is in use.*--public-port/);
  await site.host.reload();
  await site.order('activate');
  expect(await said('kept', 'gone')).toEqual(['old', 'gone']);
});

test('a changed and a deleted flow show in the log, a metric and readiness, which still holds', async () => {
  site.project.remove('flows/gone.yaml');
  await site.edit({ fixed: saying('new', 'kept', 'added') });
  expect(await readiness()).toMatchObject({
    status: 200,
    body: {
      staleFlows: [
        { flow: 'fixed', file: 'changed' },
        { flow: 'gone', file: 'removed' },
      ],
    },
  });
  expect(await staleSeries()).toEqual([
    expect.stringMatching(/flow="fixed",file="changed".* 1$/),
    expect.stringMatching(/flow="gone",file="removed".* 1$/),
  ]);
  expect([await warning('fixed'), await warning('gone')]).toMatchObject([
    { next: 'riser resync fixed' },
    { next: 'riser resync gone' },
  ]);
});

test('a bare resync leaves a flow that this host lacks, and says what it stopped and what is off', async () => {
  const { stdout } = await site.riser('resync');
  expect(await said('kept', 'dropped', 'added', 'gone')).toEqual(['new', 404, 404, 'gone']);
  expect(stdout).toContain('gone has no file on this host, and still listens. Run: riser resync gone');
  expect(stdout).toContain('Stopped: fixed/dropped\nStill off: fixed/added. To switch on, run: riser activate fixed');
});

test('the console shows them, and brings them in line', async () => {
  await site.edit({ extra: saying('extra', 'extra') });
  await site.order('activate', 'extra');
  const page = await open('/flows');
  await shows(row(page, 'gone'), 'removed');
  await site.edit({ fixed: saying('newer', 'kept', 'added') });
  await shows(row(page, 'fixed'), 'needs a resync');
  await confirm(page, 'Resync all', 'Resync and stop');
  await shows(page.locator('main'), /Stopped: gone\/gone[^]*Still off, until activated: fixed\/added/);
  expect(await said('kept', 'gone')).toEqual(['newer', 404]);
});

test('a host whose deploy has deleted the whole folder warns at its start, and resync --prune stops the flows', async () => {
  await site.host.stop();
  site.project.remove('flows');
  await site.start({ args: ['--strict'] });
  expect((await readiness()).body).toMatchObject({ ready: true, staleFlows: { length: 2 } });
  await warning('extra');
  const prune = { method: 'POST', body: '{"prune":true}' };
  expect((await site.host.request('/v1/flows/activate', prune)).status).toBe(400);

  const { stopped, off } = (await site.riser('resync', '--prune', '--json')).json();
  expect(stopped).toEqual([
    { flow: 'extra', trigger: 'extra' },
    { flow: 'fixed', trigger: 'kept' },
  ]);
  expect([off, await said('kept'), (await readiness()).body.staleFlows, await staleSeries()]).toEqual([
    [],
    [404],
    [],
    [],
  ]);
});

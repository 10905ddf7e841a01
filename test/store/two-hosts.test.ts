import { hash, randomBytes } from 'node:crypto';
import { afterAll, expect, test } from 'vitest';
import { Site } from '../flows/support/site.ts';
import type { Json } from '../support/riser.ts';
import { idsIn, S3Server } from '../support/store.ts';

const LENGTH = 10_000_000;
const FILE = { type: 'object', required: ['id'], properties: { id: { type: 'string' } } };

const site = new Site({
  report: {
    triggers: { t: { route: { path: 'report', body: { type: 'object', properties: { file: FILE } }, timeout: '2m' } } },
    steps: {
      made: { activity: 'Fill', input: { length: LENGTH }, after: ['t'] },
      told: { reply: { status: 202 }, after: ['made'] },
      parked: { wait: { event: 'go', key: '"report"' }, after: ['told'] },
      file: { activity: 'Read', input: { file: 't.body.file' }, after: ['parked'] },
      value: { activity: 'Read', input: 'made', after: ['parked'] },
      noted: { activity: 'Note', input: { tag: '"report"', is: '"read"', file: 'file', value: 'value' } },
    },
  },
  go: {
    triggers: { t: { route: { path: 'go', timeout: '2m' } } },
    steps: {
      sent: { send: { event: 'go', key: '"report"' }, after: ['t'] },
      told: { reply: { status: 202 }, after: ['sent'] },
    },
  },
});
let s3: S3Server;
afterAll(() => site.close().finally(() => s3.close()));

test('hosts with separate disks pass on an upload, a large value and a parked run, through a kill and an outage', async () => {
  s3 = await S3Server.start();
  const { store } = s3.newStore();
  const start = (name: string) =>
    site.start({
      args: ['--store', store, '--state-dir', site.project.path(name)],
      env: { ...s3.env, HOST_NAME: name },
    });
  const bytes = randomBytes(100_000);
  const upload = () => {
    const body = new FormData();
    body.set('file', new Blob([bytes]));
    return site.call('report', { method: 'POST', body });
  };

  const first = await start('first');
  await site.order('activate');
  expect((await upload()).status).toBe(202);
  const second = await start('second');
  first.child.kill('SIGKILL');
  await Promise.all([first.exited, s3.stop()]);

  const refused = await upload();
  expect([refused.status, refused.headers.has('retry-after')]).toEqual([503, true]);
  expect((await second.run('Echo', { n: 1 })).body).toEqual({ n: 1 });
  const woken = site.post('go');
  await second.logged(({ msg }) => msg.includes(`Workflow Activation: the store ${store} cannot be read`));
  expect(site.notes('report')).toEqual([]);

  await s3.start();
  expect((await woken).status).toBe(202);
  expect(await site.noted('report', 'read')).toMatchObject({
    file: { host: 'second', sha256: hash('sha256', bytes) },
    value: { host: 'second', sha256: hash('sha256', 'a'.repeat(LENGTH)) },
  });
  expect(['first', 'second'].flatMap((name) => idsIn(site.project.path(name)))).toEqual([]);

  await site.order('deactivate', 'go');
  const { records } = (await second.request('/v1/audit?action=flow')).body;
  expect(records.map(({ action, outcome, host }: Json) => [action, outcome, host])).toEqual([
    ['flow.deactivate', 'succeeded', expect.stringMatching(/./)],
    ['flow.activate', 'succeeded', expect.stringMatching(/./)],
  ]);
  expect(records[0].host).not.toBe(records[1].host);
});

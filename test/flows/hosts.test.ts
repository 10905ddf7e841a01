import { hash, randomBytes } from 'node:crypto';
import { cpSync } from 'node:fs';
import { onTestFinished, test, vi } from 'vitest';
import { type Files, plugin, project } from '../support/project.ts';
import { riser, serve } from '../support/riser.ts';
import { runOf, Site } from './support/site.ts';

// Several hosts start in each test, and one waits out the time-outs of a dead host's tasks.
vi.setConfig({ testTimeout: 300_000 });

function siteOf(flows: Record<string, object>, files?: Files, kit?: string) {
  const site = new Site(flows, files, kit);
  onTestFinished(() => site.close());
  return site;
}

const waiting = (word: string) => ({
  triggers: {
    kept: { route: { path: 'kept', timeout: '2m' } },
    lost: { route: { path: 'lost', timeout: '2m', recorded: false } },
  },
  steps: {
    given: { firstOf: ['kept.body', 'lost.body'] },
    first: { activity: 'Note', input: { tag: 'given.tag', is: "'first'" } },
    wait: { activity: 'Wait', input: { tag: 'first.tag' }, heartbeat: '3s', retry: { attempts: 20, backoff: 1 } },
    last: { activity: 'Note', input: { tag: 'wait.tag', is: "'last'", word: `'${word}'` } },
    out: { reply: { body: 'last.word' } },
  },
});

test('kill -9 loses an unrecorded run, and a recorded one survives that and an edit', async ({ expect }) => {
  const site = siteOf({ main: waiting('before') });
  const first = await site.start();
  await site.order('activate');
  const callers = ['kept', 'lost'].map((tag) => site.post(tag, { tag }).catch(() => 'cut off'));
  const [note] = await Promise.all([site.noted('kept', 'waiting'), site.noted('lost', 'waiting')]);
  first.child.kill('SIGKILL');
  expect(await Promise.all(callers)).toEqual(['cut off', 'cut off']);

  site.write({ main: waiting('after') });
  await site.start();
  site.open('again');
  expect((await site.post('lost', { tag: 'again' })).body).toBe('before');
  await site.order('resync');
  expect((await site.post('lost', { tag: 'again' })).body).toBe('after');

  for (const tag of ['kept', 'lost']) site.open(tag);
  await site.temporal.workflow.getHandle(runOf(note)).result();
  const done = (tag: string) => site.notes(tag).filter(({ is }) => is !== 'waiting' && is !== 'aborted');
  expect(done('kept')).toMatchObject([{ is: 'first' }, { is: 'last', word: 'before' }]);
  expect(done('lost')).toMatchObject([{ is: 'first' }]);

  // A stop, unlike a kill, lets the runs in memory finish.
  const answer = site.post('lost', { tag: 'drained' });
  await site.noted('drained', 'waiting');
  const stopped = site.host.stop();
  await site.host.logged('stopping');
  expect((await site.post('lost')).status).toBe(503);
  site.open('drained');
  expect([(await answer).body, await stopped]).toEqual(['after', 0]);
});

test('a host that stops before a run has replied asks for a retry only if the run has been given up', async ({
  expect,
}) => {
  const site = siteOf({ main: waiting('never') });
  await site.start({ args: ['--drain', '100ms'] });
  await site.order('activate');
  const answers = ['kept', 'lost'].map((tag) => site.post(tag, { tag }));
  const [note] = await Promise.all([site.noted('kept', 'waiting'), site.noted('lost', 'waiting')]);
  await site.host.stop();
  expect(await Promise.all(answers)).toMatchObject([
    { status: 504, body: { code: 'run-goes-on', retryable: false, runId: runOf(note) } },
    { status: 503, body: { code: 'stopping', retryable: true } },
  ]);
});

test('hosts on one queue follow each other, and share uploads', async ({ expect }) => {
  const says = (name: string) => ({
    triggers: { t: { route: { path: name, recorded: false } } },
    steps: { out: { reply: {}, after: ['t'] } },
  });
  const upload = {
    triggers: { t: { route: { path: 'upload', outlivesCaller: true } } },
    steps: {
      out: { reply: { status: 202 }, after: ['t'] },
      wait: { activity: 'Wait', input: { tag: 't.body.tag' }, retry: { attempts: 20, backoff: 1 } },
      read: { activity: 'Read', input: { file: 't.body.file' }, after: ['wait'] },
      told: { activity: 'Note', input: { tag: 't.body.tag', is: "'read'", read: 'read' } },
    },
  };
  const site = siteOf({ upload, left: says('left'), right: says('right') });
  const [one, two] = await Promise.all([
    site.start({ env: { HOST_NAME: 'one' }, args: ['--drain', '1ms'] }),
    site.start({ env: { HOST_NAME: 'two' }, args: ['--tenant', 'local'] }),
  ]);
  const activate = (host: typeof one, ...flows: string[]) =>
    host.request('/v1/flows/activate', { method: 'POST', body: JSON.stringify({ flows }) });
  const statuses = () =>
    Promise.all(
      [one, two].flatMap((host) => ['left', 'right'].map(async (path) => (await site.call(path, {}, host)).status)),
    );
  await Promise.all([activate(one, 'left', 'upload'), activate(two, 'right')]);
  await expect.poll(statuses).toEqual([200, 200, 200, 200]);

  await site.temporal.workflow.getHandle(`${site.service}/flows`).terminate();
  site.host = two;
  await site.order('deactivate', 'left');
  await expect.poll(statuses).toEqual([404, 200, 404, 200]);

  const bytes = randomBytes(100_000);
  const send = (tag: string, host: typeof one) => {
    const body = new FormData();
    body.set('tag', tag);
    body.set('file', new File([bytes], 'a.bin'));
    return site.call('upload', { method: 'POST', body }, host);
  };
  expect((await send('moved', one)).status).toBe(202);
  await one.stop();
  site.open('moved');
  expect((await site.noted('moved', 'read')).read).toEqual({
    host: 'two',
    size: bytes.length,
    sha256: hash('sha256', bytes),
  });
});

test('the example serves its API after riser activate', async ({ expect }) => {
  const site = siteOf({}, {}, '');
  for (const folder of ['plugins/cards', 'flows'])
    cpSync(new URL(`../../${folder}`, import.meta.url), site.project.path(folder), { recursive: true });
  await site.start({ args: ['--strict'] });
  expect((await site.riser('activate')).stdout).toContain(`listening  POST ${site.address('cards')}`);

  const body = new FormData();
  body.set('title', 'Hello');
  body.set('attachment', new File(['abc'], 'a.txt'));
  const created = await site.call('cards', { method: 'POST', body });
  expect(created).toMatchObject({
    status: 201,
    body: { title: 'Hello', attachment: { name: 'a.txt', size: 3, sha256: hash('sha256', 'abc') } },
  });
  expect((await site.post('cards', { title: 'Second' })).status).toBe(201);
  expect((await site.call(`cards/${created.body.id}`)).body).toEqual(created.body);
  expect((await site.call('cards/nothing')).status).toBe(404);
  expect((await site.call('cards/count')).body).toEqual({ count: 2 });
});

test('a command that comes before the first connection waits for it, and a tenant can be set', async ({ expect }) => {
  const site = siteOf({
    main: { triggers: { t: { route: { path: 'x', recorded: false } } }, steps: { out: { reply: {}, after: ['t'] } } },
  });
  const host = await site.start({ until: 'listening', args: ['--tenant', 'acme'] });
  const answers = await Promise.all([site.command('activate'), host.request('/v1/runs'), host.run('Echo', {})]);
  expect(answers.map(({ body }) => body.code)).not.toContain('temporal-unavailable');
  expect(answers[0].body.flows).toMatchObject([{ triggers: [{ state: 'listening' }] }]);
  const statusAt = async (tenant: string) => (await fetch(`${host.publicUrl}/connect/${tenant}/x`)).status;
  expect([await statusAt('acme'), await statusAt('local')]).toEqual([200, 404]);
});

test('a project without flows opens no public port and keeps no state', async ({ expect }) => {
  const site = siteOf({}, plugin('one', 'export const One = () => ({});'), '');
  const host = await site.start();
  expect([host.publicUrl, (await host.request('/v1/flows')).body]).toEqual(['', { flows: [] }]);
  await expect(site.temporal.workflow.getHandle(`${site.service}/flows`).describe()).rejects.toThrow(/not found/);
});

test('check and --strict refuse a flow that does not compile, and activation needs Temporal', async ({ expect }) => {
  const flow = 'triggers:\n  t: { route: { path: x } }\nsteps:\n  a: { activity: Onee, input: t }\n';
  const { dir } = project({ ...plugin('one', 'export const One = () => ({});'), 'flows/main.yaml': flow });
  const said = 'flows/main.yaml:4:8: unknown-activity';
  expect(await riser(['check', '--write'], { cwd: dir })).toMatchObject({
    status: 1,
    stdout: expect.stringContaining(said),
  });
  const strict = await riser(['serve', '--strict', '--no-temporal', '--port', '0'], { cwd: dir });
  expect(strict).toMatchObject({ status: 1, stderr: expect.stringContaining(said) });
  const host = await serve(dir);
  expect((await host.request('/v1/flows/activate', { method: 'POST' })).body.code).toBe('temporal-unavailable');
});

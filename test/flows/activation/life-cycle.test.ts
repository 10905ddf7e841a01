import { gunzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { riser, startForAll } from '../../support/riser.ts';
import { Site } from '../support/site.ts';

const route = (path: string, more = {}) => ({ route: { path, recorded: false, ...more } });
const note = (tag: string, input = {}, more = {}) => ({
  activity: 'Note',
  input: { tag: `'${tag}'`, ...input },
  ...more,
});

/** Answers `word` on each of the paths. */
function saying(word: string, ...paths: string[]) {
  const triggers = Object.fromEntries(paths.map((path, index) => [`t${index}`, route(path)]));
  return {
    triggers,
    steps: { any: { firstOf: Object.keys(triggers) }, out: { reply: { body: `'${word}'` }, after: ['any'] } },
  };
}

const baked = (word: string) => ({
  triggers: {
    a: { route: { recorded: false }, input: { path: "'baked/' + shared.word" } },
    b: { ...route('baked-b'), input: { word: 'shared.word' } },
  },
  steps: {
    shared: note('shared', { word: `'${word}'` }),
    queue: note('queue', { name: "'q1'" }, { infra: true }),
    login: { activity: 'Login', infra: true },
    outA: { reply: { body: ['a.input.path', 'queue.name', 'login.user'] } },
    outB: { reply: { body: 'b.input.word' } },
  },
});

const body = {
  type: 'object',
  required: ['card'],
  properties: { card: { type: 'object', required: ['title'], properties: { title: { type: 'string' } } } },
};
const typed = {
  triggers: { post: route('typed/{id}', { body, recorded: true }) },
  steps: { out: { reply: { status: 201, body: 'post.body.card' } } },
};

const statusOf = async (path: string) => (await site.call(path)).status;

const site = new Site({ baked: baked('one'), typed });
startForAll(site, {
  command: 'dev',
  env: { KEY: 'the-value-of-the-key' },
  args: ['--public-url', 'https://api.example.com/'],
});

describe('bake', () => {
  test('an address is known before activation, and nothing runs without a bake', async () => {
    expect(await site.flow('typed')).toMatchObject({
      bake: { state: 'none' },
      triggers: [{ state: 'off', url: 'https://api.example.com/connect/local/typed/{id}' }],
    });
    expect(await site.fire('baked', 'b')).toMatchObject({
      status: 409,
      body: { detail: expect.stringContaining('riser bake baked') },
    });
  });

  test('runs shared set-up once, and nothing listens', async () => {
    expect(await site.riser('bake')).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('/connect/local/baked/one'),
    });
    expect([site.notes('shared').length, site.notes('queue').length, await statusOf('baked-b')]).toEqual([1, 1, 404]);
  });

  test('freezes the inputs and the infra steps', async () => {
    expect((await site.fire('baked', 'a')).body.replies).toEqual([{ status: 200, body: ['baked/one', 'q1', 'ada'] }]);
    await site.order('activate', 'baked');
    for (let call = 0; call < 3; call++)
      expect((await site.call('baked/one')).body).toEqual(['baked/one', 'q1', 'ada']);
    expect([site.notes('shared').length, site.notes('queue').length]).toEqual([2, 2]);
  });

  test('is stale once the file is saved, and the command says what mends it', async () => {
    site.write({ baked: baked('two') });
    await expect.poll(() => site.flow('baked')).toMatchObject({ bake: { state: 'stale' }, active: { state: 'stale' } });
    expect((await site.riser('ls')).stdout).toMatch(/baked has changed, so its bake is stale.*Run: riser resync baked/);
    expect(await site.riser('run', 'baked', '--fire', 'b={}')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('stale'),
    });
    expect((await site.call('baked-b')).body).toBe('one');

    await site.order('resync');
    expect([(await site.call('baked-b')).body, await statusOf('baked/one'), await statusOf('baked/two')]).toEqual([
      'two',
      404,
      200,
    ]);
    expect((await site.flow('baked')).remedy).toBeUndefined();
  });

  test('runs the set-up of all triggers together', async () => {
    const waiting = (tag: string) => ({ activity: 'Wait', input: { tag: `'${tag}'` } });
    const triggers = { a: { ...route('left'), input: { k: 'left' } }, b: { ...route('right'), input: { k: 'right' } } };
    await site.edit({ together: { triggers, steps: { left: waiting('left'), right: waiting('right') } } });
    const baking = site.command('bake', 'together');
    await Promise.all([site.noted('left', 'waiting'), site.noted('right', 'waiting')]);
    for (const tag of ['left', 'right']) site.open(tag);
    expect((await baking).body.flows).toMatchObject([{ bake: { state: 'current' } }]);
  });

  test('the graph says what the bake and each trigger cover', async () => {
    const { graph } = await site.flow('baked');
    expect(graph.baked).toEqual(['login', 'queue', 'shared']);
    expect(graph.triggers).toMatchObject([{ name: 'a', needs: ['shared'], covers: ['outA'] }, { covers: ['outB'] }]);
  });
});

describe('run --fire', () => {
  const params = { id: '1' };

  test('runs one trigger, without listening', async () => {
    const fired = await site.riser(
      'run',
      'typed',
      '--fire',
      `post=${JSON.stringify({ params, body: { card: { title: 'a' } } })}`,
    );
    expect(fired).toMatchObject({ status: 0, stdout: '201 {"title":"a"}\n' });
    expect(await statusOf('typed/1')).toBe(404);
  });

  test.each([
    ['/params', { body: { card: { title: 'a' } } }],
    ['/body/card/title', { params, body: { card: {} } }],
    ['/body/card/colour', { params, body: { card: { title: 'a', colour: 1 } } }],
    ['/params/key', { params: { id: '1', key: '2' }, body: { card: { title: 'a' } } }],
    ['/bodies', { params, body: { card: { title: 'a' } }, bodies: [] }],
  ])('refuses an event that lacks or invents %s', async (path, event) => {
    expect(await site.fire('typed', 'post', event)).toMatchObject({ status: 400, body: { violations: [{ path }] } });
  });

  test('names what it cannot find', async () => {
    expect((await site.fire('typed', 'pots')).body.detail).toContain('Did you mean post?');
    expect(await site.command('activate', 'typd')).toMatchObject({
      status: 404,
      body: { detail: expect.stringContaining('Did you mean typed?') },
    });
    expect((await site.host.request('/v1/flows/deactivate', { method: 'POST', body: '{"flow":"typed"}' })).status).toBe(
      400,
    );
  });
});

describe('activation', () => {
  test('is all or nothing', async () => {
    const guarded = (name: string) => ({
      triggers: { t: route('guarded', { auth: { apiKey: { secret: `\${env:${name}}` } } }) },
    });
    const failing = {
      ...saying('no', 'failing'),
      steps: { made: note('made', {}, { undo: 'Note' }), bad: { activity: 'Fail', input: 'made', infra: true } },
    };
    await site.edit({ good: saying('yes', 'good'), failing, guarded: guarded('UNSET') });
    expect((await site.command('activate', 'good', 'failing')).body.detail).toContain(
      'the bake of failing failed: step bad',
    );
    expect(site.notes('made').map(({ key }) => key.endsWith('/undo'))).toEqual([false, true]);
    expect((await site.command('activate', 'good', 'guarded')).body.detail).toContain(
      '${env:UNSET} is empty or missing',
    );
    expect(await statusOf('good')).toBe(404);

    await site.edit({ guarded: guarded('KEY') });
    await site.order('activate', 'good', 'guarded');
    expect([await statusOf('good'), await statusOf('guarded')]).toEqual([200, 401]);
  });

  test('stores references to secrets, and no values', async () => {
    const { events } = await site.temporal.workflow.getHandle(`${site.service}/flows`).fetchHistory();
    const state = gunzipSync(
      events![0]!.workflowExecutionStartedEventAttributes!.input!.payloads![0]!.data!,
    ).toString();
    expect(state).toContain('${env:KEY}');
    expect(state).not.toMatch(/the-value-of-the-key|token-from-login/);
    expect(JSON.parse(state).format).toBe(1);
  });

  test('refuses a route that overlaps an older version that still listens', async () => {
    await site.edit({ good: saying('yes', 'moved'), rival: saying('mine', 'good') });
    expect((await site.command('activate', 'rival')).body.detail).toContain('route-overlap');
  });

  test('resync switches nothing on', async () => {
    await site.edit({ good: saying('again', 'moved', 'added') });
    await site.order('resync');
    expect([(await site.call('moved')).body, await statusOf('added'), await statusOf('good')]).toEqual([
      'again',
      404,
      404,
    ]);
    expect((await site.flow('good')).triggers.map(({ state }: { state: string }) => state)).toEqual([
      'listening',
      'off',
    ]);
  });

  test('a broken or removed file leaves its triggers as they were, until a resync', async () => {
    await site.edit({ good: 'steps: [' });
    expect([(await site.flow('good')).status, (await site.command('resync')).status, await statusOf('moved')]).toEqual([
      'refused',
      422,
      200,
    ]);
    site.project.remove('flows/good.yaml');
    await site.host.reload();
    expect([(await site.flow('good')).status, await statusOf('moved')]).toEqual(['removed', 200]);
    await site.order('resync', 'good');
    expect(await statusOf('moved')).toBe(404);
  });

  test('deactivate stops listening, and a run in progress finishes', async () => {
    const steps = { wait: { activity: 'Wait', input: 't.body' }, out: { reply: { body: 'wait' } } };
    await site.edit({ slow: { triggers: { t: route('slow', { recorded: true, timeout: '2m' }) }, steps } });
    await site.order('activate', 'slow');
    const answer = site.post('slow', { tag: 'slow' });
    await site.noted('slow', 'waiting');
    expect((await site.riser('deactivate')).status).toBe(0);
    expect([await statusOf('slow'), await statusOf('baked-b')]).toEqual([404, 404]);
    site.open('slow');
    expect((await answer).body).toEqual({ tag: 'slow' });
  });

  test('every command is in the audit', async () => {
    const { stdout } = await riser(['audit', '--json', '--url', site.host.url]);
    for (const action of ['bake', 'activate', 'resync', 'deactivate', 'run'])
      expect(stdout).toContain(`"flow.${action}"`);
  });
});

test('a flow is checked again when a contract changes, and may not call a private activity', async () => {
  await site.edit({
    later: {
      triggers: { t: route('later') },
      steps: { a: { activity: 'Added', input: 't' }, b: { activity: 'Hidden', input: 't' } },
    },
  });
  const messages = async () =>
    (await site.flow('later')).problems.map(({ message }: { message: string }) => /named (\w+)/.exec(message)?.[1]);
  expect(await messages()).toEqual(['Added', 'Hidden']);
  site.project.write({
    'plugins/more/plugin.yaml': { activities: { Added: {} } },
    'plugins/more/index.js': 'export const Added = () => ({});',
  });
  await expect.poll(messages).toEqual(['Hidden']);
});

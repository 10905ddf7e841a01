import { describe, expect, test, vi } from 'vitest';
import type { Json } from '../support/riser.ts';
import { activateForAll, inBothModes, MODES, runOf, Site } from './support/site.ts';
import { dial } from './triggers/support/site.ts';

const secret = { type: 'string', 'x-secret': true };
const body = {
  type: 'object',
  properties: { password: secret, pin: { ...secret, examples: ['first-pin'] }, name: { type: 'string' } },
};
const steps = {
  login: { activity: 'Login', after: ['t'] },
  each: { forEach: '[1]', steps: { again: { activity: 'Login', after: ['login'] } } },
  copy: { activity: 'Echo', input: { header: "'Basic ' + t.body.password", token: 'login.token' }, after: ['each'] },
  bad: { activity: 'Fail', input: 'copy', retry: { attempts: 1 } },
};

/** Fails with an error that quotes its input, and has no contract. */
const quoting = (input: unknown) => ({ activity: 'Quote', input });

const talks = MODES.map(({ mode, recorded }) => [
  `talk-${mode}`,
  {
    triggers: { t: { socket: { path: `talk-${mode}`, recorded, message: body } } },
    steps: { each: { forEach: 't.messages', ...quoting(['item.name', 'item.password']) } },
  },
]);

const asking = {
  triggers: { t: { route: { path: 'asking' } } },
  steps: {
    ask: {
      form: { schema: body, notify: { activity: 'Note', input: { tag: "'ask'", is: "'open'", url: 'ask.url' } } },
      after: ['t'],
    },
    bad: quoting(['ask.values.name', 'ask.values.password']),
  },
};

/** Every way to look at a failed run shows the copy of `name`, and none that of the secret. */
async function expectHidden(id: string, hidden: string) {
  const run = `/v1/runs/${encodeURIComponent(id)}`;
  const hasFailed = async () => (await site.host.request(run)).body.status === 'failed';
  await vi.waitUntil(hasFailed, { timeout: 100_000, interval: 250 });
  const pages = [run, `${run}/history?after=2`, `${run}/result`, `/v1/flow-runs/${encodeURIComponent(id)}`];
  const answers = await Promise.all([
    ...pages.map((page) => site.host.request(page)),
    site.host.request(`${run}/queries/trail`, { method: 'POST' }),
  ]);
  for (const { text } of answers) {
    expect(text).toContain(String.raw`cannot take [\"Ada\",\"***\"]`);
    expect(text).not.toContain(hidden);
  }
}

const site = new Site({
  ...inBothModes({
    signup: { route: { body }, steps },
    quoted: { route: { body }, steps: { bad: quoting(['t.body.name', 't.body.password']) } },
    padded: {
      steps: {
        login: { activity: 'Login', input: 't.body' },
        bad: quoting(["'Ada'", 'login.token']),
      },
    },
  }),
  ...Object.fromEntries(talks),
  asking,
  unlocking: { hook: 'Unlock', result: { key: "req.door.upperAscii() + '-KEY'" } },
});
activateForAll(site);

describe.concurrent.for(MODES)('a run that is $mode', ({ mode }) => {
  test('is shown without the secrets of its event and its steps, or copies of them', async ({ expect }) => {
    const { runId } = (await site.post(`signup-${mode}`, { password: 'open-sesame', pin: 'q7z', name: 'Ada' })).body;
    const path = `/v1/runs/${encodeURIComponent(runId)}`;
    await vi.waitUntil(async () => (await site.host.request(path)).body.status === 'failed', {
      timeout: 100_000,
      interval: 250,
    });
    const held = (await site.historyText(runId)).replace(/"payload":"([^"]*)"/g, (_match, json) => atob(json));
    const [, token] = /"token":"([^"]+)"/.exec(held)!;

    for (const page of [path, `${path}/history`]) {
      const shown = JSON.stringify((await site.host.request(page)).body);
      expect(shown).toContain('{"password":"***","pin":"***","name":"Ada"}');
      expect(shown).toContain('{"header":"Basic ***","token":"***"}');
      for (const hidden of ['open-sesame', `"${token}"`]) expect(shown).not.toContain(hidden);
    }
  });

  test.for([
    ['a small event', 2],
    ['an event in the state folder', 300_000],
  ] as const)('has errors that do not quote the secret of %s', async ([, length]) => {
    const event = { name: 'Ada', password: `open"sesame-${length}`, pin: 'x'.repeat(length) };
    await expectHidden((await site.post(`quoted-${mode}`, event)).body.runId, 'sesame');
  });

  test('hides the secret output of a step that took a stored value', async () => {
    const { runId } = (await site.post(`padded-${mode}`, { padding: 'x'.repeat(300_000) })).body;
    await expectHidden(runId, 'token-from-login');
  });

  test("hides the secret of a socket's message", async () => {
    const { socket, closed } = await dial(site.address(`talk-${mode}`));
    socket.send(JSON.stringify({ name: 'Ada', password: 'whispered' }));
    await expectHidden((await closed).reason, 'whispered');
  });
});

test("a run hides the secret of a form's answer", async () => {
  const fired = site.fire('asking', 't');
  const asked = await site.noted('ask', 'open');
  await fetch(asked.url, { method: 'POST', body: new URLSearchParams({ name: 'Ada', password: 'typed-in' }) });
  await fired;
  await expectHidden(runOf(asked), 'typed-in');
});

test("the log of an unrecorded run's failure is masked", async () => {
  const { runId } = (await site.post('quoted-unrecorded', { name: 'Ada', password: 'not-for-logs' })).body;
  const { msg } = await site.host.logged((entry) => entry.run === runId);
  expect(msg).toContain('cannot take ["Ada","***"]');
});

test("a hook's secrets show neither in its flow's run nor in the history of the workflow that called it", async () => {
  const call = { hook: 'Unlock', input: { door: 'cellar', code: 'knock-twice' } };
  expect((await site.host.run('AskFromWorkflow', call)).body).toEqual({ key: 'CELLAR-KEY' });
  const find = async (): Promise<Json> =>
    (await site.host.request(`/v1/runs?prefix=hook/${site.service}/Unlock/`)).body.runs[0];
  const { id, parent } = await vi.waitUntil(find, { timeout: 100_000, interval: 250 });
  const [flow, caller] = await Promise.all(
    [id, parent.id].map((run) => site.host.request(`/v1/runs/${encodeURIComponent(run)}`)),
  );
  const ofChild = caller.body.history.filter(({ type }: Json) => type.includes('Child'));
  expect([flow.body.result, flow.body.input.variables.req.value]).toEqual([
    { key: '***' },
    { door: 'cellar', code: '***' },
  ]);
  expect(ofChild).toHaveLength(3);
  expect(flow.text + JSON.stringify(ofChild)).not.toMatch(/knock-twice|CELLAR-KEY/);
});

test('the error of a bake is masked', async () => {
  const provisioning = { login: { activity: 'Login' }, bad: { ...quoting('login.token'), infra: true } };
  await site.edit({ provisioning: { triggers: { t: { route: { path: 'never' } } }, steps: provisioning } });
  expect((await site.command('bake', 'provisioning')).body.detail).toContain('cannot take "***"');
});

test.for(['/v1/routes/openapi.json', '/v1/flows/signup-recorded'])('%s masks the example of a secret', async (page) => {
  const shown = (await site.host.request(page)).body;
  expect(JSON.stringify(shown)).toContain('"examples":["***"]');
  expect(JSON.stringify(shown)).not.toContain('first-pin');
});

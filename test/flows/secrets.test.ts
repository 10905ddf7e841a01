import { afterAll, beforeAll, describe, test, vi } from 'vitest';
import { inBothModes, MODES, Site } from './support/site.ts';

const secret = { type: 'string', 'x-secret': true };
const body = { type: 'object', properties: { password: secret, pin: secret, name: { type: 'string' } } };
const steps = {
  login: { activity: 'Login', after: ['t'] },
  each: { forEach: '[1]', steps: { again: { activity: 'Login', after: ['login'] } } },
  copy: { activity: 'Echo', input: { header: "'Basic ' + t.body.password", token: 'login.token' }, after: ['each'] },
  bad: { activity: 'Fail', input: 'copy', retry: { attempts: 1 } },
};

let site: Site;

beforeAll(async () => {
  site = new Site(inBothModes({ signup: { route: { body }, steps } }));
  await site.start();
  await site.order('activate');
});
afterAll(() => site.close());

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
});

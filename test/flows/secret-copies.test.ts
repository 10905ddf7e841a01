// Secrets that reach a place whose own contract does not mark them.
import { describe, expect, test, vi } from 'vitest';
import { plugin } from '../support/project.ts';
import { activateForAll, inBothModes, MODES, Site } from './support/site.ts';

const secret = { type: 'string', 'x-secret': true };
const body = { type: 'object', properties: { password: secret, name: { type: 'string' }, pad: { type: 'string' } } };
const code = `
  export function Loud(input, ctx) {
    const basic = Buffer.from('ada:' + input.password).toString('base64');
    ctx.log.warn('got ' + JSON.stringify(input), { basic });
    throw new Error('cannot take ' + JSON.stringify(input) + ' or ' + basic);
  }
  export const Pay = () => ({});
  export const Issue = () => ({ token: 'issued-token' });`;
const files = {
  ...plugin('loud', code, {
    activities: {
      Loud: { retry: { attempts: 1 } },
      Pay: { input: { type: 'object', properties: { card: secret, cvc: secret, token: secret, note: {} } } },
    },
    workflows: { Inner: { expose: 'activity', retry: { attempts: 1 } } },
  }),
  'plugins/loud/workflows.ts': `export const Inner = async (input) => ({ said: 'it is ' + input.word });`,
};
const stop = { activity: 'Loud', input: { name: 't.body.name' } };
const flows = inBothModes({
  loud: {
    route: { body },
    steps: {
      loud: {
        activity: 'Loud',
        input: { name: 't.body.name', password: 't.body.password', part: 't.body.password.substring(3)' },
      },
    },
  },
  early: {
    steps: {
      issue: { activity: 'Issue', after: ['t'] },
      stop: { ...stop, after: ['issue'] },
      pay: {
        activity: 'Pay',
        input: { card: "'no. ' + t.body.card", cvc: 't.body.cvc', token: 'issue.token', note: 't.body.name' },
        after: ['stop'],
      },
    },
  },
  child: {
    route: { body },
    steps: { inner: { activity: 'Inner', input: { word: 't.body.password' } }, stop: { ...stop, after: ['inner'] } },
  },
});

async function shown(id: string, status = 'failed') {
  const read = async () => {
    const answer = await site.host.request(`/v1/runs/${encodeURIComponent(id)}`);
    return answer.body.status === status && answer.text;
  };
  return vi.waitUntil(read, { timeout: 100_000, interval: 250 });
}

const site = new Site(flows, files, '');
activateForAll(site);

describe.concurrent.for(MODES)('in a run that is $mode', ({ mode }) => {
  test("a handler's log and error lose what the flow knows to be secret, its base64 and what is made of it", async () => {
    const name = `Ada-${mode}`;
    const { runId } = (await site.post(`loud-${mode}`, { name, password: 'open-sesame' })).body;
    const line = await site.host.logged(new RegExp(`^got .*${name}`));
    for (const text of [JSON.stringify(line), await shown(runId)]) {
      expect(text).toContain(name);
      expect(text).not.toMatch(/sesame|c2VzYW1/);
      expect(text).not.toContain(btoa('ada:open-sesame').slice(6, -2));
    }
  });

  test('what only a later step marks is masked before that step is called', async () => {
    const { runId } = (await site.post(`early-${mode}`, { name: 'Ada', card: 'card-4242', cvc: 'q7z' })).body;
    const text = await shown(runId);
    expect(text).toContain('"name":"Ada"');
    expect(text).not.toMatch(/card-4242|q7z|issued-token/);
  });

  test("the run of a step that is a workflow is masked with the flow's secrets", async () => {
    const { runId } = (await site.post(`child-${mode}`, { name: 'Ada', password: 'handed-down' })).body;
    const find = async () => {
      const { runs } = (await site.host.request('/v1/runs')).body;
      return runs.find(({ id, workflow }) => workflow === 'Inner' && id.includes(runId));
    };
    const text = await shown((await vi.waitUntil(find, { timeout: 100_000, interval: 250 })).id, 'completed');
    expect(text).toContain('it is ***');
    expect(text).not.toContain('handed-down');
  });
});

test('a run whose secrets can no longer be read shows no values', async () => {
  const event = { name: 'copy-of-big-secret', password: 'big-secret', pad: 'x'.repeat(300_000) };
  const { runId } = (await site.post('loud-recorded', event)).body;
  expect(await shown(runId)).toContain('copy-of-***');
  site.project.remove('.riser/uploads');
  const text = await shown(runId);
  expect(text).toContain('has expired');
  expect(text).not.toContain('big-secret');
});

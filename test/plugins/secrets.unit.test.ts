import { loadPlugin } from 'riser-host/testing';
import { afterAll, expect, test, vi } from 'vitest';
import { plugin, Project } from '../support/project.ts';

const CODE = `
const LEAKS = {
  print: (input) => console.log(input),
  fields: (input, ctx) => ctx.log.info({ ...input, [input.token]: true }),
  later: (input) => void setTimeout(() => console.error(input)),
  removed(input) {
    const { token, pin } = input;
    delete input.token;
    throw new Error(token + ' ' + pin);
  },
  crash: (input) => new Promise(() => void Promise.reject(new Error(input.token))),
};
export const Leak = (input, ctx) => LEAKS[input.how](input, ctx);
`;
const secret = (type) => ({ type, 'x-secret': true });
const properties = { how: {}, token: secret('string'), pem: secret('string'), pin: secret('integer') };
const project = new Project(plugin('leaky', CODE, { activities: { Leak: { input: { properties } } } }));
const leaky = await loadPlugin(project.path('plugins/leaky'));
afterAll(async () => {
  await leaky.close();
  project.remove();
});

test.for(['print', 'fields', 'later', 'removed', 'crash'])("an input's secrets are masked: %s", async (how) => {
  const earlier = leaky.logs.length;
  const pem = `${'hidden'.repeat(10)}\n`.repeat(3);
  const failure = await leaky.call('Leak', { how, token: `hidden\\${how}`, pem, pin: 73914628 }).catch(String);
  const shown = () => JSON.stringify([failure, leaky.logs.slice(earlier)]);
  await vi.waitFor(() => expect(shown()).toContain('***'), { timeout: 20_000 });
  expect(shown()).not.toMatch(/hidden|73914628/);
});

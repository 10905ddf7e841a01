import { expect, test } from 'vitest';
import { FlowSecrets } from '../../src/operations/runs/flow-secrets.ts';

const ID = '1799546680343-01ece0b4-697e-4f62-8318-21352a74c4d3';

test('a run with secrets does not show the ids by which its stored values could be fetched', async () => {
  const event = { type: 'object', properties: { pin: { type: 'string', 'x-secret': true } } };
  const plan = { flow: 'pay', trigger: 'post', event, steps: [] };
  const argument = { service: 'shop', flow: 'pay', plan, variables: { post: { value: { pin: '12345' } } } };
  const secrets = new FlowSecrets({ open: async () => ({}), schemasOf: () => [] }, argument);
  await secrets.searchArgument();
  const others = [{ id: ID }, { stored: 'yes', pieces: [3] }];
  expect(secrets.hide([{ stored: ID, items: 2 }, { input: { pieces: [ID] } }, ...others])).toEqual([
    { stored: '***', items: 2 },
    { input: { pieces: '***' } },
    ...others,
  ]);
});

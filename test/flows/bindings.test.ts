import { expect, test } from 'vitest';
import { startForAll } from '../support/riser.ts';
import { Site } from './support/site.ts';

const PRICE = `
hook: shop.Price
steps:
  checked: { activity: Fail, when: "req.sku == 'broken'" }
  priced: { activity: Note, input: { tag: req.sku, cents: size(req.sku) * 100 } }
result: { cents: priced.cents }`;

const greet = {
  triggers: { asked: { hook: { name: 'Greet', recorded: false } } },
  steps: {
    slow: {
      activity: 'Deaf',
      when: 'has(asked.tag)',
      input: 'asked',
      undo: 'Note',
      undoInput: { tag: 'asked.tag', is: "'undone'" },
    },
  },
  result: { text: "'Hello, ' + asked.name" },
};

const fromHandler = (hook: string, input: object) => site.host.call('Ask', { hook, input });
const fromWorkflow = (hook: string, input: object) => site.host.run('AskFromWorkflow', { hook, input });

const site = new Site({ price: PRICE, greet });
startForAll(site);

test('a hook is unbound until its flow is active', async () => {
  expect((await fromHandler('Price', { sku: 'a' })).body.detail).toMatch(/bound|binding/);
  expect((await fromHandler('Greet', { name: 'Ada' })).body).toEqual({});
  await site.order('activate');
  expect((await site.flow('price')).triggers).toMatchObject([
    { name: 'req', kind: 'hook', state: 'listening', holds: 'the hook Price' },
  ]);
});

test.each([
  ['a handler', fromHandler, 'abc'],
  ['a workflow', fromWorkflow, 'xyz'],
])("the call of %s reaches the flow, and the flow's result answers it", async (_caller, ask, sku) => {
  expect((await ask('Price', { sku })).body).toEqual({ cents: 300 });
  expect(site.notes(sku)).toMatchObject([{ binding: 'price', step: 'priced' }]);
  expect((await ask('Greet', { name: 'Ada' })).body).toEqual({ text: 'Hello, Ada' });
});

test('a failed flow fails the call', async () => {
  expect((await fromHandler('Price', { sku: 'broken' })).body.detail).toContain('step checked');
  expect((await fromHandler('Greet', {})).body.detail).toContain('No such key: name');
});

test('a call ends at its time limit, and the run in memory is undone afterwards', async () => {
  const input = { name: 'Ada', tag: 'slow' };
  const { body } = await site.host.call('Ask', { hook: 'Greet', input, options: { timeoutMs: 200 } });
  expect(body.detail).toContain('did not answer in time');
  site.open('slow');
  await site.noted('slow', 'undone');
  expect(site.notes('slow').map(({ is }) => is)).toEqual(['waiting', 'took effect', 'undone']);
});

test("a binding is fired with the hook's input", async () => {
  expect((await site.fire('price', 'req', { sku: 'ab' })).body).toMatchObject({
    status: 'completed',
    result: { cents: 200 },
  });
  expect((await site.fire('price', 'req', { sku: 'ab', n: 1 })).status).toBe(400);
});

import assert from 'node:assert/strict';
import { cpSync, symlinkSync } from 'node:fs';
import { ApplicationFailure } from '@temporalio/common';
import { nonRetryable, retryAfter, type Upload } from 'riser-host/plugin';
import { type FlowTestOptions, loadFlow, loadPlugin } from 'riser-host/testing';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { plugin, Project, project } from '../support/project.ts';

const object = (properties: object, required = Object.keys(properties)) => ({ type: 'object', required, properties });
const TEXT = { type: 'string' };
const CENTS = object({ cents: { type: 'integer', minimum: 1 } });
const RECEIPT = object({ receipt: TEXT });
const charge = { activity: 'Charge', input: { cents: 5 }, undo: 'Refund', after: ['t'] };
const called = (steps: object, more = {}) => ({ triggers: { t: { call: {} } }, steps, ...more });
const routed = (route: object, steps: object) => ({ triggers: { t: { route } }, steps });

const FLOWS = {
  order: {
    triggers: {
      t: { webhook: { path: 'order', provider: 'github', secret: '${env:UNSET}', body: object({ cents: {} }) } },
    },
    steps: {
      charge: { ...charge, input: { cents: 't.body.cents' } },
      echo: { activity: 'Echo', input: { body: 't.body', receipt: 'charge.receipt' } },
    },
    onFailure: { alert: { activity: 'Echo', input: { step: 'failure.step' } } },
  },
  caught: called({ charge: { ...charge, onError: 'continue' } }, { result: 'steps.charge.error' }),
  ask: called({
    ask: {
      after: ['t'],
      form: {
        title: "'Pay?'",
        schema: object({ ok: { type: 'boolean' }, days: { type: 'integer', maximum: 9 } }, ['days']),
        timeout: '72h',
      },
    },
    charge: { ...charge, when: 'ask.values.ok' },
  }),
  slow: routed(
    { path: 'slow' },
    { charge, nap: { sleep: '1m', after: ['charge'] }, done: { reply: {}, after: ['nap'] } },
  ),
  quick: routed({ path: 'quick', recorded: false }, { charge, nap: { sleep: '1s', after: ['charge'] } }),
  upload: routed(
    { path: 'upload', body: object({ file: { type: 'string', format: 'binary' } }) },
    { read: { activity: 'Read', input: 't.body.file' }, done: { reply: { status: 201, body: 'read' } } },
  ),
  baked: called(
    {
      setUp: { activity: 'Charge', input: { cents: 1 }, infra: true },
      inner: { flow: 'inner', input: { cents: 't.cents' } },
    },
    { result: ['setUp.receipt', 'inner'] },
  ),
  inner: {
    triggers: { t: { call: { input: CENTS } } },
    steps: { each: { forEach: '[1, 2]', activity: 'Echo', input: { n: 'item * t.cents' } } },
    result: 'each[1].n',
  },
  foreign: called({ hold: { activity: 'hold', queue: 'stock', input: ['t.sku', 2] } }),
  nightly: {
    triggers: { t: { schedule: '@daily' } },
    steps: { echo: { activity: 'Echo', input: { at: 't.scheduledAt' } } },
  },
  binding: { triggers: { t: { hook: 'Price' } }, result: { cents: 't.cents' } },
  alerts: {
    triggers: { t: { failure: { flows: 'order' } } },
    steps: { echo: { activity: 'Echo', input: 't' } },
  },
  chat: {
    triggers: { t: { socket: { path: 'chat', message: { type: 'integer' }, onError: 'continue' } } },
    steps: { each: { forEach: 't.messages', steps: { said: { reply: { body: '6 / item' } } } } },
  },
  waits: called(
    {
      charge,
      paid: { wait: { event: 'paid', key: 't.id', schema: CENTS, timeout: '48h' }, after: ['charge'] },
    },
    { result: 'paid' },
  ),
  sends: called(
    { tell: { send: { event: 'paid', key: 't.id', body: 't.body' }, onError: 'continue' } },
    { result: 'steps.tell.error.type' },
  ),
  broken: called({ a: { activity: 'Chrage' } }),
};

const files = new Project({
  ...plugin('bank', `export const Charge = (_, ctx) => ({ receipt: ctx.config.key }); export function Refund() {}`, {
    config: { key: '${env:BANK_KEY}' },
    activities: { Charge: { input: CENTS, output: RECEIPT }, Refund: { input: RECEIPT } },
  }),
  ...plugin(
    'desk',
    `import { openUpload, readUpload, saveUpload } from 'riser-host/plugin';
     export const Copy = ({ files: [file] }) => saveUpload(openUpload(file, { start: 1 }), file);
     export const Echo = (input) => input;
     export const Read = async (file) => ({ name: file.name, text: String(await readUpload(file)) });`,
    { hooks: { Price: { output: CENTS } } },
  ),
  ...Object.fromEntries(Object.entries(FLOWS).map(([name, flow]) => [`flows/${name}.yaml`, flow])),
});
afterAll(() => files.remove());

const STUBS = { Charge: () => ({ receipt: 'r-1' }), Refund() {}, Echo: (input) => input };
const throwing = (error: unknown) => () => Promise.reject(error);

async function load(name: string, { stubs, ...options }: FlowTestOptions = {}) {
  const flow = await loadFlow(files.path(`flows/${name}.yaml`), { stubs: { ...STUBS, ...stubs }, ...options });
  onTestFinished(() => flow.close());
  return flow;
}

test('stubs and real activities mix, and the event is decoded as a host decodes it', async () => {
  const flow = await load('order', { stubs: { Echo: undefined } });
  const run = await flow.fire('t', { body: { cents: 5, extra: 1 } });
  const echoed = { body: { cents: 5 }, receipt: 'r-1' };
  expect([run.status, run.steps.echo]).toEqual([
    'completed',
    { status: 'done', input: echoed, output: echoed, attempts: 1 },
  ]);
  await expect(flow.fire('t', { body: { cents: 1 }, header: {} })).rejects.toThrow('Did you mean headers?');
  await expect(flow.fire('t')).rejects.toMatchObject({ code: 'bad-input' });
  await expect(flow.fire('u')).rejects.toThrow('has no trigger named u');
  expect(flow.runs).toEqual([run]);
});

test('a plugin needs its secrets only once a real activity is called', async () => {
  const bare = await load('caught', { stubs: { Charge: undefined } });
  await expect(bare.fire('t')).rejects.toThrow(/calls Charge, which has no stub[^]*plugin.yaml:\d+[^]*BANK_KEY/);
  const flow = await load('order', { stubs: { Charge: undefined }, config: { bank: { key: 'k' } } });
  expect((await flow.fire('t', { body: { cents: 1 } })).steps.charge.output).toEqual({ receipt: 'k' });
});

test('what a host would refuse, or a test cannot mean, is refused at the load', async () => {
  await expect(load('order', { stubs: { Chrage() {} } })).rejects.toThrow('Did you mean Charge?');
  await expect(load('order', { stubs: { Charge: {} as never } })).rejects.toThrow('must be a function');
  await expect(load('order', { config: { bnak: {} } })).rejects.toThrow('Did you mean bank?');
  await expect(load('broken')).rejects.toThrow(/broken.yaml:\d+:\d+: unknown-activity/);
  await expect(load('ordre')).rejects.toThrow('Did you mean order?');
});

test("a stub's input and output go through the contracts, and its failed assertion fails the test", async () => {
  const flow = await load('order', { stubs: { Charge: () => ({ receipt: 7 }) } });
  expect((await flow.fire('t', { body: { cents: 0 } })).failure?.message).toMatch(/decode: \/cents must be at least 1/);
  expect((await flow.fire('t', { body: { cents: 1 } })).failure?.message).toMatch(/breaks its contract: \/receipt/);
  flow.stub({ Charge: ({ cents }) => assert.equal(cents, 2) });
  await expect(flow.fire('t', { body: { cents: 1 } })).rejects.toThrow('1 !== 2');
});

test('retries wait on the virtual clock, and then come the undo and onFailure', async () => {
  const keys = new Set();
  const Echo = (input, { info }) => {
    if (info.step !== 'echo') return input;
    keys.add(info.key);
    throw info.attempt === 2 ? retryAfter(new Error('busy'), 600_000) : new Error('down');
  };
  const flow = await load('order', { stubs: { Echo }, now: new Date(0) });
  const run = await flow.fire('t', { body: { cents: 5 } });
  await flow.advance(999);
  expect([run.status, run.steps.echo.attempts]).toEqual(['running', 1]);
  await run.finish();
  expect(run.attempts.map(({ activity, at, error }) => [activity, at.getTime(), error])).toEqual([
    ['Charge', 0, undefined],
    ['Echo', 0, 'down'],
    ['Echo', 1000, 'busy'],
    ['Echo', 601_000, 'down'],
    ['Refund', 601_000, undefined],
    ['Echo', 601_000, undefined],
  ]);
  expect([keys.size, run.failure]).toEqual([1, { step: 'echo', message: 'step echo: riser.Echo: down' }]);
  expect(run.steps).toMatchObject({
    charge: { status: 'undone', undo: { activity: 'Refund', input: { receipt: 'r-1' } } },
    'onFailure.alert': { input: { step: 'echo' } },
  });
});

test('a flow alongside hears of the failures that its trigger watches', async () => {
  const flow = await load('order');
  const alerts = await flow.alongside('alerts');
  const run = await flow.fire('t', { body: { cents: 0 } });
  await flow.fire('t', { body: { cents: 1 } });
  await (await flow.alongside('quick')).fire('t');
  expect(alerts.runs.map(({ steps }) => steps.echo.input)).toMatchObject([{ runId: run.id, ...run.failure }]);
});

test("a stub's error is the step's", async () => {
  class Declined extends Error {}
  const flow = await load('caught');
  for (const [thrown, error] of [
    [nonRetryable(new Declined('no funds')), { message: 'no funds', type: 'Declined', details: [] }],
    [ApplicationFailure.nonRetryable('no', 'Stolen', { n: 1 }), { message: 'no', type: 'Stolen', details: [{ n: 1 }] }],
  ]) {
    flow.stub({ Charge: throwing(thrown) });
    expect((await flow.fire('t')).result).toEqual(error);
  }
});

test('a stub that sleeps runs out of time, and one that ends late is undone', async () => {
  const flow = await load('caught', { stubs: { Charge: (_, ctx) => ctx.sleep('1h') }, now: new Date(0) });
  const run = await (await flow.fire('t')).finish();
  expect([run.result.type, run.steps.charge.status, flow.now.getTime()]).toEqual(['deadline', 'unknown', 93_000]);
  flow.stub({ Charge: (_, ctx) => ctx.sleep('1h').catch(STUBS.Charge) });
  expect((await (await flow.fire('t')).finish()).steps.charge).toMatchObject({ status: 'undone', attempts: 3 });
});

test('a form takes one answer that its page would take, or times out', async () => {
  const flow = await load('ask');
  const [answered, ignored, cancelled] = [await flow.fire('t'), await flow.fire('t'), await flow.fire('t')];
  expect(answered.forms).toMatchObject({ ask: { title: 'Pay?' } });
  await expect(answered.answer('ask', { days: 10 })).rejects.toMatchObject({ violations: [{ path: '/days' }] });
  await expect(answered.answer('ask', { days: 1, okay: true })).rejects.toThrow('okay');
  await answered.answer('ask', { days: 1, ok: true });
  expect(answered.steps.ask.output).toEqual({ answered: true, values: { days: 1, ok: true } });
  await expect(answered.answer('ask', { days: 1 })).rejects.toThrow('The run has completed');
  await cancelled.cancel();
  await flow.advance('71h59m');
  expect(flow.runs.map(({ status }) => status)).toEqual(['completed', 'running', 'cancelled']);
  await flow.advance('1m');
  expect([ignored.status, ignored.steps.charge.status, ignored.forms]).toEqual(['completed', 'skipped', {}]);
  await expect(flow.advance('soon')).rejects.toThrow('not a duration');
});

test("a route's caller gives up, an unrecorded run cannot wait, and a hook's result is checked", async () => {
  const flow = await load('slow');
  const run = await (await flow.fire('t')).finish();
  expect([run.status, run.replies, run.steps.charge.status]).toEqual(['cancelled', [], 'undone']);
  expect(run.failure?.message).toContain('no reply within 30s');
  expect((await (await flow.alongside('quick')).fire('t')).failure?.message).toContain('only a recorded run');
  const binding = await flow.alongside('binding');
  expect((await binding.fire('t', { cents: 1 })).result).toEqual({ cents: 1 });
  expect((await binding.fire('t', { cents: 0 })).failure?.message).toContain('/cents must be at least 1');
});

test('a File is an upload, and a schedule fires at the virtual time', async () => {
  const flow = await load('upload', { now: '2030-01-31T09:30:00Z' });
  const run = await flow.fire('t', { body: { file: new File(['hello'], 'a.txt') } });
  expect(run.replies).toEqual([{ status: 201, body: { name: 'a.txt', text: 'hello' } }]);
  expect((await (await flow.alongside('nightly')).fire('t')).steps.echo.input).toEqual({ at: '2030-01-31T09:30:00Z' });
});

test("a stub's File is an upload too, which the test can read", async () => {
  const flow = await load('upload', { stubs: { Read: () => ({ copy: new Blob(['made']) }) } });
  const { replies } = await flow.fire('t', { body: { file: new File(['hello'], 'a.txt') } });
  expect(String(await flow.readUpload((replies[0].body as { copy: Upload }).copy))).toBe('made');
});

test("a plugin's call takes a File, and the file that it gives can be read", async () => {
  const desk = await loadPlugin(files.path('plugins/desk'));
  onTestFinished(() => desk.close());
  const copy = await desk.call<Upload>('Copy', { files: [new File(['hello'], 'a.txt', { type: 'text/plain' })] });
  expect(copy).toEqual({ id: expect.any(String), name: 'a.txt', type: 'text/plain', size: 4 });
  expect(String(await desk.readUpload(copy))).toBe('ello');
  await expect(desk.readUpload({ id: 'a.txt' })).rejects.toThrow('no file of this test');
});

test("a socket's messages are a conversation, which goes on after one that fails", async () => {
  const { replies } = await (await load('chat')).fire('t', { messages: [2, 0, 'x', 3] });
  expect(replies.map(({ body }) => body.error?.code ?? body)).toEqual([3, 'step-failed', 'bad-input', 2]);
});

test('a misspelt option is refused', async () => {
  await expect(loadFlow('flows/any.yaml', { stub: {} })).rejects.toThrow('Did you mean');
});

test('an event wakes one wait, is kept for a day, and is refused as on a host', async () => {
  const flow = await load('waits');
  const sender = await flow.alongside('sends');
  const [first, second] = [await flow.fire('t', { id: 1 }), await flow.fire('t', { id: 1 })];
  await expect(flow.send('paid', 1, { cents: 0 })).rejects.toMatchObject({ code: 'bad-input' });
  await expect(flow.send('payd', 1)).rejects.toMatchObject({ code: 'unknown-event' });
  expect((await sender.fire('t', { id: 1, body: { cents: 0 } })).result).toBe('bad-input');
  await sender.fire('t', { id: '1', body: { cents: 5, extra: 1 } });
  expect([first.result, second.status]).toEqual([{ arrived: true, body: { cents: 5 } }, 'running']);

  await flow.send('paid', 2, { cents: 1 });
  await flow.advance('48h');
  expect([second.result.arrived, (await flow.fire('t', { id: 2 })).status]).toEqual([false, 'running']);
  flow.stub({ Charge: () => flow.send('paid', 3, { cents: 3 }).then(STUBS.Charge) });
  expect((await flow.fire('t', { id: 3 })).result.body).toEqual({ cents: 3 });
});

test('infra steps run once, at the load, and a sub-flow checks its input', async () => {
  let bakes = 0;
  const flow = await load('baked', { stubs: { Charge: () => ({ receipt: `bake-${++bakes}` }) } });
  const run = await flow.fire('t', { cents: 4 });
  expect([run.result, run.steps['inner.each[0]'].input]).toEqual([['bake-1', 8], { n: 4 }]);
  expect([(await flow.fire('t', { cents: 0 })).failure?.step, bakes]).toEqual(['inner', 1]);
  await expect(load('baked', { stubs: { Charge: throwing(new Error('down')) } })).rejects.toThrow(/bake.*down/);
});

test("another worker's activity needs a stub, which gets its arguments", async () => {
  const flow = await load('foreign');
  await expect(flow.fire('t', { sku: 'a' })).rejects.toThrow("stock.hold, which is another worker's");
  flow.stub({ 'stock.hold': (sku, count) => [sku, count] });
  expect((await flow.fire('t', { sku: 'a' })).steps.hold.output).toEqual(['a', 2]);
  flow.stub({ 'stock.hold': throwing(ApplicationFailure.nonRetryable('none left', 'OutOfStock')) });
  expect((await flow.fire('t', { sku: 'a' })).failure?.message).toBe('step hold: stock.hold: OutOfStock: none left');
});

test("a schema library's refinements refuse a stub's input too, and neither setup nor the handler runs", async () => {
  const code = `import { defineActivity } from 'riser-host/plugin';
    import * as z from 'zod';
    export function setup() { throw new Error('no database'); }
    const input = z.object({ n: z.number().refine((n) => n % 2 === 0, 'must be even') });
    export const Even = defineActivity({ input }, () => process.exit(1));
    export const Plain = () => process.exit(1);`;
  const made = project({
    ...plugin('even', code),
    'flows/even.yaml': called({
      even: { activity: 'Even', input: { n: 't.n' } },
      plain: { activity: 'Plain', after: ['even'] },
    }),
  });
  symlinkSync(new URL('../../node_modules', import.meta.url), made.path('node_modules'));
  const flow = await loadFlow(made.path('flows/even.yaml'), { stubs: { Even() {}, Plain() {} } });
  onTestFinished(() => flow.close());
  expect((await flow.fire('t', { n: 2 })).status).toBe('completed');
  expect((await flow.fire('t', { n: 3 })).failure?.message).toContain('/n must be even');
});

test('a gateway without its secrets is stubbed by its recorded contracts', async () => {
  const shop = project({ 'flows/list.yaml': called({ items: { activity: 'ShopListItems', after: ['t'] } }) });
  cpSync(new URL('../../examples/openapi', import.meta.url), shop.dir, { recursive: true });
  const flow = await loadFlow(shop.path('flows/list.yaml'), { stubs: { ShopListItems: () => ({}) } });
  onTestFinished(() => flow.close());
  expect((await flow.fire('t')).failure?.message).toContain('breaks its contract');
  flow.stub({ ShopListItems: () => ({ status: 200, headers: {}, body: [] }) });
  expect((await flow.fire('t')).status).toBe('completed');
  flow.stub({ ShopListItems: undefined });
  await expect(flow.fire('t')).rejects.toThrow('SHOP_URL');
});

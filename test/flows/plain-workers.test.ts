// A host whose queue and activities have any names, and whose flows and workflows call a stock worker of the SDK.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { Context } from '@temporalio/activity';
import { ApplicationFailure, RawValue } from '@temporalio/common';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { loadPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { createClient } from '../../src/client/index.ts';
import { flowQueueOf } from '../../src/temporal/names.ts';
import { card, field, inspect, press, shows, useBrowser } from '../console/support/browser.ts';
import { compilerErrors } from '../schema/compiler.ts';
import { plugin, project } from '../support/project.ts';
import { type Json, riser, serve } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';
import { activateForAll, inBothModes, MODES, Site } from './support/site.ts';

Runtime.install({ logger: new DefaultLogger('ERROR') });

const NAMES = [
  'chargeCard',
  'ChargeCard',
  'greet_es',
  'orders.charge',
  'send-mail',
  'v1/charge',
  'a b?#%2F~',
  'счёт',
  'say "hi"',
  'constructor',
  '__proto__',
  'x'.repeat(900),
];
const queue = uniqueQueue('Py.workers/a b');
const text = { type: 'string' };
const quickly = { attempts: 2, initialInterval: '1ms' };
const undone: unknown[][] = [];

const stock = {
  echo: async (...args: unknown[]) => args,
  nothing: async () => {},
  bytes: async () => Uint8Array.of(0, 255),
  raw: async (encoding: string, data: string) =>
    RawValue.fromPayload({ metadata: { encoding: Buffer.from(encoding) }, data: Buffer.from(data) }),
  async flaky() {
    if (Context.current().info.attempt < 2) throw new Error('not yet');
    return Context.current().info.attempt;
  },
  async decline() {
    throw ApplicationFailure.create({
      type: 'Declined',
      message: 'no funds',
      nonRetryable: true,
      cause: new Error('402'),
    });
  },
  refund: async (...args: unknown[]) => void undone.push(args),
};

const step = (activity: string, input?: unknown, more = {}) => ({ activity, queue, input, after: ['t'], ...more });
const replying = (steps: object) => ({ steps: { ...steps, out: { reply: { body: Object.keys(steps) } } } });

const site = new Site(
  {
    ...inBothModes({
      names: replying(
        Object.fromEntries(NAMES.map((activity, at) => [`s${at}`, { activity, input: { id: 't.body.id' } }])),
      ),
      values: replying({
        several: step('echo', ['t.body.id', 2, null]),
        one: step('echo', 't.body.list'),
        none: step('echo'),
        dotted: { activity: `${queue}.echo`, calling: 'temporal', input: { id: 't.body.id' } },
        nothing: step('nothing'),
        binary: step('bytes'),
        large: step('raw', ["'json/plain'", "'9007199254740993'"]),
        next: { firstOf: ['large + 2'] },
        retried: step('flaky', undefined, { retry: quickly }),
        child: step('joinWords', ['t.body.id', "'b'"], { kind: 'workflow' }),
      }),
      undo: replying({
        paid: step('echo', 't.body.id', { undo: 'refund' }),
        failed: step('decline', undefined, { after: ['paid'] }),
      }),
      unreadable: replying({ got: step('raw', ['t.body.encoding', "'NaN'"], { undo: 'refund' }) }),
      adopted: replying({
        sum: { activity: 'add', input: ['t.body.n', 2] },
        said: { activity: 'greet', input: 'string(sum)' },
      }),
    }),
    secret: {
      triggers: { t: { route: { path: 'secret' } } },
      steps: {
        made: step('raw', ["'json/plain'", `'"hun' + 'ter3"'`]),
        used: { activity: 'login', input: { user: "'ada'", password: 'made' } },
        passed: step('echo', ['made', 1]),
      },
    },
    listed: {
      triggers: { item: { poll: { activity: 'orders.list', every: '1h' } }, asked: { hook: 'order.paid' } },
      result: { by: "'flow'" },
    },
  },
  {
    'plugins/named/plugin.yaml': {
      activities: Object.fromEntries([
        ...NAMES.map((name) => [
          name,
          { input: { type: 'object', properties: { id: text, next: { type: 'array', items: text } } } },
        ]),
        ['orders.list', {}],
        ['shout', { input: text, output: text }],
      ]),
      workflows: { 'v1/relay': {} },
      hooks: { 'order.paid': {} },
    },
    'plugins/named/index.ts': `export const shout = (words) => words.toUpperCase();
      export const handle = (name, input) => (name === 'orders.list' ? { items: [] } : name + input.id);`,
    'plugins/named/workflows.ts': `import { proxyActivities } from '@temporalio/workflow';
      import { activity, callHook } from 'riser-host/workflow';
      const options = { taskQueue: ${JSON.stringify(queue)}, startToCloseTimeout: '1m' };
      const relay = async () => [
        await activity('echo', options)(1, 'b'),
        await activity('echo', options)(),
        await proxyActivities(options).echo([1], null),
        typeof (await activity('nothing', options)()),
        await activity('__proto__')({ id: '!' }),
        await activity('add')(1, 2),
        await callHook('order.paid'),
      ];
      export { relay as 'v1/relay' };`,
    'plugins/old/plugin.yaml': { calling: 'temporal' },
    'plugins/old/index.ts': `interface Login {
        user: string;
        /** @secret */
        password: string;
      }
      export const add = async (a: number, b: number): Promise<number> => a + b;
      export const greet = async (name: string = 'you'): Promise<string> => 'hello ' + name;
      export const login = async (login: Login): Promise<void> => {};
      export const total = async (all: number[]): Promise<number> => all.length;`,
    'plugins/old/workflows.ts': 'export const repeat = async (word: string, times: number) => word.repeat(times);',
  },
  '',
  uniqueQueue(`Team/é b.v2${'-long'.repeat(190)}`),
);
activateForAll(site);

let stopWorker: () => Promise<void>;
beforeAll(async () => {
  const connection = await NativeConnection.connect({ address: temporalAddress() });
  const workflowsPath = fileURLToPath(new URL('fixtures/stock-workflows.js', import.meta.url));
  const worker = await Worker.create({ connection, taskQueue: queue, activities: stock, workflowsPath });
  const running = worker.run();
  stopWorker = () => (worker.shutdown(), running.then(() => connection.close()));
});
afterAll(() => stopWorker());

const open = useBrowser(() => site.host.url);
const client = () => createClient({ url: site.host.url });

async function mcp() {
  const connected = new Client({ name: 'test', version: '1' });
  await connected.connect(new StreamableHTTPClientTransport(new URL(`${site.host.url}/mcp`)));
  onTestFinished(() => connected.close());
  return connected;
}

describe.each(MODES)('a flow that is $mode', ({ mode }) => {
  const fire = async (flow: string, body: object) => (await site.fire(`${flow}-${mode}`, 't', { body })).body;

  test('calls activities of any name', async () => {
    expect((await site.post(`names-${mode}`, { id: '!' })).body).toEqual(NAMES.map((name) => `${name}!`));
  });

  test('gives a stock worker any arguments, and reads any result', async () => {
    expect((await site.post(`values-${mode}`, { id: 'a', list: [1, 2] })).text).toBe(
      '[["a",2,null],[[1,2]],[],[{"id":"a"}],null,"AP8=",9007199254740993,9007199254740995,2,"a b"]',
    );
  });

  test('says what a stock worker threw, and undoes its work', async () => {
    const { failure } = await fire('undo', { id: mode });
    expect(failure.message).toBe(`step failed: ${queue}.decline: Declined: no funds; caused by 402`);
    expect(undone).toContainEqual([[mode]]);
  });

  test.for([
    ['json/plain', 'is not valid JSON'],
    ['binary/pickle', 'is encoded as "binary/pickle"'],
  ])('says that a call whose result is bad %s has taken effect', async ([encoding, reason]) => {
    const { failure } = await fire('unreadable', { encoding });
    expect(failure.message).toContain(reason);
    expect(failure.message).toContain('its handler returned');
  });

  test("calls an adopted worker's functions", async () => {
    expect((await site.post(`adopted-${mode}`, { n: 1 })).body).toEqual([3, 'hello 3']);
  });
});

test('a workflow calls a stock worker, an adopted one and a hook, and its runs are listed', async () => {
  const { id } = await client().workflows.start('v1/relay');
  expect(await client().runs.result(id)).toEqual([
    [1, 'b'],
    [],
    [[1], null],
    'undefined',
    '__proto__!',
    3,
    { by: 'flow' },
  ]);
  expect((await client().runs.get(id)).history.map(({ payload }) => payload)).toContainEqual([[1], null]);
  await vi.waitUntil(async () => (await client().runs.list({ workflow: 'v1/relay' })).runs.length > 0, 30_000);
});

test('any name is called, shown and documented', async () => {
  const [{ tools }, { body: document }] = [
    await (await mcp()).listTools(),
    await site.host.request('/v1/openapi.json'),
  ];
  for (const name of NAMES) {
    expect(await client().call(name, { id: '1' })).toBe(`${name}1`);
    expect(await client().run(name, { id: '2' })).toBe(`${name}2`);
    expect(await client().activity(name)).toMatchObject({ name, revision: 1 });
    const { post } = document.paths[`/v1/activities/${encodeURIComponent(name)}/call`];
    const [, component] = /^#\/components\/schemas\/(\w+)$/.exec(
      post.requestBody.content['application/json'].schema.$ref,
    )!;
    expect(document.components.schemas[component!].properties.id).toEqual(text);
  }
  expect(new Set(tools.map(({ name }) => /^[\w-]{1,64}$/.exec(name)![0])).size).toBe(tools.length);
  const { name } = tools.find(({ title }) => title === 'v1/charge')!;
  expect((await (await mcp()).callTool({ name, arguments: { id: '3' } })).content).toMatchObject([
    { text: '"v1/charge3"' },
  ]);
  expect((await site.host.request('/metrics')).text).toContain('.say \\"hi\\""');
  expect((await site.host.request('/v1/activities/%E0/call', { method: 'POST' })).status).toBe(400);
  await expect.poll(async () => (await site.flow('listed')).triggers.some(({ next }: Json) => next)).toBe(true);
  expect((await site.flow('listed')).triggers.map(({ error }: Json) => error)).toEqual([undefined, undefined]);
});

test('a JSON caller sees a function of one parameter as that parameter, and any other as a list', async () => {
  const inputs = Object.fromEntries((await client().activities()).map(({ name, input }) => [name, input]));
  expect(inputs).toMatchObject({
    greet: text,
    login: { type: 'object', properties: { user: text } },
    add: { prefixItems: [{ type: 'number' }, { type: 'number' }] },
    total: { prefixItems: [{ type: 'array' }] },
  });
  expect([await client().call('greet'), await client().run('greet', 'Ada')]).toEqual(['hello you', 'hello Ada']);
  expect(await client().run('total', [[1, 1]])).toBe(2);
  expect((await site.riser('call', 'greet')).stdout).toBe('"hello you"\n');
  expect((await site.riser('call', 'shout', '"hey"')).stdout).toBe('"HEY"\n');

  const tools = await mcp();
  const said = async (name: string, given: Json) =>
    ((await tools.callTool({ name, arguments: given })) as Json).content[0].text;
  expect(await said('add', { input: [1, 2] })).toBe('3');
  expect(await said('greet', {})).toBe('"hello you"');
  expect(await said('login', { user: 'a', password: 'b' })).toBe('null');
  expect(await said('shout', { input: 'hey' })).toBe('"HEY"');
});

test("an operator starts and schedules an adopted worker's code with its arguments", async () => {
  const { schedules, runs, workflows } = client();
  const { id } = await workflows.start('repeat', ['ab', 2], { id: uniqueQueue() });
  expect(await runs.result(id)).toBe('abab');
  expect(await workflows.start('repeat', ['ab', 2], { id })).toMatchObject({ started: false });

  const login = await schedules.create('login', {
    activity: 'login',
    every: '1h',
    input: { user: 'a', password: 'hunter2' },
  });
  expect(login.input).toEqual({ user: 'a', password: '***' });
  expect((await schedules.create('add', { activity: 'add', every: '1h', input: [1, 2] })).input).toEqual([1, 2]);
  await schedules.trigger('add');
  const run = await vi.waitUntil(async () => (await runs.list({ workflow: 'RiserCall' })).runs[0], 30_000);
  expect(await runs.result(run.id)).toBe(3);
});

test("a stock worker's result is masked once a step takes it as a secret", async () => {
  const { id } = (await site.fire('secret', 't')).body;
  const { history } = await client().runs.get(id);
  const results = history.filter(({ type }) => type === 'ActivityTaskCompleted').map(({ payload }) => payload);
  expect(results).toEqual(expect.arrayContaining(['***', ['***', 1]]));
  expect(history.map(({ payload }) => payload)).toContainEqual([{ user: 'ada', password: '***' }]);
});

test("the test kit and the generated types take an adopted worker's arguments", async () => {
  const old = await loadPlugin(site.project.path('plugins/old'));
  onTestFinished(() => old.close());
  expect([await old.call('add', [1, 2]), await old.call('greet'), await old.call('greet', 'Ada')]).toEqual([
    3,
    'hello you',
    'hello Ada',
  ]);

  expect((await riser(['types', '--dir', site.project.dir])).status).toBe(0);
  const generated = ['client.gen.ts', 'workflows.gen.ts'].map((file) => [file, readFileSync(site.project.path(file))]);
  const uses = `import { activity } from 'riser-host/workflow';
    import { createClient } from './client.gen.ts';
    export const sums: number[] = [await createClient().call('add', [1, 2]), await activity('add')(1, 2)];
    export const words: string[] = [await createClient().run('greet', 'Ada'), await activity('greet')()];
    await activity('elsewhere', { taskQueue: 'other' })(1, 'b');
    // @ts-expect-error
    await activity('add')(1);
    // @ts-expect-error
    await createClient().call('greet', 1);`;
  expect(compilerErrors(project({ ...Object.fromEntries(generated), 'uses.ts': uses }))).toBe('');
});

test('the console calls a function of two arguments, and an activity with an odd name', async () => {
  const page = await open('/activities/add?tab=try-it');
  await field(page, 'item 1').fill('1');
  await field(page, 'item 2').fill('41');
  await press(page, 'Call');
  await shows(card(page, 'Output'), '42');
  await inspect(page, 'arguments');

  await page.goto(`${site.host.url}/activities/${encodeURIComponent('a b?#%2F~')}?tab=try-it`);
  await field(page, 'id').fill('!');
  await press(page, 'Call');
  await shows(card(page, 'Output'), 'a b?#%2F~!');
});

test("a host does not take the queue that another service's flows run on", async () => {
  const { dir } = project(plugin('other', 'export const Hello = () => ({});'));
  const service = uniqueQueue('a/b');
  await serve(dir, { temporal: temporalAddress(), service });
  const request = { namespace: 'default', taskQueue: { name: service }, taskQueueType: 2 };
  await vi.waitUntil(
    async () => (await site.temporal.workflowService.describeTaskQueue(request)).pollers.length,
    30_000,
  );
  await serve(dir, { temporal: temporalAddress(), service: flowQueueOf(service), until: 'listening' }).then((host) =>
    host.logged(/give one of the two another --service/),
  );
});

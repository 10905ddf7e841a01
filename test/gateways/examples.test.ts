import { afterAll, beforeAll, expect, test } from 'vitest';
import { sharedHistory } from '../host/loading/support.ts';
import { Project } from '../support/project.ts';
import { HostProcess, riser } from '../support/riser.ts';
import { inRepository, startProgram } from './support.ts';

const state = new Project();
const cleanups: (() => unknown)[] = [];
const env: Record<string, string> = { SHOP_TOKEN: 'sesame', PORT: '0' };

beforeAll(async () => {
  const [shop, bank] = await Promise.all(
    ['openapi', 'grpc'].map((name) => startProgram([inRepository(`examples/${name}/server.js`)], env)),
  );
  Object.assign(env, { SHOP_URL: shop.line, BANK_ADDRESS: bank.line });
  cleanups.push(shop.stop, bank.stop, () => state.remove());
});

afterAll(async () => {
  for (const cleanup of cleanups.reverse()) await cleanup();
});

/** Serves an example on the suite's Temporal, once its recorded contracts are known to be current. */
async function served(name: string, plugin: string) {
  const dir = inRepository(`examples/${name}`);
  const args = ['--state-dir', state.path(name)];
  expect(await riser(['check', '--dir', dir, ...args], { env })).toMatchObject({ status: 0 });
  const history = sharedHistory(plugin);
  const host = await HostProcess.start(dir, { ...history.options, args: [...args, '--strict'], env });
  cleanups.push(history.clear, () => host.stop());
  return host;
}

test.concurrent('OpenAPI: Fastify with its swagger plugin, through Temporal', async () => {
  const host = await served('openapi', 'shop');
  expect((await host.run('ShopUpdateItem', { path: { id: 'tea' }, body: { cents: 500 } })).body).toMatchObject({
    status: 200,
    body: { id: 'tea', name: 'Green tea', cents: 500 },
  });
  expect((await host.run('ShopListItems', { query: { maxCents: 499 } })).body.body).toEqual([]);
  expect(await host.run('ShopUpdateItem', { path: { id: 'rum' }, body: {} })).toMatchObject({
    status: 422,
    text: expect.stringContaining('There is no rum'),
  });
});

test.concurrent('MCP: the reference server over stdio, through Temporal', async () => {
  const host = await served('mcp', 'demo');
  expect((await host.run('DemoGetSum', { a: 2, b: 3 })).body).toEqual({
    content: [{ type: 'text', text: expect.stringContaining('5') }],
  });
  const { structuredContent } = (await host.run('DemoGetStructuredContent', { location: 'Chicago' })).body;
  expect(structuredContent).toMatchObject({ temperature: expect.any(Number) });
  expect((await host.run('DemoWork', { duration: 0.2, steps: 2 })).status).toBe(200);
  expect((await host.run('DemoGetSum', { a: 'two', b: 3 })).status).toBe(400);
});

test.concurrent('gRPC: grpc-js with reflection, through Temporal', async () => {
  const host = await served('grpc', 'bank');
  expect((await host.run('BankDeposit', '{"accountId":"alice","cents":9007199254740993}')).body).toEqual({
    accountId: 'alice',
    cents: '9007199254740993',
    changedAt: expect.stringMatching(/^\d{4}-.*Z$/),
  });
  expect(await host.run('BankDeposit', { accountId: 'bob' })).toMatchObject({
    status: 422,
    text: expect.stringContaining('NOT_FOUND: There is no account bob'),
  });
  expect((await host.plugin('bank')).skipped).toEqual([
    { operation: 'bank.v1.Accounts/WatchAccount', reason: expect.stringContaining('server streaming') },
  ]);
});

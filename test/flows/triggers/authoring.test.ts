import { existsSync, readFileSync } from 'node:fs';
import { loadPlugin } from 'riser-host/testing';
import { expect, onTestFinished, test } from 'vitest';
import { compilerErrors } from '../../schema/compiler.ts';
import { record } from '../../schema/decoders.ts';
import { project } from '../../support/project.ts';
import { riser } from '../../support/riser.ts';

const Prices = {
  input: record({ symbol: { type: 'string' } }, { required: ['symbol'] }),
  output: record({ cents: { type: 'integer', minimum: 1 }, note: { type: 'string' } }, { required: ['cents'] }),
};
const CODE = `
  import type { Listener } from 'riser-host/plugin';
  import type { PricesInput, PricesOutput } from './types.gen.ts';
  export const Prices: Listener<PricesInput, PricesOutput> = async ({ symbol }, { emit, signal, log }) => {
    const stopped = new Promise((resolve) => signal.addEventListener('abort', resolve));
    if (symbol === 'gone') return;
    await emit({ cents: symbol.length }, { key: 'a' });
    const { isRepeat } = await emit({ cents: 9 }, { key: 'a' });
    await emit({ cents: 5, note: String(isRepeat) });
    await stopped;
    log.info('stopped');
  };`;
const market = () =>
  project({ 'plugins/market/plugin.yaml': { triggers: { Prices } }, 'plugins/market/index.ts': CODE });

test("a plugin's trigger has types for its listener, and none for callers", async () => {
  const made = market();
  expect((await riser(['types', '--dir', made.dir])).status).toBe(0);
  made.write({ 'plugins/market/wrong.ts': CODE.replace('cents: 9', "cents: '9'") });
  expect(compilerErrors(made).match(/[\w.]+(?=\(\d+,\d+\): error)/g)).toEqual(['wrong.ts']);
  expect(readFileSync(made.path('client.gen.ts'), 'utf8')).not.toContain('Prices');
  expect(existsSync(made.path('workflows.gen.ts'))).toBe(false);
});

test('the test kit runs a listener behind its contract, and keeps what it emits', async () => {
  const plugin = await loadPlugin(market().path('plugins/market'));
  onTestFinished(() => plugin.close());

  const prices = plugin.listen('Prices', { symbol: 'ABC' });
  expect(await Promise.all([prices.next(), prices.next()])).toEqual([
    { event: { cents: 3, note: '' }, key: 'a' },
    { event: { cents: 5, note: 'true' }, key: undefined },
  ]);
  await prices.stop();
  await expect.poll(() => plugin.logs.map(({ msg }) => msg)).toContain('stopped');
  expect(prices.events).toHaveLength(2);

  await expect(plugin.listen('Prices').next()).rejects.toMatchObject({ code: 'bad-input' });
  await expect(plugin.listen('Prices', { symbol: '' }).next()).rejects.toThrow('/cents must be at least 1');
  await expect(plugin.listen('Prices', { symbol: 'gone' }).next()).rejects.toThrow('returned without another event');
  expect(() => plugin.listen('Price')).toThrow('it has Prices');
  // Closing the plugin ends a listener that the test has left running.
  await plugin.listen('Prices', { symbol: 'A' }).next();
});

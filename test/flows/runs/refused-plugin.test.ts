import { existsSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { plugin } from '../../support/project.ts';
import { runOf, Site } from '../support/site.ts';

const PAY = `import { existsSync, writeFileSync } from 'node:fs';
export function Pay({ tag }, { plugin }) {
  const mark = plugin.folder + '/../../' + tag;
  if (existsSync(mark)) throw new Error('declined');
  writeFileSync(mark, '');
  return new Promise(() => {});
}
export const Refund = () => ({});
export const Ship = () => ({});`;

const noted = (is: string, after: string) => ({
  activity: 'Note',
  input: { tag: "'order'", is: `'${is}'` },
  after: [after],
});
const start = { triggers: { t: { route: { path: 'order' } } } };
const accepted = { told: { reply: { status: 202 }, after: ['t'] }, begun: noted('begun', 'told') };

test('a step waits while its plugin is refused, and an attempt that lost its host stays of unknown outcome', async () => {
  const pay = { activity: 'Pay', input: { tag: "'paid'" }, undo: 'Refund', startToClose: '4s', retry: { attempts: 2 } };
  const steps = { ...accepted, pay: { ...pay, after: ['begun'] } };
  const site = new Site({ order: { ...start, steps } }, plugin('shop', PAY));
  onTestFinished(() => site.close());
  await site.start();
  await site.order('activate');
  await site.post('order');
  const run = runOf(await site.noted('order', 'begun'));
  await expect.poll(() => existsSync(site.project.path('paid'))).toBe(true);

  site.host.child.kill('SIGKILL');
  await site.host.exited;
  site.project.write({ 'plugins/shop/index.ts': 'export const Pay = (' });
  await site.start();
  const handle = site.temporal.workflow.getHandle(run);
  const isWaiting = async () =>
    (await handle.fetchHistory()).events!.some((event) => event.timerStartedEventAttributes);
  await expect.poll(isWaiting, { interval: 500, timeout: 90_000 }).toBe(true);

  site.project.write({ 'plugins/shop/index.ts': PAY });
  await site.host.reload();
  await expect(handle.result()).rejects.toMatchObject({
    cause: { message: expect.stringMatching(/declined.*check whether it took effect/s) },
  });
});

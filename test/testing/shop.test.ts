import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { Site } from '../flows/support/site.ts';
import { copyShop } from './shop.ts';

const env = { STOREFRONT_SECRET: 'one', BANK_SECRET: 'two' };

test('an order goes through the shop, whose host is killed while it waits for the payment', async () => {
  const site = new Site({}, {}, '');
  onTestFinished(() => site.close());
  copyShop(site.project);
  const deliver = async (...args: string[]) => {
    const options = { env: { ...env, SHOP_URL: `${site.host.publicUrl}/connect/local` } };
    const { stdout } = await promisify(execFile)(process.execPath, [site.project.path('deliver.js'), ...args], options);
    return stdout.trim().split(' ').at(-1)!;
  };
  const lastWordOf = async (line: RegExp) => (await site.host.logged(line)).msg.split(' ').at(-1);

  const first = await site.start({ env, args: ['--strict'] });
  await site.order('activate');
  const id = await deliver('order', 'id=A1', 'cents=250000', 'card=4242424242424242');
  const link = await lastWordOf(/needs a decision/);
  expect(await (await fetch(link)).text()).toContain('$2500.00');
  expect((await fetch(link, { method: 'POST', body: new URLSearchParams({ button: 'approve' }) })).status).toBe(200);
  const charge = await lastWordOf(/^Charged/);
  await expect.poll(() => site.pathOf(id)).toMatchObject({ waits: [{ event: 'paid', key: charge }] });

  first.child.kill('SIGKILL');
  await first.exited;
  const second = await site.start({ env });
  expect(await deliver('order', 'id=A1', 'cents=250000', 'card=4242424242424242')).toBe(id);
  await deliver('payment', charge);
  await site.temporal.workflow.getHandle(id).result();

  await second.logged(/on its way/);
  const effects = [...first.logs, ...second.logs].flatMap(({ msg }) => /^(?:Charged|Shipped|Refunded)/.exec(msg) ?? []);
  expect(effects).toEqual(['Charged', 'Shipped']);
  expect((await site.riser('runs', 'show', id)).stdout).not.toContain('4242424242424242');
});

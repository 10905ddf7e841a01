import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { loadPlugin } from 'riser-host/testing';
import { expect, onTestFinished, test } from 'vitest';
import { project } from '../support/project.ts';
import { type Json, riser } from '../support/riser.ts';

async function example(name: string) {
  const loaded = await loadPlugin(new URL(`../../plugins/${name}`, import.meta.url));
  onTestFinished(() => loaded.close());
  return loaded;
}

test('the checkout is a project that passes riser check', async () => {
  const checkout = fileURLToPath(new URL('../..', import.meta.url));
  expect(await riser(['check', '--dir', checkout, '--state-dir', project().dir])).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('no problems'),
  });
});

test('text', async () => {
  const text = await example('text');
  expect(await text.call('Slugify', { text: ' Crème Brûlée: 2 ways! ' })).toEqual({ slug: 'creme-brulee-2-ways' });
  expect(await text.call('Slugify', { text: 'Привет, мой мир', maxLength: 11 })).toEqual({ slug: 'привет-мой' });
  expect(await text.call('CountWords', { text: "It's here. It's 3.5 km away!", top: 1 })).toEqual({
    words: 7,
    sentences: 2,
    frequent: [{ word: "it's", count: 2 }],
  });
});

test('passwords', async () => {
  const passwords = await example('passwords');
  const { hash }: Json = await passwords.call('HashPassword', { password: 'correct horse' });
  expect(await passwords.call('VerifyPassword', { password: 'correct horse', hash })).toEqual({ matches: true });
  expect(await passwords.call('VerifyPassword', { password: 'wrong horse', hash })).toEqual({ matches: false });
  await expect(passwords.call('VerifyPassword', { password: 'x', hash: 'x' })).rejects.toMatchObject({
    retryable: false,
  });
});

test('money: the parts always add up', async () => {
  const money = await example('money');
  const split = async (cents: number, weights: number[]) => {
    const { parts }: Json = await money.call('SplitAmount', { amount: { cents, currency: 'EUR' }, weights });
    return parts.map((part: Json) => part.cents) as number[];
  };
  expect(await split(100, [1, 1, 1])).toEqual([34, 33, 33]);
  const weights = fc.array(fc.integer({ min: 1 }), { minLength: 1 });
  const addsUp = fc.asyncProperty(fc.maxSafeNat(), weights, async (cents, by) => {
    expect((await split(cents, by)).reduce((sum, part) => sum + part)).toBe(cents);
  });
  await fc.assert(addsUp, { seed: 1 });
});

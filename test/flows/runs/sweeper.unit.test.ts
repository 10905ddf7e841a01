import { describe, expect, test } from 'vitest';
import { sweep } from '../../../src/flows/runs/sweeper.ts';
import { project } from '../../support/project.ts';
import { filesIn } from '../../support/store.ts';

/** With this grace, every claim has run out. */
const NO_GRACE = -60_000;

/** Its files have expired as they are written. */
const storeOf = (stateDir: string, service = 'shop', namespace = 'default') =>
  filesIn(stateDir, { service, namespace, keepUploadsMs: -1000 });

const using = (...ids: string[]) => ({ find: async () => new Map(ids.map((id) => [id, 'run'])) });

describe('a sweep', () => {
  test('removes nothing while Temporal cannot be read', async () => {
    const store = storeOf(project().dir);
    const id = await store.write(Buffer.from('a'));
    await expect(sweep(store, { find: () => Promise.reject(new Error('down')) }, NO_GRACE)).rejects.toThrow('down');
    expect(String(await store.read(id))).toBe('a');
  });

  test('keeps a file that has not expired, or was in use a moment ago', async () => {
    const { dir } = project();
    const store = storeOf(dir);
    const fresh = await filesIn(dir, { keepUploadsMs: 600_000 }).write(Buffer.from('a'));
    const recent = await store.write(Buffer.from('b'));
    await sweep(store, using(), 600_000);
    expect(await store.ids()).toEqual(new Set([fresh, recent]));
    await sweep(store, using(), NO_GRACE);
    expect(await store.ids()).toEqual(new Set([fresh]));
  });

  test('asks about the run that a claim names, which Temporal may not list yet', async () => {
    const store = storeOf(project().dir);
    const id = await store.write(Buffer.from('a'));
    await store.claim(id, 'flow/shop/order/t/1');
    await sweep(store, { find: async (known) => new Map(known.map((run) => [id, run])) }, NO_GRACE);
    expect(await store.claimOn(id)).toMatchObject({ run: 'flow/shop/order/t/1' });
  });

  test.each([
    ['billing', 'default'],
    ['shop', 'staging'],
  ])('leaves a file to %s in %s for as long as that has a claim on it', async (service, namespace) => {
    const { dir } = project();
    const [own, other] = [storeOf(dir), storeOf(dir, service, namespace)];
    const [written, handedOn] = [await other.write(Buffer.from('a')), await own.write(Buffer.from('b'))];
    await sweep(other, using(written, handedOn), NO_GRACE);
    await sweep(own, using(), NO_GRACE);
    expect(await own.ids()).toEqual(new Set([written, handedOn]));
    await sweep(other, using(), NO_GRACE);
    expect(await other.ids()).toEqual(new Set());
  });
});

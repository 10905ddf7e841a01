import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { resolveStore } from '../../src/settings/store.ts';
import { openStore } from '../../src/store/open.ts';
import { readObject, type Store } from '../../src/store/store.ts';
import { project } from '../support/project.ts';
import { S3Server } from '../support/store.ts';

const KEY = randomBytes(32);
const SEGMENT = 64 * 1024;

let s3: S3Server;
beforeAll(async () => void (s3 = await S3Server.start()));
afterAll(() => s3.close());

function open(kind: string, keys: Uint8Array[] = [], stateDir = project().dir) {
  const { store, folder } = kind === 'bucket' ? s3.newStore() : { store: stateDir, folder: stateDir };
  const withKeys = (others: Uint8Array[]) => openStore({ store, stateDir, env: s3.env, keys: others });
  return { store: withKeys(keys), withKeys, folder };
}

async function keysIn(store: Store, folder: string) {
  const found: string[] = [];
  for await (const { key, size } of store.list(folder)) found.push(`${key} ${size}`);
  return found.sort();
}

async function* inPieces(bytes: Buffer, size: number) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

describe.each([
  ['folder', 'plain', []],
  ['folder', 'sealed', [KEY]],
  ['bucket', 'plain', []],
  ['bucket', 'sealed', [KEY]],
])('a %s, %s,', (kind, _sealing, keys) => {
  test('keeps, replaces, lists and removes objects', async () => {
    const { store } = open(kind, keys);
    expect([await store.open('a/x'), await store.stat('a/x'), await keysIn(store, 'a')]).toEqual([
      undefined,
      undefined,
      [],
    ]);
    for (const key of ['a/x', 'a/s@n%20/y', 'ab/z']) await store.write(key, Buffer.from('one'));
    await store.write('a/x', Buffer.from('other'));
    expect(String(await readObject(store, 'a/x'))).toBe('other');
    expect(await store.stat('a/x')).toMatchObject({ key: 'a/x', size: 5 });
    expect(await keysIn(store, 'a')).toEqual(['a/s@n%20/y 3', 'a/x 5']);
    await store.remove('a/x');
    await store.remove('a/x');
    await store.removeUnfinished(Date.now());
    expect(await keysIn(store, 'a')).toEqual(['a/s@n%20/y 3']);
  });

  test('gives any range of an object', async () => {
    const { store } = open(kind, keys);
    const place = fc.tuple(fc.nat(2), fc.integer({ min: -1, max: 1 })).map(([n, by]) => Math.max(n * SEGMENT + by, 0));
    const property = fc.asyncProperty(
      place,
      place,
      fc.option(place, { nil: undefined }),
      async (size, start, length) => {
        const bytes = randomBytes(size);
        const end = length === undefined ? undefined : start + length;
        await store.write('a/x', inPieces(bytes, 50_000));
        const object = await store.open('a/x', { start, end });
        const read = Buffer.concat(await object!.content.toArray());
        expect([object!.size, read.equals(bytes.subarray(start, (end ?? size) + 1))]).toEqual([size, true]);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: kind === 'bucket' ? 12 : 60 });
  });

  test('leaves nothing of a write whose content fails, and passes that failure on', async () => {
    const { store, folder } = open(kind, keys);
    const failure = new Error('the caller has gone');
    async function* content() {
      yield randomBytes(100_000);
      throw failure;
    }
    await expect(store.write('a/x', content())).rejects.toBe(failure);
    expect(await keysIn(store, 'a')).toEqual([]);
    expect(existsSync(join(folder, 'unfinished')) ? readdirSync(join(folder, 'unfinished')) : []).toEqual([]);
  });
});

describe.each(['folder', 'bucket'])('sealing in a %s', (kind) => {
  test('hides the content, and reads what was stored with an earlier key or with none', async () => {
    const { store, withKeys, folder } = open(kind, [KEY]);
    await withKeys([]).write('a/old', Buffer.from('plain'));
    await store.write('a/x', Buffer.from('a secret'));
    expect(readFileSync(join(folder, 'a/x.sealed')).includes('a secret')).toBe(false);
    const rotated = withKeys([randomBytes(32), KEY]);
    expect([await readObject(rotated, 'a/x'), await readObject(rotated, 'a/old')].join()).toBe('a secret,plain');
    await expect(readObject(withKeys([]), 'a/x')).rejects.toThrow(/must be in BACKPLANE_TEMPORAL_ENCRYPTION_KEY/);
  });
});

test.each([
  ['cut after a segment', (bytes) => bytes.subarray(0, 41 + SEGMENT + 16)],
  ['cut to its header', (bytes) => bytes.subarray(0, 41)],
  ['changed', (bytes) => bytes.fill(0, 100, 120)],
  ['put in the place of another', (_, other) => other],
])('a sealed object that is %s is refused', async (_, change) => {
  const { store, folder } = open('folder', [KEY]);
  for (const key of ['a/x', 'a/y']) await store.write(key, randomBytes(2 * SEGMENT));
  const [path, other] = [join(folder, 'a/x.sealed'), join(folder, 'a/y.sealed')];
  writeFileSync(path, change(readFileSync(path), readFileSync(other)));
  await expect(readObject(store, 'a/x')).rejects.toThrow(/a\/x in the store .* is damaged/);
});

test('a store reads, lists and removes what is left in the state folder', async () => {
  const { dir } = project({ 'uploads/old': 'left' });
  const { store } = open('bucket', [KEY], dir);
  await store.write('uploads/new', Buffer.from('x'));
  expect([String(await readObject(store, 'uploads/old')), await keysIn(store, 'uploads')]).toEqual([
    'left',
    ['uploads/new 1', 'uploads/old 4'],
  ]);
  await store.remove('uploads/old');
  expect(readdirSync(join(dir, 'uploads'))).toEqual([]);
});

test('a bucket takes an object in parts, names itself while it is down, and goes on with a broken download', async () => {
  const { store } = open('bucket');
  const bytes = randomBytes(20 * 1024 * 1024);
  await store.write('uploads/x', inPieces(bytes, 100_000));
  const { content } = (await store.open('uploads/x'))!;
  await s3.stop();
  const outage = { code: 'storage-unavailable', retryable: true, message: expect.stringContaining(store.name) };
  await expect(store.write('a/y', bytes.subarray(0, 9))).rejects.toMatchObject(outage);
  await expect(store.open('uploads/x')).rejects.toMatchObject(outage);
  await s3.start();
  expect(Buffer.concat(await content.toArray()).equals(bytes)).toBe(true);
});

test('a bucket whose server hangs is given up, and used again when it answers', async () => {
  const { store } = open('bucket');
  await store.write('a/x', Buffer.from('one'));
  s3.signal('SIGSTOP');
  const silence = `the store ${store.name} cannot be read (its server does not answer)`;
  await expect(store.open('a/x')).rejects.toThrow(silence);
  await expect(store.stat('a/x')).rejects.toThrow(silence);
  s3.signal('SIGCONT');
  await expect.poll(async () => String(await readObject(store, 'a/x'))).toBe('one');
});

test('a store is a folder or a bucket', () => {
  expect(['s3://b', 'S3://b/', 's3://b//a/c/'].map(resolveStore)).toEqual(['s3://b', 's3://b', 's3://b/a/c']);
  for (const other of ['https://b.example.com/a', 's3:/b', 's3://', 's3://id:secret@b/a', 's3://b/../c'])
    expect(() => resolveStore(other)).toThrow('s3://bucket/prefix');
});

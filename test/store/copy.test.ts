import { randomBytes } from 'node:crypto';
import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { copyStore } from '../../src/store/copy.ts';
import { openStore } from '../../src/store/open.ts';
import { readObject } from '../../src/store/store.ts';
import { project } from '../support/project.ts';
import { riser } from '../support/riser.ts';
import { S3Server } from '../support/store.ts';

const KEY = randomBytes(32);
const STATE = {
  'uploads/1-a': 'a private file',
  'uploads/2-b': '',
  'claims/1-a.shop@default.brief': '{}',
  'audit/shop-machine-7.jsonl': '\n{}',
};

let s3: S3Server;
beforeAll(async () => void (s3 = await S3Server.start()));
afterAll(() => s3.close());

const storeAt = (store: string, keys: Uint8Array[] = []) => openStore({ store, stateDir: store, env: s3.env, keys });

describe.each(['folder', 'bucket'])('to a %s', (kind) => {
  const newStore = (folder = project().dir) => (kind === 'bucket' ? s3.newStore() : { store: folder, folder });

  test("the command copies a project's state folder, sealed, but not what is one host's own", async () => {
    const own = { 'cache/x': '', 'state/token': '', 'hosts/y': '', 'unfinished/z': '', 'temporal.db': '' };
    const { dir } = project({ ...STATE, ...own });
    const { store, folder } = newStore();
    const env = { ...s3.env, BACKPLANE_TEMPORAL_ENCRYPTION_KEY: KEY.toString('base64') };
    const copied = await riser(['store', 'copy', '--state-dir', dir, store, '--json'], { cwd: dir, env });
    expect(copied.json()).toEqual({
      from: dir,
      to: store,
      sealed: true,
      claims: { copied: 1, bytes: 2, present: 0 },
      files: { copied: 2, bytes: 14, present: 0 },
      audit: { copied: 1, bytes: 3, present: 0 },
    });
    expect(readdirSync(folder).filter((name) => name !== 'unfinished')).toEqual(['audit', 'claims', 'uploads']);
    expect(readFileSync(join(folder, 'uploads/1-a.sealed'), 'latin1')).not.toContain('private');
    expect(readFileSync(join(folder, 'claims/1-a.shop@default.brief'), 'utf8')).toBe('{}');

    const back = project().dir;
    await copyStore(storeAt(store).plain, storeAt(back));
    for (const [key, text] of Object.entries(STATE))
      expect(String(await readObject(storeAt(back, [KEY]), key))).toBe(text);
  });

  test('a repeat copies only what a failure left out or what has grown, and never shortens the audit', async () => {
    const { dir } = project(STATE);
    const [source, target] = [storeAt(dir).plain, storeAt(newStore().store)];
    vi.spyOn(target, 'write').mockRejectedValueOnce(new Error('down'));
    await expect(copyStore(source, target)).rejects.toThrow('down');
    expect(await copyStore(source, target)).toMatchObject({ files: { copied: 1, present: 1 }, audit: { copied: 1 } });
    appendFileSync(join(dir, 'audit/shop-machine-7.jsonl'), '\n[]');
    expect(await copyStore(source, target)).toMatchObject({ files: { copied: 0 }, audit: { copied: 1 } });
    await copyStore(storeAt(project(STATE).dir).plain, target);
    expect(String(await readObject(target, 'audit/shop-machine-7.jsonl'))).toBe('\n{}\n[]');
  });
});

test('the command says what is wrong with either store', async () => {
  const { dir } = project(STATE);
  const faults = [
    [[], 'is both the source and the target'],
    [['missing', 'other'], 'There is no folder at'],
    [[dir, '--store', 's3://no-such-bucket'], 'the store s3://no-such-bucket cannot be written (NoSuchBucket'],
  ] as const;
  await Promise.all(
    faults.map(async ([args, words]) =>
      expect(await riser(['store', 'copy', ...args], { cwd: dir, env: s3.env })).toMatchObject({
        status: 1,
        stderr: expect.stringContaining(words),
      }),
    ),
  );
});

test('the command does not call a copy of nothing complete', async () => {
  const { stdout } = await riser(['store', 'copy', s3.newStore().store, 'copy'], { cwd: project().dir, env: s3.env });
  expect(stdout).toMatch(/^Nothing was copied: s3:/);
});

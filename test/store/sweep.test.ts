import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { FileStore, type Holder } from '../../src/store/files.ts';
import { openStore } from '../../src/store/open.ts';
import { type FileUses, NO_RUNS, Sweeper } from '../../src/store/sweep.ts';
import { Exceeded } from '../../src/telemetry/metrics.ts';
import { project } from '../support/project.ts';
import { idsIn, S3Server } from '../support/store.ts';

/** With this grace, only its holder keeps a claim. */
const NO_GRACE = -60_000;
const BYTES = Buffer.from('a');

let s3: S3Server;
beforeAll(async () => void (s3 = await S3Server.start()));
afterAll(() => s3.close());

const run = (id: string): Holder => ({ kind: 'workflow', id });
const retaining = (...ids: string[]): FileUses => ({
  ...NO_RUNS,
  retains: async ({ id }) => (ids.includes(id) ? 0 : undefined),
});

describe.each(['folder', 'bucket'])('a sweep of a %s', (kind) => {
  function setUp() {
    const stateDir = project().dir;
    const { store: name, folder } = kind === 'bucket' ? s3.newStore() : { store: stateDir, folder: stateDir };
    const store = openStore({ store: name, stateDir, env: s3.env, keys: [Buffer.alloc(32, 1)] });
    const filesOf = (keepUploadsMs: number, service = 'shop', namespace = 'default') =>
      new FileStore(store, { service, keepUploadsMs, uploadQuotaBytes: undefined }, () => namespace, new Exceeded());
    const files = filesOf(600_000);
    return {
      store,
      files,
      filesOf,
      /** Its files have expired as they are written. */
      late: filesOf(-5000),
      sweep: (uses: FileUses, by = files, graceMs = NO_GRACE) => new Sweeper(store, by, uses, graceMs).sweep(),
      left: () => idsIn(folder),
      claims: async () => {
        const tags = [];
        for await (const { tag } of files.claims.list()) tags.push(tag);
        return tags;
      },
    };
  }

  test('keeps a file for each run that names it, and then leaves nothing of it', async () => {
    const { files, late, sweep, left, claims } = setUp();
    const id = await late.write(BYTES, true, run('first'));
    files.notice(Buffer.from(`{"file":"${id}"}`), run('second'));
    await files.idle();
    await sweep(retaining('second'));
    expect([left(), (await claims()).length]).toEqual([[id], 1]);
    await sweep(retaining());
    expect([left(), await claims()]).toEqual([[], []]);
  });

  test('keeps what has not expired, is in use, or was claimed a moment ago, and asks only about the expired', async () => {
    const { files, late, sweep, left } = setUp();
    const [fresh, used, recent] = [
      await files.write(BYTES, true, run('a')),
      await late.write(BYTES),
      await late.write(BYTES),
    ];
    const uses = {
      ...NO_RUNS,
      claimOpen: async () => new Set([used]),
      retains: () => Promise.reject(new Error('asked')),
    };
    await sweep(uses, files, 600_000);
    expect(left()).toEqual([fresh, used, recent].sort());
    await sweep(uses);
    expect(left()).toEqual([fresh, used].sort());
  });

  test.for(['claimOpen', 'retains'])('removes nothing if %s fails', async (method) => {
    const { late, sweep, left } = setUp();
    const ids = [await late.write(BYTES), await late.write(BYTES, true, run('a'))];
    await expect(sweep({ ...NO_RUNS, [method]: () => Promise.reject(new Error('down')) })).rejects.toThrow('down');
    expect(left()).toEqual(ids.sort());
  });

  test('spares a file that is claimed while it reads', async () => {
    const { files, late, sweep, left } = setUp();
    const id = await late.write(BYTES, true, run('gone'));
    await sweep({ ...NO_RUNS, retains: () => files.claim(id, run('new')).then(() => undefined) });
    expect(left()).toEqual([id]);
  });

  test('keeps a file for as long as a stored value names it', async () => {
    const { late, sweep, left } = setUp();
    const inner = await late.write(BYTES);
    const outer = await late.write(Buffer.from(`${' '.repeat(300_000)}"${inner}"`), true, run('a'));
    await late.idle();
    await sweep(retaining('a'));
    expect(left()).toEqual([inner, outer].sort());
    for (const _ of [outer, inner]) await sweep(retaining());
    expect(left()).toEqual([]);
  });

  test('a file that many runs name has few claims, and stays for the time of retention', async () => {
    const { files, late, sweep, left, claims } = setUp();
    const id = await late.write(BYTES);
    for (let call = 0; call < 200; call++) files.notice(Buffer.from(id), run(String(call)));
    await files.idle();
    expect(await claims()).toHaveLength(10);
    await sweep({ ...NO_RUNS, retentionMs: 600_000 });
    expect([left(), await claims()]).toEqual([[id], ['many']]);
    await sweep(NO_RUNS);
    expect(left()).toEqual([]);
  });

  test.for([
    ['billing', 'default'],
    ['shop', 'staging'],
  ])('leaves a file to %s in %s for as long as that has a claim on it', async ([service, namespace]) => {
    const { late, filesOf, sweep, left } = setUp();
    const other = filesOf(600_000, service, namespace);
    const [written, handedOn] = [await filesOf(-5000, service, namespace).write(BYTES), await late.write(BYTES)];
    await other.claim(handedOn, run('theirs'));
    await sweep(NO_RUNS);
    expect(left()).toEqual([written, handedOn].sort());
    await sweep(NO_RUNS, other);
    expect(left()).toEqual([]);
  });

  test("gives other services time to claim the release's files, and several at once remove them", async () => {
    const { store, sweep, left, claims } = setUp();
    const id = `${Date.now() - 5000}-${randomUUID()}`;
    await store.plain.write(`uploads/${id}`, BYTES);
    await sweep(NO_RUNS);
    expect(left()).toEqual([id]);
    await Promise.all([1, 2, 3].map(() => sweep(NO_RUNS)));
    expect([left(), await claims()]).toEqual([[], []]);
  });

  test('is the work of one host, and of none while there are no files', async () => {
    const { store, files } = setUp();
    const swept: number[] = [];
    const hosts = [0, 1, 2].map((host) => {
      const claimOpen = async () => (swept.push(host), new Set<string>());
      return new Sweeper(store, files, { ...NO_RUNS, claimOpen });
    });
    await hosts[0]!.takeTurn();
    expect(await store.stat('sweeps/shop@default')).toBeUndefined();
    await files.write(BYTES);
    for (const host of [1, 0, 2, 1, 2]) await hosts[host]!.takeTurn();
    expect(swept).toEqual([1, 1]);
  });
});

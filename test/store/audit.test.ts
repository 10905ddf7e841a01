import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { CallError } from '../../src/common/failure.ts';
import { readAudit } from '../../src/store/audit-pages.ts';
import { Audit } from '../../src/store/audit.ts';
import { openStore } from '../../src/store/open.ts';
import type { Store } from '../../src/store/store.ts';
import { plugin, project } from '../support/project.ts';
import { riser } from '../support/riser.ts';
import { S3Server } from '../support/store.ts';

const COMMAND = { action: 'schedule.delete', target: 'nightly' };
const KEY = randomBytes(32);
const nothing = async () => {};
const recordsIn = async (store: Store) => (await readAudit(store, { limit: 1000 })).records;

let s3: S3Server;
beforeAll(async () => void (s3 = await S3Server.start()));
afterAll(() => s3.close());
afterEach(() => void vi.useRealTimers());

function storeAt(store = project().dir, keys: Uint8Array[] = [], stateDir = store) {
  return openStore({ store, stateDir, env: s3.env, keys });
}

async function inPages(store: Store, limit: number) {
  const paged = [];
  let page: string | undefined;
  do {
    const { records, next } = await readAudit(store, { limit, page });
    paged.push(...records);
    page = next;
  } while (page);
  return paged;
}

test.each([
  [new CallError({ code: 'conflict', message: 'private words' }), 'rejected'],
  [new CallError({ code: 'temporal-unavailable', message: 'private words' }), 'failed'],
  [new CallError({ code: 'outcome-unknown', message: 'private words' }), 'unknown'],
  [new Error('private words'), 'unknown'],
])('a failure is recorded by its kind, never by its message (%#)', async (error, outcome) => {
  const store = storeAt();
  await expect(new Audit(store, 'a').record(COMMAND, () => Promise.reject(error))).rejects.toBe(error);
  const records = await recordsIn(store);
  expect(records).toMatchObject([{ ...COMMAND, outcome, endedAt: expect.any(String) }]);
  expect(JSON.stringify(records)).not.toContain('private');
});

test('a command whose intent cannot be stored is not carried out', async () => {
  const store = storeAt(project({ audit: 'a file where the folder belongs' }).dir);
  const act = vi.fn(async () => {});
  await expect(new Audit(store, 'a').record(COMMAND, act)).rejects.toMatchObject({
    code: 'audit-unavailable',
    message: expect.stringContaining(store.name),
  });
  expect(act).not.toHaveBeenCalled();
});

test('the intent of a process that is killed in the act is there, as unknown', async () => {
  const store = storeAt();
  const script = `
    import { Audit } from ${JSON.stringify(new URL('../../dist/store/audit.js', import.meta.url).href)};
    import { FolderStore } from ${JSON.stringify(new URL('../../dist/store/folder.js', import.meta.url).href)};
    await new Audit(new FolderStore(${JSON.stringify(store.name)}), 'a').record(${JSON.stringify(COMMAND)}, () => process.kill(process.pid, 'SIGKILL'));`;
  await once(spawn(process.execPath, ['--input-type=module', '-e', script]), 'close');
  const [record] = await recordsIn(store);
  expect(record).toMatchObject({ ...COMMAND, outcome: 'unknown' });
  expect(record).not.toHaveProperty('endedAt');
});

test('an outage leaves out the commands that it stopped, and an outcome is stored once it is over', async () => {
  const store = storeAt();
  const audit = new Audit(store, 'a');
  const write = vi.spyOn(store, 'write');
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  await audit.record(COMMAND, async () => void write.mockRejectedValue(new Error('down')));
  await expect(audit.record({ ...COMMAND, target: 'stopped' }, nothing)).rejects.toThrow('not sent');
  expect(await recordsIn(store)).toMatchObject([{ ...COMMAND, outcome: 'unknown' }]);
  write.mockRestore();
  vi.runOnlyPendingTimers();
  vi.useRealTimers();
  await expect.poll(() => recordsIn(store)).toMatchObject([{ ...COMMAND, outcome: 'succeeded' }]);
});

describe.each(['folder', 'bucket'])('in a %s', (kind) => {
  const newStore = (folder = project().dir) => (kind === 'bucket' ? s3.newStore() : { store: folder, folder });

  test('commands at once, of processes with one name, are each stored before they are sent, and none is lost', async () => {
    const store = storeAt(newStore().store, [], project().dir);
    const audits = [new Audit(store, 'a'), new Audit(store, 'a')];
    const targets = ['line\u2028separator', ...fc.sample(fc.uuid(), { numRuns: 200, seed: 1 })];
    const sees = async (target: string) =>
      expect((await readAudit(store, { limit: 1, target })).records).toHaveLength(1);
    await Promise.all(
      targets.map((target, index) =>
        audits[index % 2]!.record({ ...COMMAND, target }, index % 99 === 0 ? () => sees(target) : nothing),
      ),
    );
    const records = await recordsIn(store);
    expect(records.map(({ target, outcome }) => target + outcome).sort()).toEqual(
      targets.map((target) => `${target}succeeded`).sort(),
    );
  });

  test("it is sealed with a key, and shown with the state folder's, where a damaged line costs only itself", async () => {
    const intent = { format: 1, id: 'x', at: '2020-01-01T00:00:00.000Z', action: 'host.reload', target: 'old' };
    const released = `\n{"format":2,"id":"later"}\n{"format":1,"id":"cut\n${JSON.stringify(intent)}`;
    const { dir } = project({ 'audit/shop-machine-7.jsonl': released });
    const { store, folder } = newStore();
    await new Audit(storeAt(store, [KEY], dir), 'a').record(COMMAND, nothing);
    const [file] = readdirSync(join(folder, 'audit'));
    expect(readFileSync(join(folder, 'audit', file!), 'latin1')).not.toContain('nightly');
    const read = (keys: Uint8Array[]) => readAudit(storeAt(store, keys, dir), { limit: 10 });
    expect(await read([KEY])).toMatchObject({ records: [COMMAND, { target: 'old' }], unreadableLines: 2 });
    expect(await read([])).toMatchObject({ records: [{ target: 'old' }], unreadableLines: 3 });
  });
});

test("pages of any size give every host's records once, newest first, whatever the clock does", async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const step = fc.record({ host: fc.nat(2), ms: fc.constantFrom(0, 1, 3_600_000, 86_399_999, 86_400_000, -5000) });
  const pagesAddUp = fc.asyncProperty(
    fc.array(step, { minLength: 30, maxLength: 40 }),
    fc.integer({ min: 1, max: 9 }),
    async (steps, limit) => {
      const store = storeAt();
      const audits = ['a', 'b', 'c'].map((service) => new Audit(store, service));
      const times: string[] = [];
      const commands = steps.map(({ host, ms }) => {
        vi.setSystemTime(Date.now() + ms);
        times.push(new Date().toISOString());
        return audits[host]!.record(COMMAND, nothing);
      });
      await Promise.all(commands);
      const paged = await inPages(store, limit);
      expect(paged.map(({ at }) => at)).toEqual(times.sort().reverse());
      expect(new Set(paged.map(({ id }) => id)).size).toBe(steps.length);
    },
  );
  await fc.assert(pagesAddUp, { seed: 1, numRuns: 8 });
});

test('a long audit is kept in short segments, of which a page reads only the nearest', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const store = storeAt();
  const audit = new Audit(store, 'a');
  const commands = Array.from({ length: 3000 }, (_, index) => {
    vi.setSystemTime(Date.now() + 1);
    return audit.record({ ...COMMAND, target: String(index).padEnd(1000) }, nothing);
  });
  await Promise.all(commands);
  expect(readdirSync(join(store.name, 'audit')).length).toBeGreaterThan(20);
  const open = vi.spyOn(store, 'open');
  const { records } = await readAudit(store, { limit: 2 });
  expect(records.map(({ target }) => target.trim())).toEqual(['2999', '2998']);
  expect(open.mock.calls.length).toBeLessThanOrEqual(8);
});

test("a decision on a contract is recorded with its reason, with no host, in the project's store", async () => {
  const { dir: store } = project();
  const files = project({
    ...plugin('old', `export const Old = () => ({});`),
    '.env': `RISER_STORE=${store}\nBACKPLANE_TEMPORAL_ENCRYPTION_KEY=${KEY.toString('base64')}`,
  });
  await riser(['check', '--write'], { cwd: files.dir });
  for (const name of ['Old', 'Unknown'])
    await riser(['contracts', 'retire', name, '--reason', 'unused'], { cwd: files.dir });
  expect(await recordsIn(storeAt(store))).toEqual([]);
  expect(await recordsIn(storeAt(store, [KEY]))).toMatchObject([
    { action: 'contract.retire', target: 'Unknown', outcome: 'rejected' },
    { action: 'contract.retire', target: 'Old', note: 'unused', outcome: 'succeeded' },
  ]);
});

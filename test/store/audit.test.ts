import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { CallError } from '../../src/common/failure.ts';
import { Audit, readAudit } from '../../src/store/audit.ts';
import { plugin, project } from '../support/project.ts';
import { riser } from '../support/riser.ts';

const COMMAND = { action: 'schedule.delete', target: 'nightly' };
const recordsIn = async (stateDir: string) => (await readAudit(stateDir, { limit: 100 })).records;

test.each([
  [new CallError({ code: 'conflict', message: 'private words' }), 'rejected'],
  [new CallError({ code: 'temporal-unavailable', message: 'private words' }), 'failed'],
  [new CallError({ code: 'outcome-unknown', message: 'private words' }), 'unknown'],
  [new Error('private words'), 'unknown'],
])('a failure is recorded by its kind, never by its message (%#)', async (error, outcome) => {
  const { dir: stateDir } = project();
  await expect(new Audit({ stateDir, service: 'a' }).record(COMMAND, () => Promise.reject(error))).rejects.toBe(error);
  const records = await recordsIn(stateDir);
  expect(records).toMatchObject([{ ...COMMAND, outcome, endedAt: expect.any(String) }]);
  expect(JSON.stringify(records)).not.toContain('private');
});

test('a command whose intent cannot be stored is not carried out', async () => {
  const { dir: stateDir } = project({ audit: 'a file where the folder belongs' });
  const act = vi.fn(async () => {});
  await expect(new Audit({ stateDir, service: 'a' }).record(COMMAND, act)).rejects.toMatchObject({
    code: 'audit-unavailable',
  });
  expect(act).not.toHaveBeenCalled();
});

test('the intent of a process that is killed in the act is there, as unknown', async () => {
  const { dir: stateDir } = project();
  const script = `
    import { Audit } from ${JSON.stringify(new URL('../../dist/store/audit.js', import.meta.url).href)};
    await new Audit(${JSON.stringify({ stateDir, service: 'a' })}).record(${JSON.stringify(COMMAND)}, () => process.kill(process.pid, 'SIGKILL'));`;
  await once(spawn(process.execPath, ['--input-type=module', '-e', script]), 'close');
  const [record] = await recordsIn(stateDir);
  expect(record).toMatchObject({ ...COMMAND, outcome: 'unknown' });
  expect(record).not.toHaveProperty('endedAt');
});

test('a line that was cut short costs only itself, and nothing is ever rewritten', async () => {
  const state = project();
  const audit = new Audit({ stateDir: state.dir, service: 'a' });
  await audit.record(COMMAND, async () => {});
  const file = state.path('audit', readdirSync(state.path('audit'))[0]!);
  appendFileSync(file, '\n{"format":2,"id":"later"}\n{"format":1,"id":"cut');
  const before = readFileSync(file, 'utf8');
  await audit.record(COMMAND, async () => {});
  expect(readFileSync(file, 'utf8').startsWith(before)).toBe(true);
  const succeeded = { outcome: 'succeeded' };
  expect(await readAudit(state.dir, { limit: 10 })).toMatchObject({
    records: [succeeded, succeeded],
    unreadableLines: 2,
  });
});

test("pages of any size give every host's records once, newest first", async () => {
  const { dir: stateDir } = project();
  const targets = fc.sample(fc.string({ unit: 'binary' }), { numRuns: 30, seed: 1 });
  await Promise.all(
    targets.map((target, index) =>
      new Audit({ stateDir, service: `s${index % 3}` }).record({ ...COMMAND, target }, async () => {}),
    ),
  );
  const all = await recordsIn(stateDir);
  expect(all.map(({ target }) => target).sort()).toEqual(targets.toSorted());
  expect(all.map(({ at }) => at)).toEqual(
    all
      .map(({ at }) => at)
      .sort()
      .reverse(),
  );

  const pagesAddUp = fc.asyncProperty(fc.integer({ min: 1, max: 31 }), async (limit) => {
    const paged = [];
    let page: string | undefined;
    do {
      const { records, next } = await readAudit(stateDir, { limit, page });
      paged.push(...records);
      page = next;
    } while (page);
    expect(paged).toEqual(all);
  });
  await fc.assert(pagesAddUp, { seed: 1, numRuns: 12 });
});

test('a decision on a contract is recorded with its reason, with no host', async () => {
  const files = project(plugin('old', `export const Old = () => ({});`));
  await riser(['check', '--write'], { cwd: files.dir });
  for (const name of ['Old', 'Unknown'])
    await riser(['contracts', 'retire', name, '--reason', 'unused'], { cwd: files.dir });
  expect(await recordsIn(files.path('.riser'))).toMatchObject([
    { action: 'contract.retire', target: 'Unknown', outcome: 'rejected' },
    { action: 'contract.retire', target: 'Old', note: 'unused', outcome: 'succeeded' },
  ]);
});

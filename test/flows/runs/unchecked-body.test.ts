import { randomUUID } from 'node:crypto';
import { expect, test, vi } from 'vitest';
import { UNCHECKED_PAUSE } from '../../../src/flows/public/decoder.ts';
import { record } from '../../schema/decoders.ts';
import { activateForAll, Site } from '../support/site.ts';

const TEXT = { type: 'string' };
const body = record(
  { tag: TEXT, until: { type: 'integer' }, size: { type: 'integer', default: 3 }, more: {} },
  { required: ['tag'] },
);

function flow(path: string, first: object, { route = { body } as object, reply = 'first' as unknown, more = {} } = {}) {
  const steps = { first: { input: 't.body', ...first }, out: { after: ['first'], reply: { body: reply } }, ...more };
  return { [path]: { triggers: { t: { route: { path, recorded: false, timeout: '2m', ...route } } }, steps } };
}

const site = new Site({
  ...flow('note', { activity: 'Note' }),
  ...flow('bare', { activity: 'Note' }, { route: {} }),
  ...flow('later', { activity: 'Echo' }, { reply: { whole: 't.body', size: 't.body.size + 1' } }),
  ...flow('beside', { activity: 'Echo' }, { more: { other: { activity: 'Note', input: { tag: '"beside"' } } } }),
  ...flow('field', { activity: 'Echo', input: { order: 't.body', by: 't.method' } }),
  ...flow('reads', { activity: 'Note', input: { order: 't.body', tag: 't.body == null ? "bad" : "read"' } }),
  ...flow('lacks', { activity: 'Note', input: { order: 't.body', tag: 't.query.missing' } }),
  ...flow('flaky', { activity: 'Flaky' }),
  ...flow('wide', { activity: 'Note' }),
  ...flow('fail', { activity: 'Fail' }),
  ...flow('hasty', { activity: 'Note' }, { route: { body, timeout: '1ms' } }),
});
activateForAll(site);

/** Only a body of some size is left unchecked. */
const large = (json: string) => json + ' '.repeat(4000);

async function counts() {
  const { text } = await site.host.request('/metrics');
  return text.split('\n').filter((line) => /^riser_(?:flow_runs|activity_|queue_wait)/.test(line));
}

test('a handler and later steps get the decoded body', async () => {
  const sent = large('{"tag":"good","unknown":1}');
  const decoded = { tag: 'good', until: 0, size: 3 };
  expect((await site.post('note', sent)).body).toEqual(decoded);
  expect((await site.post('later', sent)).body).toEqual({ whole: decoded, size: 4 });
  expect((await site.post('field', sent)).body).toEqual({ order: decoded, by: 'POST' });
  expect(site.notes('good')).toMatchObject([{ attempt: 1 }]);
});

test('a bad body is refused as a small one is, and leaves no trace', async () => {
  const reference = JSON.stringify({ id: `1-${randomUUID()}`, name: '', type: '', size: 0 });
  const bad = (more: string) => `{"tag":"bad","more":${more}}`;
  const cases = [
    ...['note', 'beside', 'hasty', 'field', 'reads', 'lacks'].map((path) => [path, '{"tag":"bad","size":"large"}']),
    ...[bad('1e400'), bad('['.repeat(256) + ']'.repeat(256)), bad(reference), bad('')].map((json) => ['bare', json]),
  ] as [string, string][];
  for (const [path, json] of cases) {
    const before = await counts();
    const [answer, ofSmall] = [await site.post(path, large(json)), await site.post(path, json)];
    expect([answer.status, answer.body]).toEqual([400, ofSmall.body]);
    expect(await counts()).toEqual(before);
    expect(before).not.toEqual([]);
    // After a refusal, a route checks its next bodies itself.
    if (path === 'bare') for (let sent = 0; sent < UNCHECKED_PAUSE; sent++) await site.post(path, large('{}'));
  }
  expect([...site.notes('bad'), ...site.notes('beside')]).toEqual([]);
});

test('a body that the thread leaves to the host costs no attempt', async () => {
  const { text } = await site.post('wide', large('{"tag":"wide","more":-0}'));
  expect(text).toContain('"more":0');
  expect(site.notes('wide')).toMatchObject([{ attempt: 1 }]);
});

test('a call that fails is retried, and a run that fails is written down with the decoded body', async () => {
  expect((await site.post('flaky', large('{"tag":"flaky","until":2}'))).body).toEqual({ attempt: 2 });
  const { status, body: problem } = await site.post('fail', large('{"tag":"fails","unknown":1}'));
  expect(status).toBe(500);
  const history = await vi.waitFor(() => site.historyText(problem.runId), { timeout: 100_000, interval: 250 });
  expect(history).toContain('"body":{"tag":"fails","until":0,"size":3}');
  expect(history).not.toContain('"unknown":1');
});

import { expect, test } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { type HostProcess, serveForAll } from '../support/riser.ts';

// `Hold` keeps its thread and `Await` only its place, each until the test writes the file that it names.
const code = (prefix: string) => `import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { threadId } from 'node:worker_threads';
const isOpen = (gate) => existsSync(import.meta.dirname + '/../.' + gate);
export function ${prefix}Hold({ gate }, ctx) {
  ctx.log.info('holding ' + gate);
  while (!isOpen(gate)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
  return threadId;
}
export async function ${prefix}Await({ gate }, ctx) {
  ctx.log.info('awaiting ' + gate);
  while (!isOpen(gate)) await sleep(20);
  return threadId;
}
export const ${prefix}Quick = async () => threadId;`;

const dir = new Project({
  ...plugin('wide', code('Wide'), { threads: 2 }),
  ...plugin('single', code('Single'), { threads: 1 }),
  ...plugin('narrow', code('Narrow'), { concurrency: 2, queue: 3 }),
});
let host: HostProcess;
serveForAll(dir, (started) => (host = started));

const open = (gate: string) => dir.write({ [`plugins/.${gate}`]: '' });
const count = (message: string) => host.logs.filter(({ msg }) => msg === message).length;
const many = (times: number, name: string, input: object) =>
  Array.from({ length: times }, () => host.call(name, input));

test('one thread runs many async calls at once, and a quick call does not wait for them', async () => {
  const slow = many(100, 'SingleAwait', { gate: 'async' });
  expect((await host.call('SingleQuick')).status).toBe(200);
  await expect.poll(() => count('awaiting async')).toBe(100);
  open('async');
  expect(new Set((await Promise.all(slow)).map(({ body }) => body)).size).toBe(1);
});

test('calls behind one that blocks its thread go to another', async () => {
  const blocking = host.call('WideHold', { gate: 'one' });
  await host.logged('holding one');
  const quick = await Promise.all(many(10, 'WideQuick', {}));
  open('one');
  const blockedThread = (await blocking).body;
  for (const { status, body } of quick) expect([status, body === blockedThread]).toEqual([200, false]);
});

test("a saturated plugin stays within its threads and leaves the others' free", async () => {
  const blocking = many(6, 'WideHold', { gate: 'all' });
  await expect.poll(() => count('holding all')).toBe(2);
  expect((await host.call('SingleQuick')).status).toBe(200);
  expect(await host.plugin('wide')).toMatchObject({ threads: 2 });
  open('all');
  expect((await Promise.all(blocking)).map(({ status }) => status)).toEqual([200, 200, 200, 200, 200, 200]);
});

test('past its concurrency calls wait, and past its queue they get a 503 at once', async () => {
  const running = many(2, 'NarrowAwait', { gate: 'full' });
  await expect.poll(() => count('awaiting full')).toBe(2);
  const queued = many(3, 'NarrowAwait', { gate: 'full' });
  await expect.poll(async () => (await host.plugin('narrow')).calls).toBe(5);

  const { body, headers } = await host.call('NarrowQuick');
  expect(body).toMatchObject({ status: 503, code: 'overloaded', retryable: true });
  expect(headers.get('retry-after')).toBe('1');
  expect(count('awaiting full')).toBe(2);
  open('full');
  expect((await Promise.all([...running, ...queued])).map(({ status }) => status)).toEqual([200, 200, 200, 200, 200]);
});

test('a call whose deadline passes while it waits never runs, and does not cost the call before it', async () => {
  const blocking = host.call('SingleHold', { gate: 'first' });
  await host.logged('holding first');
  const late = await host.call('SingleAwait', { gate: 'never' }, { timeout: '200ms' });
  expect(late.body).toMatchObject({ status: 504, detail: expect.stringContaining('waited for its turn') });
  open('first');
  expect((await blocking).status).toBe(200);
  await host.call('SingleQuick');
  expect(count('awaiting never')).toBe(0);
});

test('a call that times out does not end a thread that another call is rightly using', async () => {
  const waiting = host.call('SingleAwait', { gate: 'shared' }, { timeout: '2s' });
  await host.logged('awaiting shared');
  const computing = host.call('SingleHold', { gate: 'shared' });
  expect((await waiting).status).toBe(504);
  // Well past the grace, after which a thread that is to blame would have been ended.
  await new Promise((resolve) => setTimeout(resolve, 2500));
  open('shared');
  expect((await computing).status).toBe(200);
});

import { once } from 'node:events';
import { symlinkSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { activity, sharedHistoryOfTest, Source } from '../host/loading/support.ts';
import { riser, serve } from '../support/riser.ts';

const BROKEN = { Get: activity({ id: { type: 'integer' } }) };

/** Another machine's copy of the project, with a cache of its own. A link to nowhere is unwritable even for root. */
function readOnlyCopy(source: Source, descriptor = {}) {
  const made = source.project(descriptor);
  symlinkSync(made.path('no/such/folder'), made.path('contracts'));
  return made.dir;
}

test('hosts with a read-only project share one history, and its last contract', async () => {
  const { options, count } = sharedHistoryOfTest();
  const source = new Source().publish({ Get: activity() }, { memo: 1 });
  const [first, second] = await Promise.all(
    [1, 2].map(() => serve(readOnlyCopy(source), { ...options, args: ['--strict'] })),
  );
  expect(await count()).toBe(1);

  source.publish({ Get: activity({ id: { type: 'string' }, extra: { type: 'string' } }) }, { memo: 2 });
  await first.reload();
  await second.reload();
  expect((await second.request('/v1/activities/Get')).body).toMatchObject({
    revision: 2,
    revisions: [{ revision: 1 }, { revision: 2 }],
  });
  expect(await count()).toBe(2);
  await Promise.all([first.stop(), second.stop()]);

  source.publish(BROKEN, { memo: 3 });
  const [afterBreak, duringOutage] = await Promise.all(
    [source, new Source()].map((each) => serve(readOnlyCopy(each), options)),
  );
  expect(JSON.stringify((await afterBreak.plugin('learner')).problems)).toContain('input /id');
  for (const host of [afterBreak, duringOutage]) {
    expect((await host.call('Get', { id: 'a', extra: 'b' })).body).toMatchObject({
      input: { id: 'a', extra: 'b' },
      memo: 2,
    });
  }
  expect(await count()).toBe(2);
});

test('a host that started without Temporal is judged by the shared history once it is there', async () => {
  const { options } = sharedHistoryOfTest();
  await (await serve(readOnlyCopy(new Source().publish({ Get: activity() }, { memo: 'shared' })), options)).stop();

  let isUp = false;
  const [address, port] = options.temporal.split(':');
  const gate = createServer((socket) => {
    if (!isUp) return socket.destroy();
    pipeline(socket, connect(Number(port), address), socket, () => {});
  });
  await once(gate.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void gate.close());
  const temporal = `127.0.0.1:${(gate.address() as AddressInfo).port}`;
  const host = await serve(readOnlyCopy(new Source().publish(BROKEN, { memo: 'own' })), {
    ...options,
    temporal,
    until: 'loaded',
  });
  expect((await host.plugin('learner')).notes).toEqual([
    expect.stringContaining('The history in Temporal cannot be used'),
  ]);

  isUp = true;
  await host.logged(/refused/);
  expect((await host.call('Get')).body.memo).toBe('shared');
});

test('a history in a newer format refuses the plugin, and a declared contract must still be recorded', async () => {
  const { options, client, idOf } = sharedHistoryOfTest();
  await client.workflowService.startWorkflowExecution({
    namespace: 'default',
    requestId: options.service,
    workflowId: idOf(1),
    workflowType: { name: 'RiserLearned' },
    taskQueue: { name: options.service + '.learned' },
    input: { payloads: [{ metadata: { format: Buffer.from('2') } }] },
  });
  const source = new Source().publish({ Get: activity() });
  const [newer, declaring] = await Promise.all([
    serve(readOnlyCopy(source), options),
    serve(readOnlyCopy(source, { activities: { Own: {} } })),
  ]);
  expect(await newer.plugin('learner')).toMatchObject({ status: 'refused', problems: [{ remedy: 'Upgrade Riser.' }] });
  expect((await declaring.plugin('learner')).problems[0].message).toContain('The contract of Own is not recorded');
});

test('an operator follows a break that only Temporal could refuse: pull, retire and accept', async () => {
  const { options } = sharedHistoryOfTest();
  const source = new Source().publish({ Get: activity(), Put: activity() });
  await (await serve(readOnlyCopy(source), options)).stop();

  source.publish(BROKEN);
  const { dir } = source.project();
  const contracts = (...args: string[]) => riser(['contracts', ...args, '--dir', dir, '--json']);
  const pulled = await contracts('pull', 'learner', '--temporal', options.temporal, '--service', options.service);
  expect(pulled.json().recorded).toMatchObject([{ name: 'Get' }, { name: 'Put' }]);
  expect((await contracts('retire', 'Put', '--reason', 'gone upstream')).status).toBe(0);
  expect((await contracts('accept', 'Get', '--reason', 'ids are numbers now')).status).toBe(0);

  const host = await serve(dir, { ...options, args: ['--strict'] });
  expect((await host.call('Get', { id: 7 })).body.input).toEqual({ id: 7 });
});

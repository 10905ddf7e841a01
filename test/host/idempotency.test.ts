import { randomBytes } from 'node:crypto';
import { startHost } from 'riser-host';
import { expect, onTestFinished, test } from 'vitest';
import { startForAll } from '../support/riser.ts';
import { temporalAddress } from '../support/temporal.ts';
import { Service, workflowPlugin } from '../workflows/support.ts';

const HANDLERS = `import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export const Pay = () => ({ receipt: randomUUID() });
export const Mail = Pay;
export async function Waits(_input, { log, plugin }) {
  log.info('waiting');
  while (!existsSync(plugin.folder + '/../../go')) await sleep(20);
  return Pay();
}`;

const WORKFLOWS = `export const Counts = async ({ left }) => (left > 0 ? wf.continueAsNew({ left: left - 1 }) : { id: wf.uuid4() });`;

const text = { type: 'string' };
const mail = { type: 'object', properties: { to: text, email: { ...text, 'x-renamed-from': 'to' } } };
const descriptor = { workflows: { Counts: { expose: 'activity' } }, activities: { Mail: { input: mail } } };
const service = new Service(workflowPlugin('till', WORKFLOWS, descriptor, HANDLERS));
const env = { BACKPLANE_TEMPORAL_ENCRYPTION_KEY: randomBytes(32).toString('base64') };

const REUSED = { status: 422, code: 'key-reused', retryable: false };
const run = async (name: string, key: string, input: unknown) =>
  (await service.host.run(name, input, { headers: { 'idempotency-key': key } })).body;

// Payloads are sealed, so two equal inputs differ in what Temporal holds.
startForAll(service, { env });

test('a used key with another input is refused, and neither input is shown', async () => {
  const first = await run('Pay', 'order-1', { card: 'first-card' });
  const refusal = await run('Pay', 'order-1', { card: 'second-card' });
  expect(refusal).toMatchObject({ ...REUSED, detail: expect.stringMatching(/"order-1".*Pay.*another input/) });
  expect(JSON.stringify(refusal)).not.toContain('-card');
  expect(await run('Pay', 'order-1', { card: 'first-card' })).toEqual(first);
});

test('the same input, written in another way, gets the first result', async () => {
  const first = await run('Pay', 'spaced', '{"a":[1,"é"],"b":9007199254740993}');
  expect(await run('Pay', 'spaced', '{ "b": 9007199254740993,\n"a": [1.0, "\\u00e9"] }')).toEqual(first);
  expect(await run('Pay', 'spaced', '{"a":[1,"é"],"b":9007199254740992}')).toMatchObject(REUSED);
  expect(await run('Pay', 'empty', '')).toEqual(await run('Pay', 'empty', '{}'));
});

test('a call that still runs holds its key', async () => {
  const first = run('Waits', 'open', { cents: 1 });
  await service.host.logged('waiting');
  const other = run('Waits', 'open', { cents: 2 });
  // A host that takes it for a repeat waits for the first call.
  const release = setTimeout(() => service.project.write({ go: '' }), 20_000);
  expect(await other).toMatchObject(REUSED);
  clearTimeout(release);
  service.project.write({ go: '' });
  expect(await first).toHaveProperty('receipt');
});

test('a workflow is compared by the input of its first run', async () => {
  const first = await run('Counts', 'counted', { left: 1 });
  expect(await run('Counts', 'counted', { left: 1 })).toEqual(first);
  expect(await run('Counts', 'counted', { left: 0 })).toMatchObject(REUSED);
});

test('the client and the command report it, and a field under both its names is the same field', async () => {
  const first = await run('Mail', 'mail', { email: 'a@b.co' });
  expect((await service.cli('call', 'Mail', '{"email":"a@b.co"}', '--key', 'mail')).json()).toEqual(first);
  const refused = await service.cli('call', 'Mail', '{"email":"c@d.co"}', '--key', 'mail');
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining('another input') });
  await expect(service.client.run('Mail', {}, { idempotencyKey: 'mail' })).rejects.toMatchObject(REUSED);
});

test('another host, an embedded one, knows the key', async () => {
  const first = await run('Pay', 'shared', { cents: 1 });
  const settings = { dir: service.project.dir, service: service.name, temporal: temporalAddress(), env };
  const host = await startHost({ ...settings, port: false, publicPort: 0, logLevel: 'error' });
  onTestFinished(() => host.stop());
  await host.ready;
  await expect(host.run('Pay', { cents: 2 }, { idempotencyKey: 'shared' })).rejects.toMatchObject(REUSED);
  expect(await host.run('Pay', { cents: 1 }, { idempotencyKey: 'shared' })).toEqual(first);
});

import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { createClient } from '../../src/client/index.ts';
import { record } from '../schema/decoders.ts';
import { plugin, project } from '../support/project.ts';
import { riser, serve } from '../support/riser.ts';

const CLIENT_ENTRY = fileURLToPath(new URL('../../src/client/index.ts', import.meta.url));
const text = { type: 'string' };
const id = { type: 'integer', 'x-bigint': true };
const state = { enum: ['sent'] };
const OLD = record({ id, mail: text, state: text });
const NEW = record({
  id,
  mail: text,
  state: text,
  email: { ...text, 'x-renamed-from': 'mail' },
  dryRun: { type: 'boolean', 'x-critical': true },
  tries: { type: 'integer', default: 3 },
});

const mailPlugin = (input, output = input) =>
  plugin('mail', 'export const Send = (input) => input;', { activities: { Send: { input, output } } });

/** The client that `riser types` writes for these contracts, connected to a host. */
async function generatedClient(files, url) {
  const caller = project(files);
  expect((await riser(['types', '--dir', caller.dir])).status).toBe(0);
  const code = readFileSync(caller.path('client.gen.ts'), 'utf8');
  caller.write({ 'linked.ts': code.replace("'riser-host/client'", JSON.stringify(CLIENT_ENTRY)) });
  return (await import(caller.path('linked.ts'))).createClient({ url });
}

test('a new client works with an old host, as far as that is safe', async () => {
  const host = await serve(project(mailPlugin(OLD)).dir);
  const client = await generatedClient(mailPlugin(NEW), host.url);

  expect(await client.call('Send', { id: 2n ** 63n + 1n, email: 'a@b.co' })).toEqual({
    id: 2n ** 63n + 1n,
    mail: 'a@b.co',
    email: 'a@b.co',
    state: '',
    dryRun: false,
    tries: 3,
  });
  await expect(client.call('Send', { dryRun: true })).rejects.toMatchObject({
    code: 'not-understood',
    retryable: true,
  });
});

test('an old client works with a new host, and says when an answer does not fit it', async () => {
  const host = await serve(project(mailPlugin(NEW)).dir);
  const client = await generatedClient(mailPlugin(OLD, record({ mail: text, state })), host.url);

  expect(await client.call('Send', { mail: 'a', state: 'sent' })).toEqual({ mail: 'a', state: 'sent' });
  await expect(client.call('Send', { state: 'lost' })).rejects.toMatchObject({
    code: 'bad-output',
    violations: [{ path: '/state' }],
  });
  const current = await generatedClient(mailPlugin(NEW), host.url);
  expect(await current.call('Send', { dryRun: true })).toMatchObject({ dryRun: true });
});

test('the plain client keeps big integers exact, and sends nothing that JSON would mangle', async () => {
  const host = await serve(project(mailPlugin(OLD)).dir);
  const client = createClient({ url: host.url });

  expect(await client.call('Send', { id: 2n ** 53n + 1n })).toMatchObject({ id: 2n ** 53n + 1n });
  expect(await client.call('Send', { id: 5n })).toMatchObject({ id: 5 });
  await expect(client.call('Send', { id: NaN })).rejects.toMatchObject({
    code: 'bad-input',
    violations: [{ path: '/id' }],
  });
});

import { cpSync, existsSync, readFileSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { compilerErrors } from '../schema/compiler.ts';
import { record } from '../schema/decoders.ts';
import { plugin, project } from '../support/project.ts';
import { riser, serve } from '../support/riser.ts';

const text = { type: 'string' };
const TYPES = 'plugins/mail/types.gen.ts';
const CODE = `
  import type { SendInput, SendOutput } from './types.gen.ts';
  export const Send = (input: SendInput): SendOutput => ({ id: input.to.trim() });
  export const Sweep = () => {};`;

const mail = (fields, more = {}) =>
  plugin('mail', CODE, {
    prefix: 'Mail',
    activities: { Send: { input: record(fields), output: record({ id: text }) }, Sweep: { private: true }, ...more },
  });
const contentOf = (made, file) => readFileSync(made.path(file), 'utf8');

test('writes handler types and a client of the public activities, and only what has changed', async () => {
  const made = project(mail({ to: text }));
  const types = async () =>
    (await riser(['types', '--dir', made.dir, '--json'])).json().files.map((file) => file.changed);

  expect(await types()).toEqual([true, true]);
  expect(compilerErrors(made)).toBe('');
  expect(contentOf(made, 'client.gen.ts')).toContain('MailSend: { input: MailSendInput');
  expect(contentOf(made, 'client.gen.ts')).not.toContain('Sweep');

  const { mtimeMs } = statSync(made.path(TYPES));
  expect(await types()).toEqual([false, false]);
  expect(statSync(made.path(TYPES)).mtimeMs).toBe(mtimeMs);

  made.write(mail({ recipient: text }));
  expect(await types()).toEqual([true, true]);
  expect(compilerErrors(made)).toContain("Property 'to' does not exist");
});

test('a handler that is not written yet has types, and a broken descriptor is reported', async () => {
  const made = project(mail({ to: text }, { Later: { input: record({}) } }));
  expect((await riser(['types', '--dir', made.dir])).status).toBe(0);
  expect(contentOf(made, TYPES)).toContain('LaterInput');

  made.write(mail({ to: { tpye: 'string' } }));
  const { status, stdout } = await riser(['types', '--dir', made.dir]);
  expect(status).toBe(1);
  expect(stdout).toContain('did you mean "type"');
  expect(contentOf(made, 'client.gen.ts')).toContain('MailLater');
});

test('a running host gives the same client as its folder', async () => {
  const made = project(mail({ to: text, key: { ...text, default: 'hunter2', 'x-secret': true, 'x-critical': true } }));
  const host = await serve(made.dir);
  expect((await riser(['types', '--url', host.url, '--out', made.path('app/api.ts')])).status).toBe(0);
  expect(existsSync(made.path(TYPES))).toBe(false);

  await riser(['types', '--dir', made.dir]);
  expect(contentOf(made, 'app/api.ts')).toBe(contentOf(made, 'client.gen.ts'));
});

test('riser dev keeps them fresh', async () => {
  const made = project(mail({ to: text }));
  const host = await serve(made.dir, { command: 'dev' });
  await host.logged('types written');
  const since = host.logs.length;

  made.write(mail({ to: text, subject: text }));
  await host.logged('types written', since);
  expect(contentOf(made, TYPES)).toContain('subject: string');
  expect(contentOf(made, 'client.gen.ts')).toContain('subject?: string');
});

test('the committed types of the example plugins are current', async () => {
  const made = project();
  cpSync(new URL('../../plugins', import.meta.url), made.path('plugins'), { recursive: true });
  const { files } = (await riser(['types', '--dir', made.dir, '--json'])).json();
  expect(files.filter((file) => file.changed).map(({ file }) => file)).toEqual([
    made.path('client.gen.ts'),
    made.path('workflows.gen.ts'),
  ]);
});

import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { plugin, Project, project } from '../support/project.ts';
import { type HostProcess, riser, serveForAll } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';

describe('with a host', () => {
  const service = uniqueQueue();
  const dir = new Project({
    ...plugin(
      'kit',
      'export const Key = (_input, ctx) => ({ key: ctx.info.key });\nexport const Raw = (bytes) => bytes;\nexport const Wipe = (_input, ctx) => ctx.info.metadata;',
      {
        activities: {
          Key: {
            description: 'Tells its \u001b[31mkey.\nSecond line.',
            input: { properties: { n: { type: 'integer' } } },
          },
          Raw: { raw: true },
          Wipe: { input: { properties: { dryRun: { type: 'boolean', 'x-critical': true } } } },
        },
      },
    ),
    'plugins/broken/plugin.yaml': 'activites: {}',
    'input.json': '\ufeff{"from":"file"}\r\n',
  });
  let host: HostProcess;
  serveForAll(dir, (started) => (host = started), {
    temporal: temporalAddress(),
    service,
    env: { RISER_TOKEN: 'op', RISER_CALL_TOKEN: 'call' },
  });
  const command = (args: string[], input?: string, env: object = { RISER_TOKEN: 'op' }) =>
    riser([...args, '--url', host.url], { cwd: dir.dir, input, env: { ...env } });

  test('ls lists activities and refusals, as text without control characters and as JSON', async () => {
    const { stdout } = await command(['ls']);
    expect(stdout).toMatch(/^Key +kit +Tells its key\.$/m);
    expect(stdout).toContain('plugins/broken/plugin.yaml:1:1: Unknown key "activites"');
    expect((await command(['ls', '--json'])).json()).toMatchObject({
      activities: [{ name: 'Key' }, { name: 'Raw' }, { name: 'Wipe' }],
    });
    expect(await command(['ls'], '', { RISER_CALL_TOKEN: 'call' })).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('Key'),
    });
    expect(await command(['ls'], '', {})).toMatchObject({ status: 1, stderr: expect.stringContaining('token') });
  });

  test('reload exits 1 while a plugin is refused, and says why', async () => {
    expect(await command(['reload'])).toMatchObject({
      status: 1,
      stdout: expect.stringContaining('Unknown key "activites"'),
    });
  });

  test('show gives the contract', async () => {
    expect((await command(['show', 'Key'])).stdout).toMatch(/Input\n[^]*type: integer[^]*Output\n {2}any JSON/);
    expect((await command(['show', 'Key', '--json'])).json()).toMatchObject({
      name: 'Key',
      revisions: [{ revision: 1 }],
    });
    expect(await command(['show', 'Kye'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('did you mean Key?'),
    });
  });

  test('call goes through Temporal, and --direct does not', async () => {
    expect((await command(['call', 'Key', '--key', 'k'])).json()).toEqual({ key: `${service}/Key/k` });
    expect((await command(['call', 'Key', '--key', 'k', '--direct'])).json()).toEqual({ key: 'k' });
  });

  test('a durable call lists the critical fields that it sets', async () => {
    expect((await command(['call', 'Wipe', '{"dryRun":true}'])).json()).toEqual({ 'must-understand': '/dryRun' });
  });

  test('call reads a file or standard input, and keeps every digit', async () => {
    expect((await command(['call', 'Raw', '@input.json', '--direct'])).json()).toEqual({ from: 'file' });
    expect((await command(['call', 'Raw', '-', '--direct'], '[9007199254740993]')).stdout).toContain(
      '9007199254740993',
    );
  });

  test('a failed call exits 1 with the cause', async () => {
    const args = ['call', 'Key', '{"n":"x"}', '--direct'];
    expect(await command(args)).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('/n ') });
    expect((await command([...args, '--json'])).json()).toMatchObject({
      code: 'bad-input',
      violations: [{ path: '/n' }],
    });
  });
});

test('with no host, a command says how to start one', async () => {
  expect(await riser(['ls', '--url', 'http://127.0.0.1:1'])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('riser dev'),
  });
});

test.for([[[]], [['launch']], [['show']], [['serve', '--port', 'x']], [['call', 'A', '--timeout', '5']]])(
  '%j is wrong usage',
  async ([args]) => {
    expect((await riser(args)).status).toBe(2);
  },
);

test('init and new make plugins and a flow that load and pass their own tests, and overwrite nothing', async () => {
  const dir = project({ 'package.json': '{ "name": "mine" }', '.gitignore': '/node_modules' });
  expect((await riser(['init'], { cwd: dir.dir })).status).toBe(0);
  expect((await riser(['new', 'send-mail', '--dir', dir.dir])).stdout).toContain('riser call SendMail');
  expect((await riser(['new', 'send-mail', '--dir', dir.dir])).status).toBe(1);
  expect((await riser(['new', '../escape', '--dir', dir.dir])).status).toBe(1);
  expect(readFileSync(dir.path('package.json'), 'utf8')).toBe('{ "name": "mine" }');
  expect(readFileSync(dir.path('.gitignore'), 'utf8')).toBe('/node_modules\n.riser/\n');

  const report = (await riser(['check', '--write', '--json', '--dir', dir.dir])).json();
  expect(report).toMatchObject({ ok: true, plugins: [{ activities: ['Hello'] }, { activities: ['SendMail'] }] });

  mkdirSync(dir.path('node_modules'));
  symlinkSync(fileURLToPath(new URL('../..', import.meta.url)), dir.path('node_modules/riser-host'));
  const { stdout } = await promisify(execFile)(process.execPath, ['--test', '--test-reporter=tap'], { cwd: dir.dir });
  expect(stdout).toMatch(/# pass 6\n# fail 0/);

  dir.remove('plugins/hello');
  expect((await riser(['check', '--dir', dir.dir])).stdout).toContain('riser contracts retire Hello');
});

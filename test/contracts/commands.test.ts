import { describe, expect, test } from 'vitest';
import { plugin, type Project, project } from '../support/project.ts';
import { riser } from '../support/riser.ts';
import { additive, breaking, first, mail, neighbour, recorded } from './support/mail.ts';

const runIn =
  (dir: Project) =>
  (line: string, ...more: string[]) =>
    riser([...line.split(' '), ...more], { cwd: dir.dir });

describe('riser diff', () => {
  const files = {
    'old.yaml': 'type: object\nproperties:\n  n: { $ref: ./count.json }\n',
    'count.json': '\uFEFF{ "type": "integer" }\r\n',
    'new.json': { type: 'object', properties: { n: { type: 'number' }, note: { type: 'string' } } },
    'typo.yaml': 'type: object\nrequried: [n]\n',
  };

  test('shows a break with its witness, and exits 1', async () => {
    const { status, stdout } = await runIn(project(files))('diff old.yaml new.json --as output');
    expect(status).toBe(1);
    expect(stdout.split('\n')).toEqual([
      '✗ /n  Now also allows fractions. type',
      '    witness  {"n":0.5}',
      '    before   refused: /n must be an integer, without a fraction',
      '    after    accepted',
      '    remedy   Keep this field as it was, and add a new one with the new rule.',
      '',
      '+ /note  A field was added. field-added',
      '',
      'breaking: existing callers can fail or misread (1 breaking change, 1 additive change)',
      '',
    ]);
  });

  test('prints JSON, and exits 0 when the change is only ordered', async () => {
    const { status, json } = await runIn(project(files))('diff old.yaml new.json --as input --json');
    expect(status).toBe(0);
    expect(json()).toMatchObject({
      verdict: 'ordered',
      findings: [
        { path: '/n', rule: 'type', verdict: 'ordered', message: 'Now also allows fractions.' },
        { path: '/note', verdict: 'additive' },
      ],
    });
  });

  test('tells wrong usage from a file that it cannot use', async () => {
    const run = runIn(project(files));
    expect((await run('diff old.yaml new.json')).status).toBe(2);
    expect(await run('diff old.yaml gone.json --as input')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('gone.json'),
    });
    expect((await run('diff typo.yaml typo.yaml --as input')).stderr).toContain('typo.yaml:2');
    expect((await run('diff typo.yaml typo.yaml --as input --imported')).stdout).toContain('additive');
  });
});

describe('riser contracts', () => {
  test('lists activities, their histories, and the change between any two revisions', async () => {
    const run = runIn(await recorded({ ...first, ...neighbour }, additive));
    expect((await run('contracts')).stdout).toMatch(/^ACTIVITY.*\nPing +1 +net .* new\nSend +2 +mail .* additive\n$/);
    expect((await run('contracts --json')).json().activities[1]).toMatchObject({ name: 'Send', revision: 2 });
    expect((await run('contracts history Send --json')).json().revisions).toHaveLength(2);
    expect(await run('contracts diff Send 1')).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('+ input /cc'),
    });
    expect((await run('contracts diff Send 2 1 --json')).json()).toMatchObject({ verdict: 'breaking' });
    expect((await run('contracts diff Send 3')).stderr).toContain('no revision 3');
    expect((await run('contracts history Sned')).stderr).toContain('Did you mean Send?');
  });

  test('accepts a break, with a reason', async () => {
    const dir = await recorded(first);
    const run = runIn(dir);
    expect((await run('contracts accept Send --reason none')).stderr).toContain('nothing to accept');
    dir.write(breaking);
    expect(await run('contracts diff Send')).toMatchObject({
      status: 1,
      stdout: expect.stringContaining('✗ input /to'),
    });
    expect((await run('contracts accept Send')).status).toBe(2);
    expect((await run('contracts accept Send --reason ...')).status).toBe(2);
    const accepted = await run('contracts accept Send --reason', 'no caller is left');
    expect(accepted.stdout).toContain('Commit contracts/Send/0002.json');
    expect((await run('check')).status).toBe(0);
    expect((await run('contracts history Send')).stdout).toContain('accepted break: no caller is left');
  });

  test('accepts a break in a contract that is learned', async () => {
    const learning = (type: string) =>
      plugin(
        'shop',
        `export const describe = () => ({ activities: { Buy: { input: { type: '${type}' } } } });\nexport const handle = () => ({});`,
      );
    const dir = await recorded(learning('string'));
    const run = runIn(dir);
    dir.write(learning('integer'));
    expect((await run('check')).stdout).toContain('riser contracts accept Buy');
    expect((await run('contracts accept Buy --reason upstream')).status).toBe(0);
    expect((await run('check')).status).toBe(0);
  });

  test('retires an activity, so that its plugin may go', async () => {
    const dir = await recorded({ ...first, ...neighbour });
    const run = runIn(dir);
    dir.remove('plugins/net');
    expect((await run('check')).stdout).toContain('riser contracts retire Ping --reason');
    expect((await run('contracts retire Ping --reason unused --json')).json().recorded).toMatchObject([
      { revision: 2 },
    ]);
    expect((await run('check')).status).toBe(0);
    expect((await run('contracts retire Ping --reason again')).stderr).toContain('already retired: unused');
  });

  test('decides nothing on a damaged history', async () => {
    const dir = await recorded(first);
    dir.write({ ...breaking, 'contracts/Send/0001.json': '' });
    for (const line of ['', ' retire Send --reason x', ' accept Send --reason x']) {
      const { status, stdout, stderr } = await runIn(dir)(`contracts${line}`);
      expect([status, stdout + stderr]).toEqual([1, expect.stringContaining('Revision 1 of Send is damaged')]);
    }
  });

  test('masks the default of a secret', async () => {
    const run = runIn(await recorded(mail({ key: { type: 'string', 'x-secret': true, default: 'hunter' } })));
    const { stdout } = await run('contracts history Send --json');
    expect(stdout).toContain('x-secret');
    expect(stdout).not.toContain('hunter');
  });
});

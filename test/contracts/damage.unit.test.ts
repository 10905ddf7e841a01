import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { project, taking, text } from './support/project.ts';

const Send = taking({ to: text });
const Ping = taking({});

async function recordedAndEdited(edit: (text: string) => string) {
  const made = project();
  await made.load({ Send });
  await made.load({ Ping }, { plugin: 'net' });
  const file = join(made.dir, 'Send', '0001.json');
  writeFileSync(file, edit(readFileSync(file, 'utf8')));
  return { ...made, file };
}

describe('a damaged history', () => {
  it.each<[string, (text: string) => string, string]>([
    ['empty', () => '', 'cut short'],
    ['cut short', (it) => it.slice(0, -40), 'cut short'],
    ['not an object', () => 'null', 'does not hold a revision'],
    ['without a format', (it) => it.replace('"format": 1,', ''), 'a field is missing'],
    ['without an owner', (it) => it.replace('"plugin"', '"owner"'), 'a field is missing'],
    ['in conflict', (it) => `<<<<<<< HEAD\n${it}=======\n${it}>>>>>>> other\n`, 'merge conflict'],
    ['from a later release', (it) => it.replace('"format": 1', '"format": 2'), 'Upgrade Riser'],
    ['edited', (it) => it.replace('"to"', '"recipient"'), 'edited after it was recorded'],
    ['of another activity', (it) => it.replace('"Send"', '"SEND"'), 'misplaced'],
  ])('refuses its plugin, and no other, when a file is %s', async (_, edit, expected) => {
    const { load, file } = await recordedAndEdited(edit);
    const damaged = readFileSync(file, 'utf8');
    const { refusal, problems } = await load({ Send });
    expect(refusal).toContain(expected);
    expect(problems[0]?.file).toBe(file);
    expect(readFileSync(file, 'utf8')).toBe(damaged);
    expect((await load({ Ping }, { plugin: 'net' })).refusal).toBe('');
  });

  it('refuses an owner that no longer declares the activity', async () => {
    const { load, history } = await recordedAndEdited((it) => it.slice(0, -40));
    expect(history().ownerOf('Send')).toBe('mail');
    expect((await load({ Other: Ping })).refusal).toContain('cut short');
  });

  it('is reported even when its owner cannot be told', async () => {
    const { history, file } = await recordedAndEdited(() => '');
    expect(history().damage()).toMatchObject([{ file }]);
  });

  it('includes one with a gap', async () => {
    const { dir, load } = project();
    await load({ Send });
    await load({ Send }, { plugin: 'post' });
    rmSync(join(dir, 'Send', '0001.json'));
    expect((await load({ Send }, { plugin: 'post' })).refusal).toContain('Revision 1 of Send is missing');
  });
});

describe('a sound history', () => {
  const reversed = (_: string, value: unknown) =>
    typeof value === 'object' && value !== null ? Object.fromEntries(Object.entries(value).reverse()) : value;

  it.each<[string, (text: string) => string]>([
    ['CRLF', (it) => it.replaceAll('\n', '\r\n')],
    ['a byte order mark', (it) => `\uFEFF${it}`],
    ['tabs and reordered keys', (it) => JSON.stringify(JSON.parse(it), reversed, '\t')],
  ])('reads the same when saved with %s', async (_, edit) => {
    const { load } = await recordedAndEdited(edit);
    expect(await load({ Send }, { record: false })).toMatchObject({ problems: [], unrecorded: [] });
  });

  it('may have other files beside it', async () => {
    const { dir, load, history } = await recordedAndEdited((it) => it);
    writeFileSync(join(dir, 'README'), 'Recorded by Riser.');
    writeFileSync(join(dir, 'Send', '.left-by-a-killed-host.tmp'), '{');
    cpSync(join(dir, 'Send', '0001.json'), join(dir, 'Send', '0001.json.orig'));
    mkdirSync(join(dir, 'NeverFinished'));
    expect((await load({ Send })).refusal).toBe('');
    expect(history().activities()).toEqual(['Ping', 'Send']);
  });
});

import { cpSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { History } from '../../src/contracts/history.ts';
import { admit } from '../../src/contracts/gate.ts';
import { project, taking, text } from './support/project.ts';

const Send = taking({ to: text });
const Track = taking({ id: text });

describe('recording', () => {
  it('records a new activity once, and the snapshot shows it', async () => {
    const { load, history } = project();
    const snapshot = history();
    const candidate = { plugin: 'mail', version: '1.0.0', contracts: new Map([['Send', Send]]) };
    const admission = await admit(snapshot, candidate, { record: true, others: new Map() });
    expect(admission).toEqual({ problems: [], notes: [], unrecorded: [], revisions: new Map([['Send', 1]]) });
    expect(snapshot.ownerOf('Send')).toBe('mail');
    expect(snapshot.plugins()).toEqual(['mail']);

    await load({ Send }, { version: '1.0.1' });
    expect(history().revisionsOf('Send')).toMatchObject([{ revision: 1, version: '1.0.0', contract: Send }]);
  });

  it('writes nothing unless asked to', async () => {
    const { dir, load } = project();
    expect(await load({ Send }, { record: false })).toMatchObject({ problems: [], unrecorded: ['Send'] });
    expect(existsSync(dir)).toBe(false);
  });

  it('takes no notice of the order of keys', async () => {
    const { load } = project();
    await load({ Send: taking({ a: text, b: text }) });
    expect((await load({ Send: taking({ b: text, a: text }) })).revisions.get('Send')).toBe(1);
  });

  it('refuses every plugin when contracts/ is not a folder', async () => {
    const { dir, load } = project();
    writeFileSync(dir, '');
    expect((await load({ Send })).refusal).toContain('cannot be read (ENOTDIR)');
  });

  it('gives any name a folder of its own on every disk, and a plain name its own spelling', async () => {
    const plain = ['GetUrl', 'chargeCard', 'greet_es', 'orders.charge', 'send-mail', '__proto__'];
    const odd = [
      'GetURL',
      'v1/charge',
      '../up',
      '.hidden',
      'end.',
      'nul',
      'a "b"',
      '\u00e9',
      'e\u0301',
      'x'.repeat(900),
    ];
    const contracts = Object.fromEntries([...plain, ...odd].map((name) => [name, Send]));
    const { dir, load } = project();
    expect((await load(contracts)).refusal).toBe('');

    const folders = readdirSync(dir);
    expect(folders.filter((folder) => !/^\w{1,60}~[\da-f]{12}$/.test(folder)).sort()).toEqual(plain.toSorted());
    expect(new Set(folders.map((folder) => folder.toLowerCase())).size).toBe(plain.length + odd.length);
    expect(History.read(dir).activities()).toEqual([...plain, ...odd].sort());
    expect(History.read(dir).damage()).toEqual([]);
    expect((await load({ ...contracts, GetURL: taking({}) })).refusal).toContain('GetURL');
  });

  it('refuses a name whose folder is illegible, or that has two', async () => {
    const { dir, load } = project();
    await load({ 'v1/send': Send });
    writeFileSync(join(History.read(dir).folderOf('v1/send'), '0001.json'), '{');
    expect((await load({ 'v1/send': Send })).refusal).toContain('is damaged');

    const [ours, theirs] = [project(), project()];
    await ours.load({ send: Send });
    await theirs.load({ Send, send: Send });
    cpSync(theirs.dir, ours.dir, { recursive: true });
    expect((await ours.load({ Send, send: Send })).refusal).toContain('has a second history');
  });
});

describe('ownership', () => {
  it('leaves a contested name with its owner', async () => {
    const { load } = project();
    await load({ Send });
    expect((await load({ Send }, { others: { Send: 'sms' } })).refusal).toBe('');
    expect((await load({ Send }, { plugin: 'sms', others: { Send: 'mail' } })).refusal).toContain('also declared');
  });

  it('lets an activity move to another plugin', async () => {
    const { load, history } = project();
    await load({ Send, Track });
    expect((await load({ Send }, { others: { Track: 'parcels' } })).refusal).toBe('');
    const moved = await load({ Track }, { plugin: 'parcels', others: { Send: 'mail' } });
    expect(moved.notes).toEqual(['Track moves from mail to parcels.']);
    expect(history().activitiesOf('mail')).toEqual(['Send']);
    expect(history().ownerOf('Track')).toBe('parcels');
  });

  it('lets a folder be renamed, but not lose an activity on the way', async () => {
    const { load, history } = project();
    await load({ Send, Track });
    expect((await load({ Send }, { plugin: 'post' })).refusal).toContain('riser contracts retire Track');
    expect((await load({ Send, Track }, { plugin: 'post' })).refusal).toBe('');
    expect(history().plugins()).toEqual(['post']);
  });
});

describe('a missing activity', () => {
  it('is a break, whichever was recorded first', async () => {
    const { load } = project();
    await load({ Send, Track });
    expect((await load({ Send })).refusal).toContain('riser contracts retire Track --reason');
    expect((await load({ Track })).refusal).toContain('riser contracts retire Send --reason');
    expect((await load({})).problems).toHaveLength(2);
  });

  it.each([
    ['no version', undefined, undefined, undefined],
    ['a version that never changes', '1.0.0', '1.0.0', '1.0.0'],
    ['the first version', '1.0.0', '1.10.0', '1.0.0'],
    ['a version that recorded nothing', '1.0.0', '1.10.0', '1.9.0'],
  ])('is a rollback when the plugin is as it was before, with %s', async (_, first, second, third) => {
    const { load } = project();
    await load({ Send }, { version: first });
    await load({ Send, Track }, { version: second });
    const back = await load({ Send }, { version: third });
    expect(back.refusal).toBe('');
    expect(back.notes).toEqual(['mail is rolled back to before Track was added: calls to Track fail.']);
    expect((await load({ Track }, { version: third })).refusal).toContain('retire Send');
  });

  it('is a break when the version has not gone back', async () => {
    const { load } = project();
    await load({ Send }, { version: '1.0.0' });
    await load({ Send, Track }, { version: '1.1.0' });
    expect((await load({ Send }, { version: '1.1.0' })).refusal).toContain('retire Track');
    expect((await load({ Send }, { version: '1.2.0' })).refusal).toContain('retire Track');
  });
});

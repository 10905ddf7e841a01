import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { acceptanceOf, recordDecision, retirementOf } from '../../src/contracts/decisions.ts';
import type { History } from '../../src/contracts/history.ts';
import type { Contract } from '../../src/schema/contract.ts';
import { project, taking, text } from './support/project.ts';

const first = taking({ to: text });
const second = taking({ to: text, cc: text });

function accept(history: History, contract: Contract) {
  const candidate = { plugin: 'mail', contracts: new Map([['Send', contract]]), learns: false };
  return recordDecision(history, acceptanceOf(history, candidate, 'Send', 'nobody sends it').revision);
}

describe('a changed contract', () => {
  it('is recorded with its verdict, and an ordered one is announced', async () => {
    const { load, history } = project();
    await load({ Send: first });
    expect((await load({ Send: second })).notes).toEqual([]);
    const ordered = await load({ Send: taking({ to: { type: ['string', 'integer'] }, cc: text }) });
    expect(ordered.notes).toEqual([expect.stringContaining('input /to: Now also allows integers')]);
    const verdicts = history()
      .revisionsOf('Send')
      .map(({ verdict }) => verdict);
    expect(verdicts).toEqual(['ordered', 'additive', 'ordered']);
  });

  it('warns once that the default of a secret is recorded, without showing it', async () => {
    const { load } = project();
    const key = { ...text, 'x-secret': true };
    expect((await load({ Send: taking({ key }) })).notes).toEqual([]);
    const defaulted = { Send: taking({ key, pass: { ...key, default: 'hunter2' } }) };
    const { notes } = await load(defaulted);
    expect(notes).toEqual([expect.stringContaining('Send gives a secret field a default')]);
    expect(notes[0]).not.toContain('hunter2');
    expect((await load(defaulted)).notes).toEqual([]);
  });

  it('is refused when it breaks, with a witness and the command that would settle it', async () => {
    const { load, history } = project();
    await load({ Send: first });
    const { refusal } = await load({ Send: taking({ to: text }, { required: ['to'] }), Track: first });
    expect(refusal).toContain('Send breaks callers of revision 1: input /to: It must now be given. (required)');
    expect(refusal).toContain('refused: /to is required');
    expect(refusal).toContain('riser contracts accept Send --reason');
    expect(history().activities()).toEqual(['Send']);
  });

  it('is judged against every revision, not only the newest', async () => {
    const { load } = project();
    const giving = (total): Contract => ({ ...first, output: { type: 'object', properties: { total } } });
    await load({ Send: giving({ type: 'integer' }) });
    // Narrowing takes the zero away, which is ordered. Only callers of the first revision rely on that zero.
    await load({ Send: giving({ type: 'integer', minimum: 1 }) });
    const { refusal } = await load({ Send: giving({ type: 'integer', minimum: 1, 'x-presence': 'explicit' }) });
    expect(refusal).toContain('breaks callers of revision 1: output /total');
  });
});

describe('a rollback', () => {
  it('is allowed, says what callers lose, and records nothing', async () => {
    const { load, history } = project();
    await load({ Send: first });
    await load({ Send: second });
    const back = await load({ Send: first });
    expect(back).toMatchObject({ problems: [], unrecorded: [], revisions: new Map([['Send', 1]]) });
    expect(back.notes).toEqual([expect.stringMatching(/from revision 2 to 1\..* lose: input \/cc/)]);
    expect(history().revisionsOf('Send')).toHaveLength(2);
  });

  it('does not free the next version from what was rolled back', async () => {
    const { load } = project();
    await load({ Send: first });
    await load({ Send: second });
    await load({ Send: first });
    expect((await load({ Send: taking({ to: text, bcc: text }) })).refusal).toContain('revision 2: input /cc');
  });

  it('may cross an accepted break', async () => {
    const { load, history } = project();
    await load({ Send: first });
    await accept(history(), taking({ to: { type: 'integer' } }));
    expect(await load({ Send: first })).toMatchObject({ problems: [], revisions: new Map([['Send', 1]]) });
  });
});

describe('an accepted break', () => {
  it('frees later versions from the revisions before it', async () => {
    const { load, history } = project();
    await load({ Send: second });
    await accept(history(), first);
    expect((await load({ Send: taking({ to: text, bcc: text }) })).revisions.get('Send')).toBe(3);
  });

  it('leaves the name of a removed field reserved, at any depth, until that is accepted too', async () => {
    const { load, history } = project();
    const listing = (item) => taking({ all: { type: 'array', items: { type: 'object', properties: item } } });
    await load({ Send: listing({ to: text, cc: text }) });
    await accept(history(), listing({ to: text }));
    await load({ Send: listing({ to: text, bcc: text }) });
    const reused = listing({ to: text, bcc: text, cc: { type: 'boolean' } });
    expect((await load({ Send: reused })).refusal).toMatch(/input \/all\/\*\/cc: .*revision 1.*\(reserved-name\)/);

    await accept(history(), reused);
    expect((await load({ Send: listing({ to: text, bcc: text, cc: { type: 'boolean' }, at: text }) })).refusal).toBe(
      '',
    );
  });
});

describe('a retired activity', () => {
  async function retired() {
    const made = project();
    await made.load({ Send: first, Track: second });
    await recordDecision(made.history(), retirementOf(made.history(), 'Track', 'unused'));
    return made;
  }

  it('may be dropped, or served a little longer', async () => {
    const { load, history } = await retired();
    expect((await load({ Send: first, Track: second })).notes).toEqual([expect.stringContaining('retired: unused')]);
    expect(history().ownerOf('Track')).toBeUndefined();
    expect(await load({ Send: first })).toMatchObject({ problems: [], notes: [] });
  });

  it('comes back only with a contract that its old callers can use', async () => {
    const { load, history } = await retired();
    expect((await load({ Track: first }, { plugin: 'parcels' })).refusal).toContain('input /cc');
    await load({ Track: taking({ to: text, cc: text, at: text }) }, { plugin: 'parcels' });
    expect(history().ownerOf('Track')).toBe('parcels');
  });
});

// These files are never regenerated: every later release must open them.
it('opens a history in format 1', async () => {
  const { dir, load, history } = project();
  cpSync(join(import.meta.dirname, 'fixtures/format-1/contracts'), dir, { recursive: true });
  expect(history().damage()).toEqual([]);
  expect(history().plugins()).toEqual(['post']);
  expect(history().revisionsOf('Send')).toMatchObject([
    { revision: 1, plugin: 'mail', version: '1.0.0', contract: first },
    { revision: 2, verdict: 'additive', contract: second },
    { revision: 3, acceptedBreak: 'nobody sends it' },
    { revision: 4, plugin: 'post' },
  ]);
  expect(history().revisionsOf('Track').at(-1)).toMatchObject({ retired: 'unused' });
  const back = await load({ Send: second }, { plugin: 'post', record: false });
  expect(back).toMatchObject({ problems: [], unrecorded: [], revisions: new Map([['Send', 2]]) });
});

import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { recordDecision, retirementOf } from '../../src/contracts/decisions.ts';
import type { Contract } from '../../src/schema/contract.ts';
import { compareContracts } from '../../src/schema/evolution/compare.ts';
import { readSchema } from '../../src/schema/read.ts';
import { project, text } from './support/project.ts';

const secret = { ...text, 'x-secret': true };
const big = { type: 'integer', 'x-bigint': true };
const ODD = 9007199254740993n;

function contract(properties: object, rest: object = {}, role = 'input'): Contract {
  const schema = readSchema({ type: 'object', properties, ...rest }, { origin: 'authored' });
  return { [role]: schema, relay: false, raw: false, private: false };
}

function filesIn(dir: string) {
  const names = readdirSync(dir, { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.json'));
  return names.sort().map((name) => readFileSync(join(dir, name), 'utf8'));
}

describe('a secret value', () => {
  const login = { type: 'object', properties: { user: text, key: secret } };
  const places: Record<string, Contract> = {
    'a default': contract({ key: { ...secret, default: 'hunter2' } }),
    'an example': contract({ key: { ...text, writeOnly: true, examples: ['hunter2'] } }),
    'a constant': contract({ key: { ...secret, const: 'hunter2' } }, {}, 'output'),
    'a long enum': contract({ key: { ...secret, enum: Array.from({ length: 99 }, (_, at) => `hunter2-${at}`) } }),
    'a number': contract({ key: { ...big, 'x-secret': true, default: 4711471147114711471n } }),
    "a parent's default": contract({ login: { ...login, default: { key: 'hunter2' } } }),
    "a parent's example": contract({ login }, { examples: [{ login: { key: 'hunter2' } }] }),
    "a parent's constant": contract({ login: { ...login, const: { user: 'ada', key: 'hunter2' } } }),
    'a key of a map': contract({ keys: { type: 'object', 'x-secret': true, default: { hunter2: true } } }),
    'a definition': contract(
      { key: { $ref: '#/$defs/key', 'x-secret': true } },
      { $defs: { key: { ...text, default: 'hunter2' } } },
    ),
  };

  it.for(Object.keys(places))('is not recorded as %s, and its plugin goes on matching', async (place) => {
    const { load, dir } = project();
    await load({ Send: places[place] });
    expect(filesIn(dir)).toEqual([expect.not.stringMatching(/hunter2|47114711/)]);
    expect(await load({ Send: places[place] }, { record: false })).toMatchObject({ refusal: '', unrecorded: [] });
  });

  it('leaves nothing in a file that two projects share, and so nothing to look up', async () => {
    const [first, second] = [project(), project()];
    for (const { load } of [first, second]) await load({ Send: places['a default'] });
    const [one, other] = [first, second].map(({ history }) => history().revisionsOf('Send')[0]);
    for (const key of ['checksum', 'release', 'contract']) expect(one[key]).not.toEqual(other[key]);
  });

  const fields: object[] = [
    { ...secret, default: 'hunter2' },
    { ...secret, default: 'hunter3' },
    { ...text, default: 'hunter2' },
    { ...secret, const: 'hunter2', pattern: '^h' },
    { ...secret, const: 'hunter3', pattern: '^h' },
    { ...secret, enum: ['hunter2', 'hunter3'] },
    { ...secret, enum: ['hunter2'] },
    { ...secret, minLength: 8 },
    { ...secret, not: { const: 'hunter2' } },
    { ...secret, pattern: '^h', 'x-presence': 'explicit' },
  ];

  const listedIn = (version: Contract) => JSON.stringify(version).match(/(?<!"default":)"hunter\d"/g) ?? [];

  it.for(['input', 'output'])('lets no break through in an %s, and shows in no refusal', async (role) => {
    const versions = fields.map((key) => contract({ key }, {}, role));
    for (const before of versions) {
      const { load } = project();
      await load({ Send: before });
      for (const after of versions) {
        const { refusal } = await load({ Send: after }, { record: false });
        const breaks = compareContracts(before, after).verdict === 'breaking';
        // Of a listed value that the new version lacks, too little is known to prove every safe change.
        const mayDoubt = listedIn(before).some((value) => !JSON.stringify(after).includes(value));
        if (breaks || !mayDoubt) expect(refusal !== '', JSON.stringify([before, after, refusal])).toBe(breaks);
        expect(refusal).not.toContain('hunter');
      }
    }
  });

  it('may grow with its record, and be rolled back', async () => {
    const { load } = project();
    const version = (properties: object, value: object) => ({
      Send: contract({ login: { type: 'object', 'x-secret': true, properties, default: value } }),
    });
    const first = version({ key: text }, { key: 'hunter2' });
    await load(first);
    const second = version({ key: text, realm: text }, { key: 'hunter2', realm: 'north' });
    expect((await load({ ...second, Track: contract({}) })).refusal).toBe('');
    const { notes, revisions } = await load(first);
    expect(revisions.get('Send')).toBe(1);
    expect(notes).toEqual([expect.stringContaining('before Track was added'), expect.stringContaining('lose')]);
  });
});

it('a large integer is recorded and judged to the digit', async () => {
  const { load, dir } = project();
  const version = (id: bigint) => ({ Send: contract({ id: { ...big, const: id } }) });
  await load(version(ODD - 1n));
  expect((await load(version(ODD))).refusal).toContain(`No longer allows ${ODD - 1n}`);
  await load({ ...version(ODD - 1n), Track: version(ODD).Send });
  expect(filesIn(dir)[1]).toContain(`"const": ${ODD}`);
  expect((await load({ ...version(ODD - 1n), Track: version(ODD).Send })).revisions.get('Track')).toBe(1);
});

describe.for(['format-1-values', 'format-2'])('the history in %s', (fixture) => {
  const fields = {
    key: { ...secret, default: 'hunter2' },
    id: { ...big, const: ODD },
    top: { ...big, maximum: 2n ** 63n - 1n },
  };
  const unchanged = { Send: contract(fields) };
  const opened = () => {
    const made = project();
    cpSync(new URL(`fixtures/${fixture}/contracts`, import.meta.url), made.dir, { recursive: true });
    return made;
  };

  it('matches the plugin that it was recorded from', async () => {
    const { load, dir } = opened();
    expect(await load(unchanged)).toMatchObject({ refusal: '', notes: [], revisions: new Map([['Send', 1]]) });
    expect(filesIn(dir)).toHaveLength(1);
  });

  it('takes an addition and a rollback, and refuses a break', async () => {
    const { load, dir } = opened();
    expect(await load({ Send: contract({ ...fields, cc: text }) })).toMatchObject({ refusal: '' });
    expect(filesIn(dir)[1]).not.toContain('hunter2');
    expect((await load(unchanged)).revisions.get('Send')).toBe(1);
    const rotated = contract({ ...fields, cc: text, key: { ...secret, default: 'hunter3' } });
    expect((await load({ Send: rotated })).refusal).toContain('Its default changed');
  });

  it('gains no copy of the secret from a move or a retirement', async () => {
    const { load, dir, history } = opened();
    expect((await load(unchanged, { plugin: 'post' })).notes).toEqual(['Send moves from mail to post.']);
    await recordDecision(history(), retirementOf(history(), 'Send', 'unused'));
    expect((await load(unchanged, { plugin: 'post' })).notes).toEqual([expect.stringContaining('though retired')]);
    expect(filesIn(dir).slice(1)).toEqual([0, 1].map(() => expect.not.stringContaining('hunter2')));
  });
});

import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { describeEvidence, RULES } from '../../../src/schema/evolution/finding.ts';
import { decode, record } from '../decoders.ts';
import { explodingUnion } from './exploding.ts';
import { compare } from './support.ts';

const string = { type: 'string' };
const strict = (properties) => record(properties, { required: Object.keys(properties) });

describe('a finding', () => {
  it('has the path, the rule, a remedy, and a witness with all that the payload requires', () => {
    const order = (maxLength) =>
      strict({
        id: { ...string, pattern: '^o-\\d{3}$' },
        lines: { type: 'array', items: record({ 'a/b': { ...string, maxLength } }) },
      });
    expect(compare(order(9), order(5)).findings).toEqual([
      {
        path: '/lines/*/a~1b',
        rule: 'bound',
        verdict: 'breaking',
        message: 'No longer allows strings of more than 5 characters.',
        remedy: 'Keep this field as it was, and add a new one with the new rule.',
        witness: { id: 'o-000', lines: [{ 'a/b': 'aaaaaa' }] },
        outcomes: { before: 'accepted', after: 'refused: /lines/0/a~1b must have at most 5 characters' },
      },
    ]);
  });

  it('has a witness of its own when other changes would refuse the payload too', () => {
    const { findings } = compare(record({ mail: string }), strict({ email: string }));
    expect(findings).toMatchObject([
      { path: '/email', rule: 'required', witness: {} },
      { path: '/mail', rule: 'field-removed', outcomes: { after: '/mail is missing' } },
    ]);
  });

  it('is made once for a shared definition, at its shortest path', () => {
    const $ref = '#/$defs/name';
    const version = (name) => ({ ...record({ a: record({ deep: { $ref } }), z: { $ref } }), $defs: { name } });
    expect(compare(version(string), version({ ...string, maxLength: 3 })).findings).toMatchObject([{ path: '/z' }]);
  });

  it.each([
    ['marked itself', (password) => record({ password: { ...string, writeOnly: true, default: password } })],
    [
      'inside a secret',
      (password) => record({ db: { ...record({ password: { ...string, default: password } }), 'x-secret': true } }),
    ],
    [
      'inside a default',
      (password) => record({ db: { ...record({ password: { ...string, 'x-secret': true } }), default: { password } } }),
    ],
  ])('never shows the default of a secret field: %s', (_, version) => {
    const comparison = compare(version('hunter-one'), version('hunter-two'));
    expect(comparison.findings).toMatchObject([{ rule: 'default', verdict: 'breaking', outcomes: {} }]);
    expect(JSON.stringify(comparison)).not.toContain('hunter');
  });

  it('shows a long witness by its length', () => {
    const [finding] = compare(record({ s: string }), record({ s: { ...string, maxLength: 4096 } })).findings;
    expect(describeEvidence(finding)[0]).toBe('witness  {"s":"<a × 4097>"}');
  });
});

describe('what cannot be proved safe', () => {
  const matching = (pattern) => record({ s: { ...string, pattern } });

  it('is `unproven` without a witness, and a plain break with one', () => {
    expect(compare(matching('^a+$'), matching('^aa*$')).findings[0]).toMatchObject({ rule: 'unproven' });
    expect(compare(matching('^a+$'), matching('^a$')).findings[0]).toMatchObject({ rule: 'pattern', witness: {} });
  });

  it('includes a wider branch that comes to overlap another of a oneOf', () => {
    const version = (maxLength) => record({ s: { ...string, oneOf: [{ maxLength }, { minLength: 3 }] } });
    const [finding] = compare(version(2), version(4)).findings;
    expect(finding).toMatchObject({ rule: 'union', verdict: 'breaking' });
    expect(() => decode(version(4), finding.witness)).toThrow('exactly one');
  });

  it('includes unions with too many combinations, but only if they changed', () => {
    const exploding = explodingUnion(40, string);
    const changed = compare(exploding, explodingUnion(40, { type: ['string', 'integer'] }));
    expect(changed.findings[0]).toMatchObject({ path: '/tree', rule: 'unproven', verdict: 'breaking' });

    const grown = { ...exploding, description: 'Grown.', properties: { ...exploding.properties, note: string } };
    expect(compare(exploding, grown).findings).toMatchObject([{ path: '/note', verdict: 'additive' }]);
  });
});

describe('a large schema', () => {
  it('may be a chain of thousands of definitions', () => {
    const chain = (last) => {
      const link = (index) => record({ next: { $ref: `#/$defs/d${index + 1}` } });
      const links = Array.from({ length: 3000 }, (_, index) => [`d${index}`, link(index)]);
      return { ...link(-1), $defs: { ...Object.fromEntries(links), d3000: last } };
    };
    expect(compare(chain(record({})), chain(record({ a: string }))).verdict).toBe('additive');
    expect(compare(chain(record({ a: string })), chain(record({}))).findings[0].rule).toBe('field-removed');
  });

  it('may have thousands of fields that all change', () => {
    const wide = (maxLength) =>
      record(Object.fromEntries(Array.from({ length: 10_000 }, (_, index) => [`f${index}`, { ...string, maxLength }])));
    const { verdict, findings } = compare(wide(5), wide(6));
    expect([verdict, findings.length]).toEqual(['ordered', 10_000]);
  });
});

it('documents every rule', () => {
  const page = readFileSync(new URL('../../../docs/evolution.md', import.meta.url), 'utf8');
  expect(RULES.filter((rule) => !page.includes(`\`${rule}\``))).toEqual([]);
});

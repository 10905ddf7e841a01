import { relative } from 'node:path';
import { describe, expect, it } from 'vitest';
import { judgeChange } from '../../src/contracts/judge.ts';
import { resolveSections } from '../../src/plugins/descriptor/activities.ts';
import { readDocument } from '../../src/plugins/descriptor/document.ts';
import { descriptorFormat } from '../../src/plugins/descriptor/format.ts';
import { SchemaReader } from '../../src/plugins/descriptor/schema-reader.ts';
import { compareContracts } from '../../src/schema/evolution/compare.ts';
import { project } from '../support/project.ts';

const FILES = {
  'plugin.yaml': `activities:
  Order:
    input:
      allOf:
        - $ref: ./base.yaml
        - properties:
            note: &text
              type: string
              maxLength: 80
            items: { type: array, items: { $ref: '#/activities/Order/output/$defs/Item' } }
            pay: { $ref: ./pay.json }
          required: [items]
    output:
      $defs:
        Item:
          properties:
            sku: { type: string }
            count: { type: integer, maximum: 9 }
      properties:
        total: { type: integer, minimum: 0 }
workflows:
  Ship:
    input:
      properties:
        to: { <<: *text, description: Where }
hooks:
  Ask:
    output:
      properties:
        ok: { type: boolean }
triggers:
  Tick:
    input:
      properties:
        every: { type: number }
`,
  'base.yaml': `type: object
properties:
  id: { type: string }
  owner:
    anyOf:
      - { type: string, pattern: '^a' }
      - { type: 'null' }
  size: { type: integer, default: 1 }
required:
  - id
`,
  'pay.json': `{ "oneOf": [
  { "required": ["kind"], "properties": { "kind": { "const": "card" },
      "cents": { "type": "integer", "maximum": 100 } } },
  { "required": ["kind"], "properties": { "kind": { "const": "cash" },
      "cents": { "type": "integer", "maximum": 200 } } }
] }`,
};

const revisionOf = (contract) => ({ activity: 'A', revision: 1, checksum: '', contract }) as never;

function placesAfter(name, from, to) {
  const made = project(FILES);
  const read = () => {
    const file = made.path('plugin.yaml');
    const document = readDocument(file);
    const declaration = { file, document, schemas: new SchemaReader('authored'), prefix: '' };
    return Object.values(resolveSections(descriptorFormat.parse(document.value), declaration)).flat();
  };
  const before = read();
  made.write({ [name]: FILES[name].replace(from, to) });
  return read()
    .flatMap((is, at) => judgeChange(is.contract, [revisionOf(before[at].contract)], undefined, is).problems)
    .map(({ file, line }) => `${relative(made.dir, file!)}:${line}`);
}

it.each([
  ['a field made required, in another file', 'base.yaml', '  - id', '  - id\n  - owner', ['base.yaml:11']],
  ["another file's field made required", 'plugin.yaml', '[items]', '[items, owner]', ['plugin.yaml:12']],
  ['a removed field', 'base.yaml', '  size: { type: integer, default: 1 }\n', '', ['base.yaml:1']],
  ['a default', 'base.yaml', 'default: 1', 'default: 2', ['base.yaml:8']],
  ['a nullable field', 'base.yaml', "pattern: '^a'", "pattern: '^a', maxLength: 3", ['base.yaml:6']],
  ['one branch of a union', 'pay.json', '200', '150', ['pay.json:5']],
  ['a definition', 'plugin.yaml', 'maximum: 9', 'maximum: 5', ['plugin.yaml:18']],
  ['an anchor, and a merge of it', 'plugin.yaml', '80', '8', ['plugin.yaml:9', 'plugin.yaml:9']],
  ['a keyword that is gone', 'plugin.yaml', ', minimum: 0', '', ['plugin.yaml:20']],
  ['a hook', 'plugin.yaml', 'type: boolean', 'type: string', ['plugin.yaml:30']],
  ['a trigger', 'plugin.yaml', 'type: number', 'type: string', ['plugin.yaml:35']],
  ['an option', 'plugin.yaml', '  Order:\n', '  Order:\n    private: true\n', ['plugin.yaml:2']],
])('gives the line of %s', (_, name, from, to, places) => {
  expect([...new Set(placesAfter(name, from, to))]).toEqual([...new Set(places)]);
});

describe('a list of arguments', () => {
  const at = (line) => ({ 'x-source': { file: '/a.ts', line, column: 1 } });
  const card = (required) => ({
    type: 'object',
    properties: { cvc: { type: 'string', ...at(7) } },
    required,
    ...at(2),
  });
  const count = { type: 'number', ...at(3) };
  function activity(prefixItems, minItems, more = {}) {
    const list = { type: 'array', prefixItems, minItems, ...more };
    const { schema, sources } = new SchemaReader('authored').fromCode(list, { file: '/a.ts', line: 1 });
    const contract = { calling: 'temporal' as const, input: schema, relay: true, raw: false, private: false };
    return { contract, declaredAt: { file: '/a.ts', line: 1 }, sources: { input: sources } };
  }
  const before = activity([card([])], 1);
  const judged = (after) => judgeChange(after.contract, [revisionOf(before.contract)], undefined, after);

  it('may gain an optional argument, or a rest parameter', () => {
    expect(judged(activity([card([]), count], 1))).toMatchObject({ verdict: 'ordered', problems: [] });
    expect(judged(activity([card([])], 1, { items: count }))).toMatchObject({ verdict: 'ordered', problems: [] });
  });

  it('may not gain a required one, or lose one', () => {
    const [gained] = judged(activity([card([]), count], 2)).problems;
    expect(gained).toMatchObject({ line: 3, remedy: expect.stringContaining('must come last, and be optional') });
    expect(gained.message).toMatch(/It took 1 argument, and now takes 2 arguments\. \(arguments\)\n +witness +\[\{/);
    expect(judged(activity([], 0)).verdict).toBe('breaking');
  });

  it('shows a change inside an argument at its field, in words for code', () => {
    const [problem] = judged(activity([card(['cvc'])], 1)).problems;
    expect(problem).toMatchObject({ file: '/a.ts', line: 7, message: expect.stringContaining('input /0/cvc') });
    expect(problem.remedy).toContain('optional or have a default');
  });

  it('is another way of calling than one input, even with the same schema', () => {
    const plain = { ...before.contract, calling: undefined };
    const expected = { verdict: 'breaking', findings: [{ rule: 'calling' }] };
    expect(compareContracts(plain, before.contract)).toMatchObject(expected);
    expect(compareContracts(before.contract, plain)).toMatchObject(expected);
  });
});

// Each suggestion is applied as a user would, and then judged by the gate's own comparison.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { EditedText } from '../../src/cli/edit-text.ts';
import { pointerKeys } from '../../src/common/pointer.ts';
import { learn } from '../../src/gateways/openapi/learn.ts';
import { Source } from '../../src/gateways/openapi/source.ts';
import { readDescribed, readDescriptor } from '../../src/plugins/descriptor/read-descriptor.ts';
import { compareContracts, hasField } from '../../src/schema/evolution/compare.ts';
import { suggest } from '../../src/suggestions/suggest.ts';
import { type Files, project } from '../support/project.ts';
import type { Json } from '../support/riser.ts';

const record = (properties: object, more = {}) => ({ type: 'object', properties, ...more });
const text = { type: 'string' };
const ref = (name: string) => ({ $ref: `#/components/schemas/${name}` });
const content = (schema: object) => ({ content: { 'application/json': { schema } } });
const tagged = (kind: string, more = {}) =>
  record({ kind: { type: 'string', enum: [kind] }, ...more }, { required: ['kind'] });

/** As in `output /body/id string`, or `output /body/id null invalid`. */
function countsOf(activity: string, lines: string[]): Json[] {
  return lines.map((line) => {
    const [role, path, types, kind = 'unknown', tag] = line.split(' ');
    return { activity, role, path, kind, count: 1, types: types.split(','), tags: tag && [tag] };
  });
}

function documentOf(schema: object, schemas = {}, operation = {}, openapi = '3.0.3') {
  const post = { operationId: 'go', responses: { 200: content(schema) }, ...operation };
  return { openapi, paths: { '/a': { post } }, components: { schemas } };
}

async function gateway(document: object, lines: string[], files: Files = {}) {
  const made = project({ 'api.json': document, ...files });
  const plugin = { name: 'shop', folder: made.dir };
  const reader = { file: made.path('plugin.yaml'), prefix: '' };
  const lists = { include: [], exclude: [], idempotent: [], operations: {}, security: {}, headers: {} };
  const learned = async (actions: object[]) => {
    made.write({ 'o.json': { overlay: '1.0.0', actions } });
    const config = {
      ...lists,
      document: 'api.json',
      overlay: 'o.json',
      baseUrl: 'http://127.0.0.1',
      startToClose: '1s',
    };
    const ctx: Json = { plugin, config };
    const description = await learn(new Source(ctx), ctx);
    expect(description.skipped).toEqual([]);
    const { contract } = JSON.parse(readDescribed(JSON.stringify(description), reader).activities[0]);
    const task = { ...reader, plugin, config, uses: 'openapi', memo: JSON.stringify(description.memo), dir: made.dir };
    const counts = countsOf('ShopGo', lines);
    return {
      contract,
      ...(await suggest({ ...task, counts, contractsDir: made.path('contracts'), activities: [], learned: [] })),
    };
  };
  const before = await learned([]);
  const after = await learned(before.actions);
  expect(compareContracts(before.contract, after.contract).verdict).not.toBe('breaking');
  expect(after.actions).toEqual([]);
  for (const { role, path, outcome } of before.notes)
    if (outcome === 'added') expect(hasField(after.contract[role], path)).toBe(true);
  return {
    ...before,
    learned,
    targets: before.actions.map(({ target }) => target.replace('$.components.schemas.', '')),
  };
}

const ANSWER = "$.paths['/a'].post.responses['200'].content['application/json'].schema";

test.each([
  ['Pet', 'Cat', 'Cat.allOf[1]'],
  ['Pet', 'Fish', 'Fish'],
  ['Pet', 'hound', 'Dog.allOf[1]'],
  ['Either', 'b', 'Either.oneOf[1]'],
])('a field of %s that was seen with the tag %s goes into that branch alone', async (base, tag, target) => {
  const mapping = { hound: '#/components/schemas/Dog' };
  const schemas = {
    Pet: record({ kind: text }, { required: ['kind'], discriminator: { propertyName: 'kind', mapping } }),
    Dog: { allOf: [ref('Pet'), record({ bark: text })] },
    Bird: { allOf: [ref('Pet'), record({ tail: { type: 'boolean' } })] },
    Cat: { allOf: [ref('Pet'), record({ lives: text })] },
    Fish: { allOf: [ref('Pet')] },
    Either: { oneOf: [tagged('a'), tagged('b')] },
  };
  const { targets } = await gateway(documentOf(ref(base), schemas), [`output /body/tail string unknown ${tag}`]);
  expect(targets).toEqual([target]);
});

test('a field of a sequence goes into its itemSchema', async () => {
  const responses = { 200: { content: { 'application/jsonl': { itemSchema: record({ n: text }) } } } };
  const { targets } = await gateway(documentOf({}, {}, { responses }, '3.2.0'), ['output /body/*/extra boolean']);
  expect(targets).toEqual([expect.stringMatching(/itemSchema$/)]);
});

describe('an undeclared field of an answer', () => {
  const schemas = {
    Base: record({ id: text, owner: record({ name: text }) }, { additionalProperties: false }),
    Other: record({ at: text }),
    Tree: record({ children: { type: 'array', items: ref('Tree') } }),
    Cat: tagged('cat', { home: record({ street: text }) }),
    Dog: tagged('dog'),
    Member: record({ kind: text }, { required: ['kind'], discriminator: { propertyName: 'kind' } }),
    Person: { allOf: [ref('Member'), record({ home: record({ street: text }) })] },
  };
  test.for([
    ['in place', record({ id: text }), '/x', [ANSWER]],
    ['beside a $ref', { ...ref('Base'), description: 'A base', nullable: true }, '/x', ['Base']],
    ['in items', { type: 'array', items: ref('Base') }, '/*/owner/x', ['Base.properties.owner']],
    ['in a map', { type: 'object', additionalProperties: ref('Base') }, '/*/x', ['Base']],
    ['in a recursion', ref('Tree'), '/children/*/children/*/x', ['Tree']],
    ['in a wrapper', { allOf: [ref('Base'), { description: 'A base' }] }, '/x', ['Base']],
    ['in a subtype', { allOf: [ref('Base'), record({ a: text })] }, '/x', [`${ANSWER}.allOf[1]`]],
    ['in a mixture', { allOf: [ref('Base'), ref('Other')] }, '/x', [ANSWER]],
    ['in each branch', { oneOf: [ref('Cat'), ref('Dog')] }, '/x', ['Cat', 'Dog']],
    ['in the branch that lacks it', { oneOf: [ref('Cat'), ref('Dog')] }, '/home', ['Dog']],
    ['below one branch', { oneOf: [ref('Cat'), ref('Dog')] }, '/home/x', ['Cat.properties.home']],
    ['in an untagged union', { anyOf: [ref('Base'), ref('Other'), text] }, '/x', ['Base', 'Other']],
    ['below a subtype', ref('Member'), '/home/x', ['Person.allOf[1].properties.home']],
    ['in a parent', ref('Member'), '/x', ['Member']],
    [
      'under an odd name',
      record({ "it's.*": record({ a: text }) }),
      "/it's.*/$ref",
      [`${ANSWER}.properties['it\\'s.*']`],
    ],
  ] as const)('goes %s', async ([, schema, path, targets]) => {
    const found = await gateway(documentOf(schema, schemas), [`output /body${path} string`]);
    expect(found.notes.map(({ message }) => message)).toEqual(['It was seen as string, and is added as optional.']);
    expect(found.targets).toEqual(targets);
  });

  test('goes into each success, through a shared response and other files', async () => {
    const responses = {
      200: { $ref: 'parts/all.json#/Found' },
      201: content(record({ b: text })),
      400: content(record({ c: text })),
    };
    const files = {
      'parts/all.json': { Found: content({ $ref: 'item.json' }) },
      'parts/item.json': record({ a: text }),
    };
    const { actions } = await gateway(documentOf({}, {}, { responses }), ['output /body/x string'], files);
    const update = { properties: { x: text } };
    expect(actions).toEqual([
      { target: '$', 'x-riser-file': './parts/item.json', update },
      { target: ANSWER.replace('200', '201'), update },
    ]);
  });

  test.for([
    ['3.0.3', 'string,null', { type: 'string', nullable: true }],
    ['3.1.0', 'string,null', { type: ['string', 'null'] }],
    ['3.0.3', 'integer,number', { type: 'number' }],
    ['3.0.3', 'string,boolean', { anyOf: [{ type: 'boolean' }, text] }],
    ['3.1.0', 'array,string[]', { type: 'array', items: text }],
    ['3.1.0', 'null', {}],
  ] as const)('is typed in %s as %s', async ([version, types, x]) => {
    const { actions } = await gateway(documentOf(record({ a: text }), {}, {}, version), [`output /body/x ${types}`]);
    expect(actions[0].update).toEqual({ properties: { x } });
  });
});

test('a request gains parameters and fields, and what cannot be declared is explained', async () => {
  const parameters = [
    { name: 'q', in: 'query', schema: text },
    { name: 'X-A', in: 'header', schema: text },
  ];
  const operation = { parameters, requestBody: content(ref('Item')) };
  const paths = [
    '/query/n',
    '/headers/n',
    '/body/n',
    '/headers/x-a',
    '/headers/Host',
    '/cookies',
    '/n',
    '/body/__proto__',
  ];
  const lines = [...paths.map((path) => `input ${path} integer`), 'output /body/n null'];
  const { actions, notes } = await gateway(documentOf(ref('Item'), { Item: record({ a: text }) }, operation), lines);
  const schema = { type: 'number' };
  expect(actions.map(({ update }) => update)).toEqual([
    {
      parameters: [
        { name: 'n', in: 'query', schema },
        { name: 'n', in: 'header', schema },
      ],
    },
    { properties: { n: { ...schema, nullable: true } } },
  ]);
  expect(
    notes
      .filter(({ outcome }) => outcome === 'left')
      .map(({ path }) => path)
      .sort(),
  ).toEqual(paths.slice(3).sort());
});

test('OpenAPI 3.2 has more places for an operation and for a media type', async () => {
  const responses = { 200: { content: { 'application/json': { $ref: '#/components/mediaTypes/Item' } } } };
  const paths = { '/a': { additionalOperations: { COPY: { operationId: 'go', responses } } } };
  const components = { mediaTypes: { Item: { schema: record({ a: text }) } } };
  const lines = ['output /body/b string,null', 'output /body/a null,integer converted'];
  const { actions, notes } = await gateway({ openapi: '3.2.0', paths, components }, lines);
  const update = { properties: { b: { type: ['string', 'null'] } } };
  expect(actions).toEqual([{ target: '$.components.mediaTypes.Item.schema', update }]);
  expect(notes.map(({ outcome }) => outcome)).toEqual(['left', 'added']);
});

test('a whole query is a schema, in a file that $self names', async () => {
  const form = { 'application/x-www-form-urlencoded': { schema: { $ref: 'https://example.com/v1/query.json' } } };
  const parameters = [{ name: 'q', in: 'querystring', content: form }];
  const document = { ...documentOf(text, {}, { parameters }, '3.2.0'), $self: 'https://example.com/v1/api' };
  const { actions } = await gateway(document, ['input /query/b string'], { 'query.json': record({ a: text }) });
  expect(actions).toEqual([{ target: '$', 'x-riser-file': './query.json', update: { properties: { b: text } } }]);
});

test('OpenAPI 2.0 gets its own forms', async () => {
  const parameters = [{ name: 'a', in: 'formData', type: 'string' }];
  const post = { operationId: 'go', parameters, responses: { 200: { $ref: '#/responses/Ok' } } };
  const document = { swagger: '2.0', paths: { '/a': { post } }, responses: { Ok: { schema: record({ a: text }) } } };
  const { actions } = await gateway(document, ['input /body/b string[]', 'output /body/b string,null']);
  expect(actions).toEqual([
    {
      target: "$.paths['/a'].post",
      update: { parameters: [{ name: 'b', in: 'formData', type: 'array', items: text }] },
    },
    { target: '$.responses.Ok.schema', update: { properties: { b: { ...text, 'x-nullable': true } } } },
  ]);
});

test.for(
  ['3.0.3', '3.1.0'].flatMap((version) => ['/id missing', '/id null', '/id object'].map((line) => [version, line])),
)('in %s, the cure of %s is shown and left out, since it breaks', async ([version, line]) => {
  const schema = record({ id: text }, { required: ['id'] });
  const { actions, notes, contract, learned } = await gateway(documentOf(schema, {}, {}, version), [
    `output /body${line} invalid`,
  ]);
  expect(actions).toEqual([]);
  expect(notes).toMatchObject([
    { outcome: 'breaking', message: expect.stringContaining('riser contracts accept ShopGo') },
  ]);
  const cured = await learned(notes[0].actions!);
  expect(compareContracts(contract, cured.contract).verdict).toBe('breaking');
  expect(cured.notes).toEqual([]);
});

test.for([{ oneOf: [tagged('cat'), tagged('dog')] }, ref('Pet')])(
  'a new tag of %j gets a branch to fill in',
  async (schema) => {
    const Pet = record({ kind: text }, { required: ['kind'], discriminator: { propertyName: 'kind' } });
    const document = documentOf(schema, { Pet, Cat: { allOf: [ref('Pet'), record({ lives: text })] } });
    const { actions, notes, learned } = await gateway(document, ['output /body/kind string invalid']);
    expect([actions, notes]).toMatchObject([[], [{ outcome: 'by-hand' }]]);
    expect(JSON.stringify((await learned(notes[0].actions!)).contract.output)).toMatch(/("const":|"enum":\[)"NEW_TAG"/);
  },
);

test("a plugin's patch names its files, and applies", async () => {
  const made = project({
    'index.ts': '',
    'plugin.yaml': `activities:
  Go:
    input: &in
      type: object
      properties:
        item: { $ref: item.json } # shared
    output: { type: object, additionalProperties: false }
  Again: { input: *in }
`,
    'item.json': record({ a: text }),
  });
  const read = () => readDescriptor(made.dir, () => {}).activities;
  const before = read();
  const counts = [
    ...countsOf('Go', ['input /item/a~1b integer', 'output /x string']),
    ...countsOf('Again', ['input /y boolean']),
  ];
  const task = {
    counts,
    dir: made.dir,
    contractsDir: '',
    plugin: { name: 'p', folder: made.dir },
    file: '',
    prefix: '',
  };
  const { patch } = await suggest({
    ...task,
    uses: undefined,
    activities: before.map((each) => JSON.stringify(each)),
    learned: [],
  });
  expect(patch).toEqual([
    { file: 'item.json', op: 'add', path: '/properties/a~1b', value: { type: 'number' } },
    { file: 'plugin.yaml', op: 'add', path: '/activities/Go/output/properties', value: { x: text } },
    { file: 'plugin.yaml', op: 'add', path: '/activities/Again/input/properties/y', value: { type: 'boolean' } },
  ]);
  for (const { file, path, value } of patch) {
    const edited = new EditedText(file, readFileSync(made.path(file), 'utf8'));
    edited.add(pointerKeys(path).slice(0, -1), pointerKeys(path).at(-1), value);
    made.write({ [file]: edited.text });
  }
  const [{ contract }] = read();
  expect(compareContracts(before[0].contract, contract).findings.map(({ rule }) => rule)).toEqual(
    Array(3).fill('field-added'),
  );
});

test('a gRPC gateway is told the number of the field', async () => {
  const { notes } = await suggest({ uses: 'grpc', counts: countsOf('Go', ['output /items/*/#7 string']) } as Json);
  expect(notes[0].message).toContain('The descriptors lack field number 7.');
});

test.for([
  ['a.yaml', 'm:\n    a: 1 # one\n# next\nz: 2', 'm:\n    a: 1 # one\n    k: { b: 1 }\n# next\nz: 2\n'],
  ['a.yaml', 'm:\r\n  a:\r\n    - 1\r\n\r\nz: 2\r\n', 'm:\r\n  a:\r\n    - 1\r\n  k: { b: 1 }\r\n\r\nz: 2\r\n'],
  ['a.yaml', 'm:\n  a: |\n    text\n  e:\nz: 2\n', 'm:\n  a: |\n    text\n  e:\n  k: { b: 1 }\nz: 2\n'],
  ['a.yaml', 'm:\n  a:\n    c: 1\n    # more\n  # end\nz: 2\n', expect.stringContaining('\n  k: { b: 1 }\n')],
  ['a.yaml', 'x: &x {}\n<<: { m: *x }\n', 'x: &x {k: { b: 1 }}\n<<: { m: *x }\n'],
  ['a.yaml', '\uFEFFm: { a: 1, }\n', '\uFEFFm: { a: 1, k: { b: 1 }, }\n'],
  ['a.json', '{"m": {\n\t"a": 1, // one\n}}', '{"m": {\n\t"a": 1, // one\n\t"k": { "b": 1 }\n}}'],
])('an edit of %s keeps %j', ([file, before, after]) => {
  const edited = new EditedText(file, before);
  edited.add(['m'], 'k', { b: 1 });
  expect(edited.text).toEqual(after);
});

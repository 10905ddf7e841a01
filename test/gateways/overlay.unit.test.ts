import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { Source } from '../../src/gateways/openapi/source.ts';
import { jsonPathOf, select, standardForm } from '../../src/gateways/relay/json-path.ts';
import { Overlays } from '../../src/gateways/relay/overlay.ts';
import { isNonRetryable } from '../../src/plugins/author/index.ts';
import { type Files, project } from '../support/project.ts';

function overlaysOf(files: Files, overlay = Object.keys(files)) {
  return new Overlays({ config: { overlay }, plugin: { name: 'shop', folder: project(files).dir } });
}

const applied = (document: unknown, actions: object[], overlay = '1.1.0') =>
  overlaysOf({ 'o.json': { overlay, actions } }).apply(document);

test.for([
  [
    'objects merge, and lists join',
    { a: { b: 1, l: [1] } },
    { target: '$', update: { a: { b: 2, c: 3, l: [2] } } },
    { a: { b: 2, c: 3, l: [1, 2] } },
  ],
  ['a list takes an item', { l: [1] }, { target: '$.l', update: { a: 1 } }, { l: [1, { a: 1 }] }],
  ['a list takes a list', { l: [1] }, { target: '$.l', update: [2, 3] }, { l: [1, 2, 3] }],
  ['a single value is replaced', { a: 'x', b: 1 }, { target: '$.*', update: null }, { a: null, b: null }],
  ['an empty key leaves an object', { a: { b: 1 } }, { target: '$', update: { a: null } }, { a: { b: 1 } }],
  ['a node that matches twice changes once', { l: [] }, { target: "$['l','l']", update: 1 }, { l: [1] }],
  ['items go', { l: [1, 2, 1, 3, 1] }, { target: '$.l[?@ == 1]', remove: true }, { l: [2, 3] }],
  ['nested matches go', [[1, 2], 3], { target: '$..*', remove: true }, []],
  ['remove wins', { a: {} }, { target: '$.a', remove: true, update: { b: 1 } }, {}],
  [
    'a copy merges',
    { a: { l: [1] }, b: { l: [2] } },
    { target: '$.*', copy: '$.a' },
    { a: { l: [1, 1] }, b: { l: [2, 1] } },
  ],
  [
    'three conditions all hold',
    [
      { a: 1, b: 1 },
      { a: 1, b: 1, c: 1 },
    ],
    { target: '$[?@.a && @.b && @.c]', remove: true },
    [{ a: 1, b: 1 }],
  ],
  [
    'a long integer compares',
    [{ max: 2n ** 63n }, { max: 1 }],
    { target: '$[?@.max > 5]', update: { big: true } },
    [{ max: 2n ** 63n, big: true }, { max: 1 }],
  ],
] as const)('%s', ([, document, action, expected]) => {
  const before = structuredClone(document);
  expect(applied(document, [action])).toEqual(expected);
  expect(document).toEqual(before);
});

test('a value of another kind replaces in 1.0, and is refused in 1.1', () => {
  const actions = [{ target: '$', update: { type: ['string', 'null'] } }];
  expect(applied({ type: 'string' }, actions, '1.0.0')).toEqual({ type: ['string', 'null'] });
  expect(() => applied({ type: 'string' }, actions)).toThrow('$.type is a single value, and a list cannot be merged');
});

test('places that share an anchor or an update change apart', () => {
  const actions = [
    { target: '$.*', update: { inner: {} } },
    { target: '$.a.inner', update: { only: 1 } },
  ];
  expect(applied(parse('{ a: &x { k: 1 }, b: *x }'), actions)).toEqual({
    a: { k: 1, inner: { only: 1 } },
    b: { k: 1, inner: {} },
  });
  expect(() => applied(parse('&x { a: *x }'), actions)).toThrow('inside its own anchor');
});

test('long integers and __proto__ stay data, and overlays apply in order', () => {
  const result = overlaysOf({
    'a.yaml': 'overlay: 1.0\nactions: [{ target: $, update: { __proto__: { max: 9223372036854775807 } } }]',
    'b.yaml': `overlay: 1.2.0\ncomponents: { actions: { low: { fields: { update: { min: 1 } } } } }
actions: [{ target: $.__proto__, $ref: '#/components/actions/low' }]`,
  }).apply({});
  expect(Object.entries(result as object)).toEqual([['__proto__', { max: 9223372036854775807n, min: 1 }]]);
  expect({}).not.toHaveProperty('max');
});

test('an action is for one file, and is reported if it matches nothing there', () => {
  const overlays = overlaysOf({
    'o.yaml': `overlay: 1.0.0
actions:
  - { target: $.a, remove: true, x-riser-file: my parts.yaml }
  - { target: $.paths./gone, remove: true }`,
  });
  expect([overlays.apply({ a: 1 }), overlays.apply({ a: 1 }, './my%20parts.yaml')]).toEqual([{ a: 1 }, {}]);
  expect(overlays.skipped).toEqual([
    { operation: "$.paths['/gone']", reason: 'this target of the overlay o.yaml:4 matches nothing' },
  ]);
});

test.for([
  ['$.paths./items/{id}.get.responses.200', "$.paths['/items/{id}'].get.responses['200']"],
  ['$..content.application/json.*', "$..content['application/json'].*"],
  ["$.paths.['/v1.0/a'].get", "$.paths['/v1.0/a'].get"],
  ['$.paths."/a".get.parameters[0]', '$.paths["/a"].get.parameters[0]'],
  ['$.paths[/a/{b}][get]', "$.paths['/a/{b}']['get']"],
  ['$..$ref', "$..['$ref']"],
  ["$.paths.*[?(@.x-old === 'a.b/c' && @.n > 1.5)]", "$.paths.*[?(@['x-old'] == 'a.b/c' && @.n > 1.5)]"],
])('%s is understood', ([written, standard]) => {
  expect(standardForm(written)).toBe(standard);
});

test.for([
  ['openapi: 3.1.0', 'o.yaml:1:1: The file is not an OpenAPI Overlay'],
  ['overlay: 2.0.0', 'o.yaml:1:1: Version 2.0.0'],
  ['overlay: 1.0.0\nactions: {}', 'o.yaml:2:1: An overlay needs a list'],
  ['overlay: 1.0.0\nactions: [', 'o.yaml:2:11: The overlay cannot be read'],
  ...[
    ['target: $.a\n    updates: {}', '4:5: An action has no "updates"'],
    ['target: $.a', '3:5: An action needs exactly one'],
    ['target: $.a\n    update: {}\n    copy: $.a', '5:5: An action needs exactly one'],
    ['remove: true', `3:5: An action's "target" must be`],
    ['target: a.b\n    remove: true', '3:5: "target" is not a JSONPath'],
    ['target: $.a.*~\n    remove: true', "$.paths['/items'].get"],
    ['target: $.a\n    remove: yes', '4:5: "remove" must be true or false'],
    ['target: $\n    remove: true', '3:5: The root cannot be removed'],
    ['target: $.a\n    copy: $.b', '4:5: "copy" must match one node, and matches 0'],
    ['target: $.a\n    update: 1', '4:5: $.a is an object'],
  ].map(([action, message]) => [`overlay: 1.0.0\nactions:\n  - ${action}`, message]),
])('%j is refused for good', async ([text, message]) => {
  const error = await (async () => overlaysOf({ 'o.yaml': text }).apply({ a: {} }))().catch((thrown) => thrown);
  expect(error.message).toContain(message);
  expect(isNonRetryable(error)).toBe(true);
});

test("a document's etag changes with its overlay", async () => {
  const made = project({ 'api.json': {}, 'o.yaml': 'one' });
  const ctx = { config: { document: 'api.json', overlay: 'o.yaml' }, plugin: { folder: made.dir } };
  const etag = () => new Source(ctx as never).etag([]);
  const first = await etag();
  expect(await etag()).toBe(first);
  made.write({ 'o.yaml': 'two' });
  expect(await etag()).not.toBe(first);
});

test('a missing overlay is named', () => {
  expect(() => overlaysOf({}, ['gone.yaml'])).toThrow(/gone\.yaml: The overlay cannot be read. There is no such file/);
});

test('any name stays a name in a target', () => {
  const name = fc.string({ unit: fc.constantFrom(...`'"\\.*[]$@?a0 -/\n\té`.split(''), '😀') });
  const property = fc.property(name, (key) => {
    const document = { other: [1], [key]: [1] };
    expect(select(document, standardForm(jsonPathOf([key, 0])))).toEqual([[key, 0]]);
  });
  fc.assert(property, { seed: 19, numRuns: 500 });
});

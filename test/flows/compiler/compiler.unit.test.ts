import { readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { programsOf } from '../../../src/flows/activation/commands.ts';
import { flowJsonSchema } from '../../../src/flows/compiler/format.ts';
import { PROBLEM_CODES } from '../../../src/flows/problems.ts';
import { compile, compileAll, programOf, routed } from '../support/compile.ts';

const read = (path: string) => readFileSync(new URL(`../../../${path}`, import.meta.url), 'utf8');
const route = (path: string, more = {}) => ({ route: { path, ...more } });
const echo = (input: unknown, more = {}) => ({ activity: 'Echo', input, ...more });
const get = { activity: 'Get', after: ['t'] };
const withStep = (step: string) => `triggers: { t: { route: { path: x } } }\nsteps:\n  a:\n    ${step}`;
const replying = (reply: object) => routed({ a: { reply } });

const REFUSED: [code: string, says: string, flow: string | object][] = [
  ['invalid-file', 'Map keys must be unique', 'steps: {}\nsteps: {}'],
  ['invalid-file', 'the file is empty', '# nothing yet\n'],
  ['invalid-value', 'lose digits', withStep('reply: { body: 9223372036854775808 }')],
  ['invalid-value', 'lose digits', withStep('reply: { body: { <<: { n: 9007199254740993 } } }')],
  [
    'invalid-value',
    'exactly',
    'triggers: { t: { poll: { activity: Echo, every: 1m, with: { n: 9007199254740993 } } } }',
  ],
  ['invalid-value', 'from 200 to 599', replying({ status: 700 })],
  ['invalid-value', 'cannot set "content-length"', replying({ headers: { 'content-length': 't.path' } })],
  ['missing-field', 'title, which this value can never have', routed({ g: get, a: { activity: 'Save', input: 'g' } })],
  ['missing-field', 'card.title', routed({ g: get, a: { activity: 'Wrap', input: { card: 'g' } } })],
  ['missing-field', 'Add an undoInput with title', routed({ g: { ...get, undo: 'Save' } })],
  ['missing-field', 'the result needs the field cents', { triggers: { t: { hook: 'Quote' } }, result: 't' }],
  ['invalid-option', 'no trigger', { steps: {} }],
  ['invalid-option', 'Did you mean "activity"', routed({ a: { activty: 'Echo' } })],
  ['invalid-option', 'Did you mean "recorded"', { triggers: { t: route('x', { recoded: false }) } }],
  ['invalid-option', 'exactly one kind', { triggers: { t: { ...route('x'), hook: 'Quote' } } }],
  ['invalid-option', 'both activity and sleep', routed({ a: echo({}, { sleep: '1s' }) })],
  ['invalid-option', 'concurrency means nothing without forEach', routed({ a: echo({}, { concurrency: 2 }) })],
  ['invalid-option', 'priority means nothing without activity', routed({ a: { sleep: '1s', priority: 1 } })],
  ['invalid-value', 'must be at most 5', routed({ a: echo({}, { priority: 6 }) })],
  ['unknown-flow', 'there is no flow named pay', routed({ a: { flow: 'pay' } })],
  ['invalid-option', 'given both', { triggers: { t: { ...route('x'), input: { path: "'y'" } } } }],
  ['invalid-option', 'known before the bake', { triggers: { t: { ...route('x'), input: { recorded: false } } } }],
  ['invalid-value', 'at most 100', routed({ a: echo({}, { forEach: '[1]', concurrency: 101 }) })],
  ['invalid-value', 'one whole capture', { triggers: { t: route('cards/{id}.json') } }],
  ['invalid-value', 'a name of its own', { triggers: { t: route('{id}/{id}') } }],
  [
    'invalid-value',
    'must be a reference',
    { triggers: { t: route('x', { auth: { apiKey: { secret: 'hunter2' } } }) } },
  ],
  ['invalid-value', 'requried', { triggers: { t: route('x', { body: { requried: [] } }) } }],
  ['invalid-name', 'my-step', routed({ 'my-step': echo({}) })],
  ['invalid-name', 'both a trigger and a step', routed({ t: echo({}) })],
  ['invalid-value', 'at most 10000', routed({ a: echo({}, { forEach: '[1]', maxItems: 10_001 }) })],
  ['reserved-name', 'math', routed({ math: echo({}) })],
  ['unknown-activity', 'Did you mean Save?', routed({ a: { activity: 'Sav' } })],
  ['unknown-activity', 'Nope', routed({ a: echo({}, { undo: 'shop.Nope' }) })],
  ['unknown-hook', 'Did you mean Quote?', { hook: 'Quot' }],
  ['unknown-step', `"'hello'"`, routed({ a: echo({ word: 'hello' }) })],
  ['unknown-step', 'nothing', routed({ a: echo({}, { after: ['nothing'] }) })],
  ['cycle', 'a needs b needs a', routed({ a: echo('b'), b: { firstOf: ['a'] } })],
  ['cycle', 'a needs b needs a', routed({ a: { firstOf: ['b'] }, b: { firstOf: ['a'] } })],
  ['undo-reference', 'reads b', routed({ a: echo('t', { undo: 'Undo', undoInput: 'b' }), b: echo('t') })],
  ['cel-error', 'CEL expression', routed({ a: echo({ word: 'hello world' }) })],
  ['cel-error', 'Did you mean votes?', routed({ g: get, a: echo('g.parent.parent.vote') })],
  ['cel-error', 'has no field nme', routed({ g: get, a: echo('has(g.owner.nme)') })],
  ['cel-error', 'has no field nme', routed({ g: get, a: echo('g.?owner.?nme') })],
  ['cel-error', 'has no field key', { triggers: { t: route('{id}') }, steps: { a: echo('t.params.key') } }],
  ['cel-error', 'string + int', routed({ g: get, a: echo('g.id + g.votes') })],
  ['cel-error', 'string + int', routed({ g: get, a: echo('g.tags.map(tag, tag + 1)') })],
  ['cel-error', 'is a string', routed({ g: get, a: echo('item.x', { forEach: 'g.tags' }) })],
  ['cel-error', 'string + int', routed({ g: get, a: echo('g.tags.sortBy(tag, tag)[0] + 1') })],
  ['cel-error', 'map<string, dyn> <', routed({ g: get, a: echo('[g].sortBy(card, card.owner)') })],
  ['cel-error', 'has no field nme', routed({ g: get, a: echo('g.?owner.optMap(owner, owner.nme)') })],
  ['cel-error', 'must be an optional', routed({ g: get, a: echo('[?g.id]') })],
  ['cel-error', 'division by zero', routed({ a: echo('1 / 0') })],
  ['cost', 'may cost', routed({ g: get, a: echo('g.tags.map(a, g.tags.map(b, a + b))') })],
  ['cost', 'characters', routed({ a: echo(`'${'a'.repeat(20_000)}'`) })],
  [
    'type-mismatch',
    'title of the input of Save must be a string',
    routed({ a: { activity: 'Save', input: { title: 1 } } }),
  ],
  [
    'type-mismatch',
    'must be an int',
    routed({ g: get, a: { activity: 'Save', input: { title: 'g.id', votes: 'g.price' } } }),
  ],
  ['type-mismatch', 'votes', routed({ b: { firstOf: [{ votes: 't.path' }] }, a: { activity: 'Save', input: 'b' } })],
  ['type-mismatch', 'when must be a bool', routed({ a: echo({}, { when: 't.path' }) })],
  ['type-mismatch', 'forEach must be a list', routed({ a: echo({}, { forEach: 't.path' }) })],
  ['missing-field', 'needs the field title', routed({ a: { activity: 'Save' } })],
  ['missing-field', 'the result needs the field cents', { hook: 'Quote', result: {} }],
  ['unknown-field', 'Did you mean votes?', routed({ a: { activity: 'Save', input: { title: 't.path', vote: 1 } } })],
  ['unknown-field', 'parts.0', routed({ a: { activity: 'Save', input: { title: 't.path', parts: [{ m: 1 }] } } })],
  ['unknown-field', 'colour', routed({ a: { activity: 'Save', input: "{'title': t.path, 'colour': 1}" } })],
  [
    'trigger-into-trigger',
    'needs b, which needs a, which needs t',
    { triggers: { t: route('x'), u: { ...route('y'), input: { k: 'b' } } }, steps: { a: echo('t'), b: echo('a') } },
  ],
  ['trigger-into-trigger', 'needs t', { triggers: { t: { ...route('x'), input: { k: 't.input' } } } }],
  [
    'trigger-into-infra',
    'needs a, which needs t',
    routed({ a: echo('t'), b: echo({}, { infra: true, after: ['a'] }) }),
  ],
  ['trigger-in-loop', 'inside a loop', routed({ a: { forEach: '[1]', triggers: { u: route('y') }, steps: {} } })],
  ['trigger-in-loop', 'inside a loop', routed({ a: { forEach: '[1]', steps: { u: route('y') } } })],
  ['route-overlap', 'GET a/{y}', { triggers: { t: route('a/{x}'), u: { socket: { path: 'a/{y}' } } } }],
  ['route-overlap', 'the trigger', { triggers: { t: route('a/{x}'), u: route('a/{y}') } }],
  [
    'trigger-clash',
    'the hook Quote',
    { triggers: { t: { hook: 'Quote' }, u: { hook: 'Quote' } }, result: { cents: 1 } },
  ],
  [
    'secret-in-bake',
    'a bake is stored',
    { triggers: { t: { ...route('x'), input: { k: "'a' + l.token" } } }, steps: { l: { activity: 'Login' } } },
  ],
  ['secret-in-bake', 'l.token is secret', routed({ l: { activity: 'Login', infra: true }, a: echo(['t', 'l.token']) })],
  ['needs-sealing', 'payloads of hidden', routed({ a: { activity: 'hidden', after: ['t'] } })],
  ['needs-sealing', 'in plain text', routed({ a: { forEach: '[t]', steps: { b: echo({}, { undo: 'hidden' }) } } })],
  ['needs-sealing', 'Give the host a key', routed({ a: { activity: 'hidden', infra: true } })],
];

describe('errors', () => {
  test.each(REFUSED)('%s: %s', (code, says, flow) => {
    const { program, problems } = compile(flow);
    expect(program).toBeUndefined();
    const problem = problems.find(({ message, remedy }) => `${message} ${remedy}`.includes(says));
    expect(problem, JSON.stringify(problems)).toMatchObject({
      code,
      message: expect.stringContaining(`${code}: `),
      file: expect.stringMatching(/main\.yaml$/),
      line: expect.any(Number),
      column: expect.any(Number),
      remedy: expect.any(String),
    });
  });

  test('every name has a case here and a row in the manual', () => {
    expect(new Set(REFUSED.map(([code]) => code))).toEqual(new Set(PROBLEM_CODES));
    for (const code of PROBLEM_CODES) expect(read('docs/flows.md')).toContain(`| \`${code}\``);
  });

  test('each of several is placed at its key, or inside its expression', () => {
    const lines = [
      'triggers:',
      '  t: { route: { path: x } }',
      'steps:',
      '  a:',
      '    activity: Save',
      '    input:',
      `      title: "'x' + nobody"`,
      '      colour: 1',
    ];
    expect(compile(lines.join('\n')).problems).toMatchObject([
      { code: 'unknown-step', line: 7, column: 21 },
      { code: 'unknown-field', line: 8, column: 7 },
    ]);
  });

  test.each('req event meta steps has optional math strings base64 lists on when in null int'.split(' '))(
    'a step cannot be named %s',
    (name) => expect(compile(routed({ [name]: echo('t') })).problems).toMatchObject([{ code: 'reserved-name' }]),
  );

  test('those of one line are in the order of their columns', () => {
    const { problems } = compile(
      '{ steps: { z: { activity: No }, a: { activity: Nor } }, triggers: { t: { hook: N } } }',
    );
    expect(problems.map(({ column }) => column)).toEqual([17, 38, 74]);
  });

  test.each([
    [{ triggers: { loop: route('x') }, steps: { a: echo('loop.body') } }],
    [{ triggers: { map: route('x') }, steps: { a: echo('map.body') } }],
    [routed({ package: echo('t'), a: echo('package.id') })],
    [routed({ a: echo('var.id', { forEach: 't.body', as: 'var' }) })],
    [routed({ 'my-step': echo('t'), a: echo('my-step.id') })],
  ])('a name that cannot be read is the only problem of %j', (flow) => {
    expect(compile(flow).problems).toMatchObject([{ code: expect.stringMatching(/-name$/) }]);
  });

  const triggered = (t: object) => ({ triggers: { t } });

  test.each([
    ['write "/hello/{id}"', triggered(route('/hello/:id'))],
    ['no wildcards', triggered(route('files/*'))],
    ['<trigger>.query', triggered(route('cards?limit=1'))],
    ['one of the captures {id}', triggered(route('{id}/{id}'))],
    ['Replace {id}.json', triggered(route('{id}.json'))],
    ['doubled slash', triggered(route('a//b'))],
    ['Add the key path.', triggered({ route: {} })],
    ['Give path a value', triggered({ route: { path: null } })],
    ['in quotes: "404"', triggered({ route: { path: 404 } })],
    ['as in 30s', triggered(route('x', { timeout: 30 }))],
    ['as in 5KB', triggered(route('x', { maxBody: '5' }))],
    ['Write false without quotes', triggered(route('x', { recorded: 'false' }))],
    ['so that it is true or false', triggered(route('x', { recorded: 'no' }))],
    ['Did you mean POST?', triggered(route('x', { method: 'POTS' }))],
    ['so that it has one of apiKey', triggered(route('x', { auth: {} }))],
    ['List the origins', triggered(route('x', { cors: { origins: '*', credentials: true } }))],
    ['Put it in a list', routed({ a: echo({}, { after: 't' }) })],
    ['Lower it to 100', routed({ a: echo({}, { forEach: '[1]', concurrency: 101 }) })],
    ['Raise it to 1', routed({ a: echo({}, { retry: { attempts: 0 } }) })],
    [`CEL expression. For text, add quotes inside: "'ok'". The names here are a, t.`, routed({ a: echo('ok') })],
    [`"'text/html'"`, routed({ a: echo('text/html') })],
    [`"'Hello there'"`, routed({ a: echo('Hello there') })],
    [`"'2024-01-02'"`, withStep('reply: { body: { date: 2024-01-02 } }')],
    [`"'1/2/2024'"`, routed({ a: echo('1/2/2024') })],
    [`"'2024-01-02'"`, routed({ a: echo('timestamp(2024-01-02)') })],
    ...['!has(t.body.s)', '! t.body.s', '!t.body.a || t.body.b', '!t.body.a && t.body.b'].map(
      (condition): [string, string] => ['whole value in quotes', withStep(`when: ${condition}`)],
    ),
    ['write ==', routed({ a: echo({}, { when: 't.body.n = 1' }) })],
    ['bare expression t.body.s.', routed({ a: echo('${t.body.s}') })],
    ['bare expression t.body.s.', routed({ a: echo('Dear {{ t.body.s }}') })],
    ['bare expression', withStep('input: {{ t.body.s }}')],
    ['"\'${env:KEY}\'"', routed({ a: echo('${env:KEY}') })],
    ['as in 5s', routed({ a: { sleep: 5 } })],
    ['one of the units', routed({ a: { sleep: '10 minutes' } })],
    ['Give it a unit', routed({ g: get, a: { sleep: 'g.votes' } })],
    ['"startToClose"', routed({ a: echo({}, { timeout: '5s' }) })],
    ['Move timeout inside form', routed({ a: { form: { schema: {} }, timeout: '5s' } })],
    ['Move recorded inside route', triggered({ ...route('x'), recorded: false })],
    ['Did you mean Save?', routed({ a: { activity: 'save' } })],
    ['its task queue as queue', routed({ a: echo({}, { undo: 'mail.send_mail' }) })],
    ['in quotes, as in "cards/{id}"', 'triggers: { t: { route: { path: brace/{id} } } }'],
    ['before it: b runs after it.', routed({ a: echo('t', { undo: 'Undo', undoInput: 'b' }), b: echo('a') })],
    ['write g.votes', routed({ g: get, a: echo('steps.g.votes') })],
    ['Write t, without steps', routed({ a: echo('steps.t.body') })],
    [
      'readUpload',
      {
        ...triggered(route('x', { body: { type: 'string', format: 'binary' } })),
        steps: { a: { activity: 'Store', input: { file: 't.body' } } },
      },
    ],
    ['Did you mean saved?', routed({ saved: echo('t'), a: echo('savd.id') })],
  ])('the remedy says: %s', (says, flow) => {
    expect(compile(flow).problems).toMatchObject([{ remedy: expect.stringContaining(says) }]);
  });

  test('no problem quotes a secret that stands in place of its reference', () => {
    const { problems } = compile(triggered(route('x', { auth: { apiKey: { secret: 'hunter2' } } })));
    expect(problems).toMatchObject([{ remedy: expect.stringContaining('${env:API_KEY}') }]);
    expect(JSON.stringify(problems)).not.toContain('hunter2');
  });

  test("the library's own messages name a function as it was written", () => {
    expect(compile(routed({ a: echo('int([1])') })).problems[0]!.message).toContain("'int(list<int>)'");
  });

  test('a command names the problems of every broken flow', () => {
    const files = compileAll({ 'a.yaml': '', 'b.yaml': routed({}), 'c.yaml': { hook: 'No' } });
    expect(() => programsOf(['a', 'b', 'c'], files)).toThrow(/flow a has[^]*empty[^]*flow c has[^]*unknown-hook/);
    expect(programsOf(['b'], files)).toMatchObject([{ name: 'b' }]);
  });

  test('routes overlap across flows, and a broken flow costs only itself', () => {
    const flows = compileAll({
      'a.yaml': { triggers: { t: route('cards/{id}') } },
      'b.yml': { triggers: { t: route('cards/{key}') } },
      'c.yaml': { triggers: { t: route('cards/count', { body: './body.schema.yaml' }) } },
      'body.schema.yaml': 'type: object',
    });
    const found = flows.map(({ name, problems }) => [name, ...problems.map(({ code }) => code)]);
    expect(found).toEqual([['a', 'route-overlap'], ['b', 'route-overlap'], ['c']]);
  });
});

describe('what passes', () => {
  test.each([
    ['a whole object with missing and extra fields', { activity: 'Rate', input: 'g' }],
    ['a whole object that may have any field', { activity: 'Save', input: 't.query' }],
    [
      'an object that cannot fit a field that may be left out',
      { activity: 'Wrap', input: { card: 't.body', spare: 'g.?parent' } },
    ],
    ['null, and a value with no contract, anywhere', { activity: 'Save', input: { title: null, votes: 't.body.n' } }],
    ['a timestamp as text', { activity: 'Save', input: { title: 'timestamp(g.votes)' } }],
    ['a duration as text, and a uint as an int', { activity: 'Save', input: { title: 'duration("1s")', votes: '1u' } }],
    ['a value outside its range or its choices', { activity: 'Rate', input: { stars: 9, mood: "'odd'" } }],
    ['a comparison with null', echo('g.owner == null ? null : g.owner.name')],
    ['nested loops over short lists', echo('g.few.map(a, g.tags.map(b, b))')],
    ["anything for another service's activity", { activity: 'mail.Send', input: { any: 'g' } }],
    ['an undo that takes the default input', echo('g', { undo: 'Save' })],
  ])('%s', (_name, step) => {
    expect(compile(routed({ g: get, step })).problems).toEqual([]);
  });

  test("a platform's file may pass a whole value that lacks a field", () => {
    const steps = { a: { activity: 'Save', input: 'req', undo: 'Save' } };
    expect(compile({ hook: 'Quote', steps, result: 'a' }).problems).toEqual([]);
  });

  test("the platform's direct runtime is an unrecorded run", () => {
    const { triggers } = programOf({
      hook: 'Quote',
      runtime: 'direct',
      history: { record: true },
      result: { cents: 1 },
    });
    expect(triggers).toMatchObject([{ name: 'req', isRecorded: false }]);
  });

  test("a step's settings win over the activity's, and those over the defaults", () => {
    const own = { startToClose: '0.5s', retry: { attempts: 2, initialInterval: '1m', backoff: 3 } };
    const { steps } = programOf(routed({ a: get, b: { ...get, ...own }, c: { activity: 'mail.Send' } }));
    expect(steps.map(({ action }) => action.kind === 'activity' && action.attempts)).toEqual([
      { startToCloseMs: 5000, heartbeatMs: 2000, count: 7, initialMs: 1000, maxMs: 30_000, backoff: 2 },
      { startToCloseMs: 500, heartbeatMs: 2000, count: 2, initialMs: 60_000, maxMs: 60_000, backoff: 3 },
      { startToCloseMs: 30_000, count: 3, initialMs: 1000, maxMs: 30_000, backoff: 2 },
    ]);
  });

  const out = { reply: {}, after: ['t'] };

  test('a step that no run covers is noted', () => {
    expect(programOf(routed({ island: echo({}), out })).notes).toEqual([expect.stringContaining('island never runs')]);
  });

  test('a route that never replies is noted, and so is a wait in an unrecorded run', () => {
    const triggers = { t: route('x', { recorded: false }), u: route('y') };
    const steps = {
      each: { forEach: 't.body', steps: { nap: { sleep: '1s' }, out } },
      wait: { sleep: '1s', after: ['u'] },
    };
    expect(programOf({ triggers, steps }).notes).toEqual([
      expect.stringContaining('nap fails when t fires'),
      expect.stringContaining('route u answers every call with 500'),
    ]);
  });

  test('the version follows what a flow does, and not how it is written', () => {
    const versionOf = (steps: object, description?: string) => programOf(routed(steps, { description })).version;
    expect(versionOf({ b: echo('t'), a: echo('t') }, 'two')).toBe(versionOf({ a: echo('t'), b: echo('t') }));
    expect(versionOf({ a: echo('t') })).not.toBe(versionOf({ a: echo('t.path') }));
  });
});

test('the schema for editors is current, takes the example and refuses a slip', () => {
  const schema = JSON.parse(read('schemas/flow.schema.json'));
  expect(schema).toEqual(JSON.parse(JSON.stringify(flowJsonSchema())));
  const validate = new Ajv({ strict: false, validateFormats: false }).compile(schema);
  expect(validate(parse(read('flows/cards.yaml')))).toBe(true);
  expect(validate(routed({ a: { forEach: 't', steps: { b: { activty: 'Echo' } } } }))).toBe(false);
  expect(validate({ triggers: { t: route('x', { recoded: false }) } })).toBe(false);
});

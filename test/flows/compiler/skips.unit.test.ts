import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compile, interpret, programOf, routed } from '../support/compile.ts';

const echo = (input: unknown, more = {}) => ({ activity: 'Echo', input, ...more });
const after = (name: string, more = {}) => echo({}, { after: [name], ...more });
const answer = (body: unknown, more = {}) => ({ reply: { body }, ...more });
const off = echo('t', { when: false });
const sure = echo('t.body');
const run = (steps: object, body: unknown = [1, 2]) => interpret(routed(steps), { body });

const properties = {
  approved: { type: 'boolean', default: true },
  amount: { type: 'integer' },
  note: { type: 'string' },
  choice: { enum: ['yes', 'no'] },
  extras: { type: 'array', items: { enum: ['box'] } },
};
const form = { schema: { type: 'object', properties }, timeout: '1h' };
const ask = { form, after: ['t'] };

describe('a step that needs a skipped one', () => {
  test.each([
    ['after', after('off')],
    ['its input', echo('off.id')],
    ['a guarded read', echo('off.?id.orValue(0)')],
    ['its when', echo('t', { when: 'has(off.id) || true' })],
    ['its undoInput', echo('mid', { undo: 'Undo', undoInput: 'off.id' })],
    ['a reply', answer('off')],
    ['a sleep', { sleep: 'duration(off.wait)' }],
    ['its forEach', echo('item', { forEach: 'off.lines' })],
    ['the input of its items', echo('off.id', { forEach: 't.body' })],
    ['its body', { forEach: 't.body', steps: { inner: after('off') } }],
    ['a nested body', { forEach: 't.body', steps: { row: { forEach: '[1]', steps: { inner: after('off') } } } }],
    ["its body's result", { forEach: 't.body', steps: { inner: echo('item') }, result: 'off.id' }],
    ['every candidate', { firstOf: ['off.id', 'off.name'] }],
    ['the after of a firstOf', { firstOf: ['t'], after: ['off'] }],
  ])('by %s is skipped, and so are those that need it', async (_how, step) => {
    const mid = { firstOf: ['off', 't'] };
    const { calls, replies, stop } = await run({
      off,
      mid,
      step,
      last: after('step'),
      out: answer('steps.last.skipped'),
    });
    expect([calls, replies, stop]).toEqual([[], [true], undefined]);
  });

  test('runs with evenIfSkipped, or if it asks whether that step was skipped', async () => {
    const steps = {
      off,
      other: off,
      anyway: echo('off', { evenIfSkipped: true }),
      asks: echo('steps.off.skipped ? 0 : off.id'),
      instead: echo('t', { when: 'steps.off.skipped' }),
      asksOfOne: echo(['steps.off.skipped', 'other']),
      next: after('anyway'),
    };
    expect((await run(steps)).calls).toEqual(['anyway', 'asks', 'instead', 'next']);
  });

  test('is skipped if it only counts the failures of a skipped loop', async () => {
    const each = echo('item', { forEach: 't.body', after: ['off'] });
    const steps = { off, each, count: echo('steps.each.failed + 1'), out: answer(['each', 'steps.each']) };
    expect(await run(steps)).toMatchObject({ calls: [], replies: [[[], { skipped: true, failed: 0, errors: [] }]] });
  });

  test("runs in the platform's binding file", async () => {
    const steps = { a: echo('req', { when: false }), b: after('a'), pick: { firstOf: ['a', 'req'] }, c: echo('pick') };
    expect(await interpret({ hook: 'Quote', steps, result: { cents: 1 } }, { sku: 'a' })).toMatchObject({
      calls: ['b', 'c'],
      inputs: [{}, {}],
    });
  });

  test('is skipped as the rule says in any graph', async () => {
    const spec = fc.record({
      when: fc.constantFrom(undefined, undefined, true, false),
      kind: fc.constantFrom('after', 'read', 'loop', 'asks', 'anyway', 'firstOf'),
      needs: fc.array(fc.nat(), { minLength: 1, maxLength: 2 }),
    });
    const holds = fc.asyncProperty(fc.array(spec, { minLength: 2, maxLength: 7 }), async (specs) => {
      const skipped: Record<string, boolean> = { t: false };
      const steps = specs.map(({ when, kind, needs: picks }, index) => {
        const needs = index === 0 ? ['t'] : [...new Set(picks.map((pick) => `s${pick % index}`))];
        const asked = kind === 'asks' && index > 0 ? needs.slice(0, 1) : [];
        const lacking = needs.filter((name) => skipped[name] && !asked.includes(name));
        const follows = kind === 'firstOf' ? lacking.length === needs.length : kind !== 'anyway' && lacking.length > 0;
        skipped[`s${index}`] = when === false || follows;
        const step = {
          after: echo({}, { after: needs }),
          read: echo(needs),
          loop: echo(needs, { forEach: '[1]' }),
          asks: echo([...asked.map((name) => `steps.${name}.skipped`), ...needs]),
          anyway: echo(needs, { evenIfSkipped: true }),
          firstOf: { firstOf: needs },
        }[kind];
        return [`s${index}`, { ...step, when }] as const;
      });
      const { records } = await run(Object.fromEntries(steps));
      for (const [name] of steps) {
        expect(records.find(({ label }) => label === name)?.status, name).toBe(skipped[name] ? 'skipped' : 'done');
      }
    });
    await fc.assert(holds, { seed: 15, numRuns: 100 });
  });
});

describe('firstOf', () => {
  test('takes the first candidate that is neither closed nor skipped', async () => {
    const flow = {
      triggers: { t: { route: { path: 't' } }, u: { route: { path: 'u' } } },
      steps: { off, sure, pick: { firstOf: ['u.body', 'off.id', 'sure', "'none'"] }, out: answer('pick') },
    };
    expect((await interpret(flow, { body: 7 })).replies).toEqual([7]);
  });

  test('joins branches that it also names in after, and falls back on a literal', async () => {
    const steps = { off, pick: { firstOf: ['off.id', "'none'"], after: ['off'] }, out: answer('pick') };
    expect((await run(steps)).replies).toEqual(['none']);
  });

  test('covers no candidate after one that cannot be skipped', async () => {
    expect((await run({ sure, spare: echo({}), pick: { firstOf: ['sure', 'spare'] } })).calls).toEqual(['sure']);
  });
});

describe('a loop', () => {
  test('is skipped by a when that reads no item, and not by one that turns every item down', async () => {
    const steps = (when: string) => ({ each: echo('item', { forEach: 't.body', when }), next: after('each') });
    expect((await run(steps('size(t.body) > 5'))).calls).toEqual([]);
    expect((await run(steps('size(t.body) > 5'), [])).calls).toEqual([]);
    expect((await run(steps('item > 5'))).calls).toEqual(['next']);
  });

  test('applies the rule to each item of its body, and has null for a result that needs a skipped step', async () => {
    const body = { a: echo({ n: 'item' }, { when: 'item > 1' }), b: echo('a') };
    const { calls, replies } = await run({
      each: { forEach: 't.body', steps: body, result: 'b.n' },
      out: answer('each'),
    });
    expect([calls, replies]).toEqual([['each[1].a', 'each[1].b'], [[null, 2]]]);
  });

  test('runs if its body goes on from the skip', async () => {
    const body = { cheaper: echo('off.price'), price: { firstOf: ['cheaper', 'item'] } };
    const steps = { off, each: { forEach: 't.body', steps: body, result: 'price' }, out: answer('each') };
    expect(await run(steps)).toMatchObject({ calls: [], replies: [[1, 2]] });
  });
});

describe('a result', () => {
  test('that cannot do without a skipped step is left out, and one that can is kept', async () => {
    const resultOf = (result: unknown) => interpret(routed({ off }, { result }));
    expect(await resultOf({ id: 'off.id' })).toMatchObject({ stop: undefined, result: null });
    expect((await resultOf({ id: 'off.?id.orValue(0)' })).result).toEqual({ id: 0 });
  });

  test('that answers a hook is never left out', async () => {
    const flow = { triggers: { t: { hook: 'Quote' } }, steps: { off }, result: { cents: 'off.cents' } };
    expect((await interpret(flow)).stop?.message).toContain('off was skipped');
  });
});

describe('a plan', () => {
  // These are the versions that the first release gives.
  test.each([
    ['no when', { sure, out: answer('sure') }, 'fdaeae4fb7ee'],
    ['a when that nothing follows', { sure, out: answer('sure', { when: 'sure.ok' }) }, '9f3ff600af05'],
    ['a skip that is asked about', { off, out: answer('off', { when: 'steps.off.skipped' }) }, '400af2ddcbf7'],
    [
      'a firstOf of steps that always run',
      { sure, pick: { firstOf: ['sure', 't'] }, out: answer('pick') },
      'db8344395abc',
    ],
    [
      'a when for each item',
      { each: echo('t', { forEach: [true], when: 'item' }), out: answer('each') },
      'bc1ed4bc135a',
    ],
    [
      'a form that is read only if answered',
      { ask, out: answer('ask.values.note', { when: 'ask.answered' }) },
      '428336ce5f7c',
    ],
  ])('with %s keeps its version, and a format that older hosts run', (_what, steps, version) => {
    expect(programOf(routed(steps)).triggers[0]!.plan).toMatchObject({ format: 1, version });
  });

  test('whose meaning the rule changes has another version, and a format that older hosts leave alone', () => {
    const { plan } = programOf(routed({ off, next: after('off') })).triggers[0]!;
    expect(plan.format).toBe(2);
    expect(plan.version).not.toBe('8039e258dc2c');
  });

  test('of a route whose every reply can be skipped has a note', () => {
    const steps = { off, next: after('off'), out: answer('next') };
    expect(programOf(routed(steps)).notes).toEqual([expect.stringContaining('answers 500 when off is skipped')]);
    expect(programOf(routed({ ...steps, no: answer(0, { when: 'steps.off.skipped' }) })).notes).toEqual([]);
  });
});

describe('a form', () => {
  const timedOut = (steps: object, answers = {}) => interpret(routed({ ask, ...steps }), { body: [1, 2] }, { answers });

  test.each([
    ['ask.values.approved', false],
    ['!ask.values.approved', true],
    ['ask.answered', false],
    ['!ask.answered', true],
    ['ask.answered && !ask.values.approved', false],
    ["ask.values.choice == 'yes'", false],
    ["ask.values.choice != 'no'", false],
    ["'box' in ask.values.extras", false],
    ['ask.values.amount < 100', false],
    ['has(ask.values.approved)', false],
    ['ask.values.?approved.orValue(true)', true],
  ])('that times out makes when: %s %s', async (when, runs) => {
    const { calls, stop } = await timedOut({ step: echo('t', { when }), next: after('step') });
    expect([calls, stop]).toEqual([runs ? ['step', 'next'] : [], undefined]);
  });

  test.each([
    ['an input', echo({ amount: 'ask.values.amount * 2' })],
    ['a reply', answer('ask.values.note')],
    ['a forEach', echo('item', { forEach: 'ask.values.extras' })],
    ['the input of items', echo('ask.values.amount * item', { forEach: 't.body' })],
    ['another form', { form: { ...form, notify: echo('step.url + ask.values.note') } }],
  ])('that times out skips %s that reads a value', async (_what, step) => {
    const { calls, replies, stop } = await timedOut({ step, next: after('step') });
    expect([calls, replies, stop]).toEqual([[], [], undefined]);
  });

  test('that times out is blank to a step that is meant to run then, and to an undo', async () => {
    const { inputs } = await timedOut({
      a: echo(['ask.values.note', 'ask.values.amount'], { when: '!ask.values.approved' }),
      b: echo('ask.values.approved', { evenIfSkipped: true, after: ['a'] }),
      c: echo('ask', { after: ['b'], undo: 'Undo', undoInput: 'ask.values.note' }),
      d: { firstOf: ['ask.values.note', "'no answer'"] },
      e: { activity: 'Fail', input: 'd', after: ['c'] },
    });
    expect(inputs).toEqual([['', 0], false, { answered: false, values: {} }, 'no answer', '']);
  });

  test('that times out is blank to a step that runs because another was skipped', async () => {
    const { inputs } = await timedOut({
      charge: echo('t', { when: 'ask.values.approved' }),
      decline: echo("'declined: ' + ask.values.note", { when: 'steps.charge.skipped' }),
    });
    expect(inputs).toEqual(['declined: ']);
  });

  test('that times out does not hide the failure of another expression', async () => {
    expect((await timedOut({ step: echo(['ask.answered', 'ask.values', 't.body[9]']) })).stop?.step).toBe('step');
  });

  test.each([
    ['as a loop', { forEach: 't.body', form }, 'each[0]', 'each.all(one, one.values.approved)'],
    [
      'in a body',
      { forEach: 't.body', steps: { one: { form } }, result: 'one.values.approved' },
      'each[0].one',
      'each.all(ok, ok)',
    ],
  ])('may stand %s', async (_where, each, label, when) => {
    const callsWith = async (answers: object) => (await timedOut({ each, go: echo('t', { when }) }, answers)).calls;
    const first = { [label]: { approved: true } };
    expect(await callsWith(first)).toEqual([]);
    expect(await callsWith({ ...first, [label.replace('0', '1')]: { approved: true } })).toEqual(['go']);
  });

  test('is the only kind of trigger that a loop may hold', () => {
    const { problems } = compile(routed({ each: { forEach: 't.body', steps: { inner: { route: { path: 'y' } } } } }));
    expect(problems).toMatchObject([{ code: 'trigger-in-loop' }]);
  });
});

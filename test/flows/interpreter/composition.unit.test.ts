// Failures that a flow handles, groups, calls of other flows, and events.
import { describe, expect, test } from 'vitest';
import { compileAll, interpret, programOf, routed } from '../support/compile.ts';

const echo = (input: unknown = {}, more = {}) => ({ activity: 'Echo', input, after: ['t'], ...more });
const undoable = (more = {}) => echo({}, { undo: 'Undo', ...more });
const fail = (more = {}) => ({ activity: 'Fail', after: ['t'], ...more });
const problemsOf = (flows: Record<string, object>) =>
  compileAll(flows).flatMap(({ problems }) => problems.map(({ message }) => message));

describe('onError: continue', () => {
  const flow = routed({
    charge: echo('t.body', { onError: 'continue' }),
    ship: echo('charge'),
    track: echo('ship'),
    why: echo({ text: 'steps.charge.error.message' }),
    ifFailed: echo({}, { when: 'steps.charge.failed' }),
    ifOther: echo({}, { when: "steps.charge.error.type != 'Declined'" }),
    ifHas: echo({}, { when: 'has(steps.charge.error)' }),
    ifNull: echo({}, { when: 'steps.charge.error == null' }),
    always: echo({ failed: 'steps.charge.failed' }),
    first: { firstOf: ['charge.id', 'why.text'] },
    told: { reply: { body: 'first' } },
  });

  test('skips the steps that need the failed one, and runs those that ask', async () => {
    const { calls, replies, stop, records } = await interpret(flow, { body: { fail: true } });
    expect(calls.sort()).toEqual(['always', 'charge', 'ifFailed', 'ifHas', 'ifOther', 'why']);
    expect([replies, stop, records[0]!.status]).toEqual([['it broke'], undefined, 'failed']);
  });

  test('skips the steps that need an error when there is none', async () => {
    const { calls, replies, stop } = await interpret(flow, { body: { id: 'c1' } });
    expect(calls.sort()).toEqual(['always', 'charge', 'ifNull', 'ship', 'track']);
    expect([replies, stop]).toEqual([['c1'], undefined]);
  });

  test('takes an expression that fails, and gives a loop the error of its first item', async () => {
    const { replies } = await interpret(
      routed({
        read: { firstOf: ['t.body.none'], onError: 'continue' },
        each: { ...echo({ fail: 'item' }), forEach: [false, true], onError: 'continue' },
        told: { reply: { body: ['steps.read.error.type', 'steps.each.error.message', 'steps.each.failed'] } },
      }),
      { body: {} },
    );
    expect(replies).toEqual([['expression', 'it broke', 1]]);
  });

  test('notes a route that a failure leaves without a reply', () => {
    const { notes } = programOf(routed({ a: fail({ onError: 'continue' }), told: { reply: { body: 'a' } } }));
    expect(notes).toEqual([expect.stringContaining('answers 500 when a fails')]);
  });
});

describe('a group', () => {
  test('has one condition, and the values of its steps', async () => {
    const group = (when: boolean) => ({ when, after: ['t'], steps: { a: echo({ n: 1 }), b: echo({ n: 'a.n + 1' }) } });
    const { calls, replies } = await interpret(
      routed({ yes: group(true), no: group(false), next: echo('no'), told: { reply: { body: 'yes.b.n' } } }),
    );
    expect([calls, replies]).toEqual([['yes.a', 'yes.b'], [2]]);
  });

  test.for<[object, object?]>([
    [fail({ onError: 'continue' })],
    [echo({}, { when: false })],
    [fail({ onError: 'continue' }), { a: { id: 'a.id' } }],
  ])('skips the steps that read what it lacks (%#)', async ([a, result]) => {
    const { calls, stop } = await interpret(
      routed({
        group: { steps: { a }, result },
        reads: echo('group.a.id'),
        later: echo('reads'),
        asks: echo({}, { when: "group.a.id != 'x'" }),
        whole: echo('group'),
      }),
    );
    expect([calls.filter((label) => label !== 'group.a'), stop]).toEqual([['whole'], undefined]);
  });

  test('that fails is undone at once, and the run may go on', async () => {
    const { calls, stop } = await interpret(
      routed({
        before: undoable(),
        pay: {
          after: ['before'],
          onError: 'continue',
          undo: 'Undo',
          steps: { a: undoable(), b: fail({ after: ['a'] }) },
        },
        sorry: echo('steps.pay.error'),
      }),
    );
    expect([calls, stop]).toEqual([['before', 'pay.a', 'pay.b', 'undo pay.a', 'sorry'], undefined]);
  });

  test.for([['pay'], ['t']])('is undone as a whole when a step after %s fails', async (after) => {
    const pay = { undo: 'Undo', steps: { a: echo({ n: 1 }, { undo: 'Undo' }) } };
    const { calls, inputs } = await interpret(routed({ pay, last: fail({ after }), first: echo() }));
    expect(calls.slice(-2)).toEqual(['undo pay', 'undo pay.a']);
    expect(inputs.at(-2)).toEqual({ a: { n: 1 } });
  });
});

describe('onFailure', () => {
  const steps = {
    a: echo({ n: 1 }, { undo: 'Undo' }),
    b: echo({ fail: 't.body.fail' }, { after: ['a'] }),
    c: echo('b'),
  };
  const alert = { activity: 'Echo', input: ['failure.step', 'failure.message', 'failure.runId', 't.body.fail', 'a.n'] };

  test('runs after the undos, and sees the steps that have finished', async () => {
    const onFailure = { alert, ofB: echo('b'), ofC: echo('c'), told: { reply: { body: 'steps.c.skipped' } } };
    const { calls, inputs, replies, stop } = await interpret(routed(steps, { onFailure }), { body: { fail: true } });
    expect(calls).toEqual(['a', 'b', 'undo a', 'onFailure.alert']);
    expect(inputs.at(-1)).toEqual(['b', 'step b: it broke', 'run-1', true, 1]);
    expect([replies, stop?.message]).toEqual([[true], 'step b: it broke']);
    expect((await interpret(routed(steps, { onFailure }), { body: { fail: false } })).calls).toEqual(['a', 'b', 'c']);
  });

  test('adds its own failure to that of the run', async () => {
    const { stop } = await interpret(routed({ a: fail() }, { onFailure: { alert: fail() } }));
    expect(stop).toMatchObject({ step: 'a', message: 'step a: it broke [step onFailure.alert: it broke]' });
  });
});

describe('a step that calls a flow', () => {
  const input = {
    type: 'object',
    required: ['id'],
    properties: { id: { type: 'string', minLength: 2 }, fail: { type: 'boolean' } },
  };
  const pay = {
    triggers: { order: { call: { input } } },
    steps: {
      a: { activity: 'Echo', input: 'order.id', undo: 'Undo' },
      b: { activity: 'Echo', input: 'order', after: ['a'] },
    },
    onFailure: { alert: { activity: 'Echo', input: 'failure.step' } },
    result: { paid: 'order.id' },
  };
  const others = { 'pay.yaml': pay };
  const calling = (more = {}, rest = {}) => routed({ a: { flow: 'pay', input: 't.body', ...more }, ...rest });

  test('gives its result, for an input that its schema has decoded', async () => {
    const flow = calling({}, { told: { reply: { body: 'a.paid' } } });
    const { inputs, replies } = await interpret(flow, { body: { id: 'o1', more: 1 } }, { others });
    expect([inputs, replies]).toEqual([['o1', { id: 'o1', fail: false }], ['o1']]);
    const { calls, stop } = await interpret(flow, { body: { id: 'o' } }, { others });
    expect([calls, stop?.message]).toEqual([[], expect.stringMatching(/^step a: the input does not fit: \/id/)]);
  });

  test('is undone with its caller, and runs its own onFailure only when it fails itself', async () => {
    const later = await interpret(calling({}, { b: fail({ after: ['a'] }) }), { body: { id: 'o1' } }, { others });
    expect(later.calls).toEqual(['a.a', 'a.b', 'b', 'undo a.a']);
    const own = await interpret(calling({ onError: 'continue' }), { body: { id: 'o1', fail: true } }, { others });
    expect([own.calls, own.stop]).toEqual([['a.a', 'a.b', 'undo a.a', 'a.onFailure.alert'], undefined]);
  });

  test('may be a loop', async () => {
    const flow = calling(
      { forEach: 't.body', input: { id: 'item' } },
      { told: { reply: { body: 'a.map(x, x.paid)' } } },
    );
    expect((await interpret(flow, { body: ['o1', 'o2'] }, { others })).replies).toEqual([['o1', 'o2']]);
  });

  const callable = (flow: string) => ({ triggers: { c: { call: {} } }, steps: { a: { flow, input: 'c' } } });
  test.for<[string, Record<string, object>]>([
    ['missing-field: the input of pay needs the field id', { 'main.yaml': calling({ input: {} }) }],
    ['type-mismatch: id of the input of pay', { 'main.yaml': calling({ input: { id: 1 } }) }],
    ['cel-error', { 'main.yaml': calling({}, { b: echo('a.unpaid') }) }],
    ['unknown-flow: there is no flow named pai', { 'main.yaml': calling({ flow: 'pai' }) }],
    ['must have one call trigger', { 'main.yaml': calling({ flow: 'web' }), 'web.yaml': routed({}) }],
    ['is a secret here', { 'main.yaml': calling({ input: { id: 'login.token' } }, { login: { activity: 'Login' } }) }],
    ['cycle: a flow cannot call itself: me calls me', { 'me.yaml': callable('me') }],
  ])('is refused with %s', ([message, flows]) => {
    expect(problemsOf({ ...others, ...flows })).toEqual([expect.stringContaining(message)]);
  });

  test('names a cycle in each of its flows', () => {
    expect(problemsOf({ 'a.yaml': callable('b'), 'b.yaml': callable('a'), 'c.yaml': callable('a') })).toEqual([
      expect.stringContaining('a calls b calls a'),
      expect.stringContaining('b calls a calls b'),
      expect.stringContaining('the flow a has problems'),
    ]);
  });
});

describe('a wait', () => {
  const schema = { type: 'object', properties: { cents: { type: 'integer' } } };
  const flow = routed({
    paid: { wait: { event: 'payment', key: 't.body.id', schema, timeout: '1h' } },
    passed: { send: { event: 'shipment', key: 't.body.id', body: { cents: 'paid.body.cents' } } },
    late: echo({}, { when: '!paid.arrived' }),
  });

  test('gives its body, or skips the steps that need one', async () => {
    const arrived = await interpret(flow, { body: { id: 7 } }, { answers: { paid: { cents: 5 } } });
    expect(arrived.inputs).toEqual([{ event: 'shipment', key: '7', body: { cents: 5 } }]);
    expect(await interpret(flow, { body: { id: 7 } })).toMatchObject({ calls: ['late'], stop: undefined });
  });

  test('fails for an empty key', async () => {
    expect((await interpret(flow, { body: { id: '' } })).stop?.message).toContain('text that is not empty');
  });
});

test('only a plan that has one of these needs format 4', () => {
  const formatOf = (step: object, rest = {}) => programOf(routed({ a: step }, rest)).triggers[0]!.plan.format;
  expect(formatOf({ ...echo(), forEach: [1], onError: 'continue' })).toBe(1);
  expect(formatOf(echo({}, { onError: 'continue' }))).toBe(4);
  expect(formatOf({ steps: { b: echo() } })).toBe(4);
  expect(formatOf(echo(), { onFailure: { b: echo() } })).toBe(4);
});

import { setImmediate as turn } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { interpret, programOf, routed } from '../support/compile.ts';

const echo = (input: unknown, more = {}) => ({ activity: 'Echo', input, ...more });
const undoable = (input: unknown, more = {}) => echo(input, { undo: 'Undo', ...more });
const slow = (label: string) => ({ before: (call: { label: string }) => call.label === label && turn() });

describe('steps', () => {
  test('independent ones start together, in name order, and others wait for what they read or follow', async () => {
    const steps = {
      z: echo('t'),
      a: echo('t'),
      afterA: echo({}, { after: ['a'] }),
      fromZ: echo('z'),
      both: echo(['afterA', 'fromZ']),
    };
    expect((await interpret(routed(steps), {}, slow('a'))).calls).toEqual(['a', 'z', 'fromZ', 'afterA', 'both']);
  });

  test('a chain of as many as a flow may have runs', async () => {
    const chain = Array.from({ length: 1000 }, (_, n) => [`s${999 - n}`, echo(n === 0 ? 't' : `s${1000 - n}`)]);
    expect((await interpret(routed(Object.fromEntries(chain)))).calls).toHaveLength(1000);
  });

  test('a skipped one is {} to a step that asks whether it was skipped', async () => {
    const steps = { a: echo('t', { when: false }), b: { reply: { body: ['a', 'steps.a.skipped'] } } };
    expect(await interpret(routed(steps))).toMatchObject({ calls: [], replies: [[{}, true]] });
  });

  test('reading a field of a skipped one says that it was skipped', async () => {
    const { stop } = await interpret(
      routed({ a: echo('t', { when: false }), b: echo('a.sum', { evenIfSkipped: true }) }),
    );
    expect(stop?.message).toBe(
      'step b: a.sum: No such key: sum (a was skipped, so it is {}; test steps.a.skipped first)',
    );
  });

  test('a failure starts nothing new, lets calls finish, and undoes them newest first', async () => {
    const steps = {
      first: undoable({ n: 1 }, { after: ['t'] }),
      slow: undoable({ n: 2 }, { after: ['first'], undoInput: ['slow.n', 'first.n'] }),
      quick: undoable({ n: 3 }, { after: ['first'] }),
      broken: undoable({ fail: true }, { after: ['quick'] }),
      never: echo('slow'),
    };
    const { calls, inputs, stop } = await interpret(routed(steps), {}, slow('slow'));
    expect(calls).toEqual(['first', 'quick', 'slow', 'broken', 'undo slow', 'undo quick', 'undo first']);
    expect(inputs.slice(4)).toEqual([[2, 1], { n: 3 }, { n: 1 }]);
    expect(stop).toEqual({ kind: 'step', step: 'broken', message: 'step broken: it broke' });
  });

  test('a failed undo is reported, and the others go on', async () => {
    const steps = { a: undoable('t'), b: echo('a', { undo: 'Fail' }), c: { activity: 'Fail', input: 'b' } };
    const { stop, records } = await interpret(routed(steps));
    expect(stop?.message).toBe('step c: it broke [undo b: it broke]');
    expect(records.map(({ status }) => status)).toEqual(['undone', 'undo-failed', 'failed']);
  });

  test('a failure does not wait for a step that sleeps', async () => {
    const { records } = await interpret(
      routed({ nap: { sleep: '3d', after: ['t'] }, z: { activity: 'Fail', input: 't' } }),
    );
    expect(records.map(({ status }) => status)).toEqual(['stopped', 'failed']);
  });

  test('a header that would end its line fails the step', async () => {
    const { stop } = await interpret(routed({ a: { reply: { headers: { location: 't.body' } } } }), {
      body: 'x\r\ny: z',
    });
    expect(stop?.message).toBe('step a: reply.headers.location must be one line of Latin-1 text');
  });
});

describe('loops', () => {
  const looping = (step: object, body: unknown, options = {}) =>
    interpret(
      routed({ each: { forEach: 't.body', ...step }, out: { reply: { body: ['each', 'steps.each'] } } }),
      { body },
      options,
    );

  test('give a list in item order, with null for what is skipped or tolerated', async () => {
    const step = echo({ at: 'nIndex', fail: 'n == 30' }, { as: 'n', when: 'n != 20', onError: 'continue' });
    const { replies } = await looping(step, [10, 20, 30, 40], slow('each[0]'));
    const status = { skipped: false, failed: 1, errors: [{ index: 2, message: 'step each[2]: it broke' }] };
    expect(replies).toEqual([[[{ at: 0, fail: false }, null, null, { at: 3, fail: false }], status]]);
  });

  test('go through a map in key order', async () => {
    expect((await looping(echo('item'), { b: 1, a: 2 })).inputs).toEqual([
      { key: 'a', value: 2 },
      { key: 'b', value: 1 },
    ]);
  });

  test.each([
    [undefined, 10],
    [3, 3],
  ])('with concurrency %s run %i items at a time', async (concurrency, expected) => {
    let [running, most] = [0, 0];
    const before = async () => {
      most = Math.max(most, (running += 1));
      await turn();
      running -= 1;
    };
    const { calls } = await looping(echo('item', { concurrency }), Array(25).fill(0), { before });
    expect([most, calls.length]).toEqual([expected, 25]);
  });

  test('refuse more items than maxItems, before any runs', async () => {
    const { calls, stop } = await looping(echo('item'), Array(1001).fill(0));
    expect([calls, stop?.message]).toEqual([[], 'step each: forEach has 1001 items, and maxItems is 1000']);
  });

  test('stop at a failed item, and undo the finished ones', async () => {
    const { calls } = await looping(undoable({ fail: 'item' }, { concurrency: 1 }), [false, true, false]);
    expect(calls).toEqual(['each[0]', 'each[1]', 'undo each[0]']);
  });

  test('a failed body undoes its own work at once, and a finished one hands its undos on', async () => {
    const body = { hold: undoable('item'), use: echo({ fail: 'hold' }) };
    const each = {
      forEach: '[true, false]',
      after: ['t'],
      concurrency: 1,
      onError: 'continue',
      steps: body,
      result: 'use',
    };
    const { calls, inputs } = await interpret(routed({ each, last: { activity: 'Fail', input: 'each' } }));
    expect(calls).toEqual([
      'each[0].hold',
      'each[0].use',
      'undo each[0].hold',
      'each[1].hold',
      'each[1].use',
      'last',
      'undo each[1].hold',
    ]);
    expect(inputs[5]).toEqual([null, { fail: false }]);
  });

  const square = { as: 'row', steps: { cells: { forEach: 't.body', firstOf: ['item + row'] } }, result: 'size(cells)' };
  const numbers = (length: number) => Array.from({ length }, (_, n) => n);

  test('give way to other runs as they work, and come to the same result', async () => {
    const { calls, replies } = await looping(square, numbers(100));
    expect(calls).toEqual(Array(5).fill('(pause)'));
    expect(replies[0][0]).toEqual(Array(100).fill(100));
  });

  test('give way after costly expressions too', async () => {
    const { calls } = await looping({ firstOf: ['size(t.body.map(n, n))'] }, numbers(1000));
    expect(calls.length).toBeGreaterThanOrEqual(5);
  });

  test.each(['fail', 'continue'])('have 100,000 steps between them, with onError: %s', async (onError) => {
    const { stop, replies, records } = await looping({ ...square, onError }, numbers(1000));
    expect(stop?.message ?? replies[0][1].errors.at(-1).message).toContain('more than 100000 steps');
    expect(records.length).toBeLessThan(103_000);
  });

  test('nest', async () => {
    const step = { as: 'row', steps: { cell: echo('item + rowIndex', { forEach: 'row' }) }, result: 'cell' };
    const { calls, replies } = await looping(step, [[1], [1, 2]]);
    expect(calls).toEqual(['each[0].cell[0]', 'each[1].cell[0]', 'each[1].cell[1]']);
    expect(replies[0][0]).toEqual([[1], [2, 3]]);
  });
});

describe('what a run covers', () => {
  const flow = {
    triggers: { a: { route: { path: 'a' }, input: { made: 'forInput' } }, b: { route: { path: 'b' } } },
    steps: {
      forInput: echo({}),
      provisioned: echo({}, { infra: true }),
      island: echo({}),
      shared: echo("'s'"),
      onlyA: echo(['a.body', 'shared']),
      onlyB: echo('b.body'),
      forBoth: echo({}),
      both: echo(['onlyA', 'onlyB', 'forBoth']),
      afterBoth: echo({}, { after: ['both'] }),
      either: { firstOf: ['onlyA', 'onlyB'] },
      middle: echo('either'),
      answerA: { reply: { body: 'middle' }, after: ['a'] },
      answerB: { reply: { body: { b: 'middle' } }, after: ['b'] },
    },
  };

  test('is what is downstream and open, with what that needs, stopping at triggers', async () => {
    expect(await interpret(flow, { body: 1 }, { trigger: 'a' })).toMatchObject({
      calls: ['shared', 'onlyA', 'middle'],
      replies: [[1, 's']],
    });
    expect(await interpret(flow, { body: 2 }, { trigger: 'b' })).toMatchObject({
      calls: ['onlyB', 'middle'],
      replies: [{ b: 2 }],
    });
  });

  test('and the bake covers infra steps and what inputs need', () => {
    expect(programOf(flow).bake.steps.map(({ name }) => name)).toEqual(['forInput', 'provisioned']);
  });

  test("the platform's binding loads unchanged, and all of it runs", async () => {
    const binding = `
hook: shop.Quote
runtime: temporal
editor: { nodes: [] }
steps:
  audit: { activity: log.Write, startToClose: 0.5s }
  price: { activity: shop.Echo, input: { cents: size(req.sku) * 100 } }
result: { cents: price.cents }`;
    expect(await interpret(binding, { sku: 'abc' })).toMatchObject({
      calls: ['audit', 'price'],
      result: { cents: 300 },
    });
  });
});

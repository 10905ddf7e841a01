import { expect, test } from 'vitest';
import { callsOf } from '../../../src/flows/plan.ts';
import { compile, interpret, programOf, routed } from '../support/compile.ts';

const flowOf = (step: object) => routed({ a: { after: ['t'], ...step } });
const plain = { calling: 'temporal' };

test.for([
  [{ activity: 'shop.Echo' }, [{ activity: 'Echo' }], 1],
  [{ activity: 'orders.Charge' }, [{ activity: 'orders.Charge' }], 1],
  [{ activity: 'shop.orders.Charge' }, [{ activity: 'orders.Charge' }], 1],
  [{ activity: 'Echo', queue: 'shop' }, [{ activity: 'Echo' }], 1],
  [{ activity: 'orders.Ship' }, [{ activity: 'Ship', queue: 'orders' }], 1],
  [{ activity: 'ping', ...plain }, [{ activity: 'ping' }], 1],
  [
    { activity: 'Orders.Prod.ship', undo: 'Undo', ...plain },
    [{ activity: 'ship', queue: 'Orders.Prod', ...plain }, { activity: 'Undo' }],
    3,
  ],
  [
    { activity: 'v1.ship', undo: 'Undo', queue: 'team/a b', kind: 'workflow' },
    [
      { activity: 'v1.ship', queue: 'team/a b', isWorkflow: true, ...plain },
      { activity: 'Undo', queue: 'team/a b', ...plain },
    ],
    3,
  ],
] as const)('%j names its callees, in the oldest format that holds them', ([step, targets, format]) => {
  const { plan } = programOf(flowOf(step)).triggers[0]!;
  expect(callsOf(plan.steps[0]!.action).map(({ target }) => target)).toEqual(targets);
  expect(plan.format).toBe(format);
});

test.for([
  [{ activity: 'orders.charge' }, 'no activity named orders.charge'],
  [{ activity: 'greet', ...plain }, 'no activity named greet'],
  [{ activity: 'greet', queue: '' }, 'must have 1 to 1000 bytes'],
  [{ activity: 'Echo', kind: 'workflow' }, 'Echo of this host is no workflow'],
  [{ sleep: '1s', queue: 'q' }, 'queue means nothing without activity'],
  [{ activity: 'pay', input: "'x'" }, 'pay takes at least 2 arguments, and is given 1'],
  [{ activity: 'pay', input: ["'x'", "'y'"] }, 'argument 2 of pay must be an int'],
  [{ activity: 'pay', input: ["'x'", 1, { nope: 1 }] }, 'argument 3 of pay has no field nope'],
  [{ activity: 'ping', input: 1 }, 'ping takes 0 arguments, and is given 1'],
  [{ activity: 'sum', input: [1] }, 'argument 1 of sum must be a list'],
  [{ activity: 'Get', undo: 'pay' }, 'pay takes at least 2 arguments'],
] as const)('%j is refused', ([step, message]) => {
  expect(compile(flowOf(step)).problems).toMatchObject([{ message: expect.stringContaining(message) }]);
});

test.for([
  [{ activity: 'pay', input: ["'x'", 't.body[0]'] }, ['x', 1]],
  [{ activity: 'sum', input: 't.body' }, [[1, 2]]],
  [{ activity: 'greet', queue: 'q', input: 't.body' }, [[1, 2]]],
  [{ activity: 'greet', queue: 'q', input: {} }, [{}]],
  [{ activity: 'greet', queue: 'q', input: null }, [null]],
  [{ activity: 'greet', queue: 'q' }, []],
  [{ activity: 'ping', input: {}, undo: 'ping' }, []],
] as const)('%j has the same number of arguments whatever the data', async ([step, args]) => {
  expect((await interpret(flowOf(step), { body: [1, 2] })).inputs).toEqual([args]);
});

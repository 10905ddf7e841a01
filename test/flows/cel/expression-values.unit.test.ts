import { expect, test } from 'vitest';
import { compile, interpret, routed } from '../support/compile.ts';
import { BODY, FAILURES, inFlow, VALUES } from './cases.ts';

const answering = (expression: string) => ({ out: { after: ['t'], reply: { body: inFlow(expression) } } });
const outcomeOf = (expression: string) => interpret(routed(answering(expression)), { body: JSON.parse(BODY) });

test.each(VALUES)('%s', async (expression, value) => {
  const { stop, replies } = await outcomeOf(expression);
  expect(stop ?? JSON.stringify(replies[0])).toBe(JSON.stringify(value));
});

test.each(FAILURES)('%s fails', async (expression, message) => {
  expect((await outcomeOf(expression)).stop).toMatchObject({ message: expect.stringContaining(message) });
});

test.each([
  ['math.greatest(c.few) / 2', 1.5],
  ['[c.few].flatten()[1] / 2', 1.5],
  ['(c.few + t.body).map(n, n / 2)', [0.5, 1.5, 2]],
  ['c.?price.orValue(t.body[0]) / 2', 1.5],
  ['[c.few].map(lists, lists[1] / lists.size())', [1.5]],
])("a contract's doubles stay doubles in %s", async (expression, value) => {
  const steps = { c: { activity: 'Get', input: 't.query' }, out: { reply: { body: expression } } };
  const { replies } = await interpret(routed(steps), { query: { few: [1, 3], price: 3 }, body: [5] });
  expect(replies).toEqual([value]);
});

test.each([
  ["duration('9s')", "duration('10s')", 'a < b && a + b == duration("19s")'],
  ['timestamp(0)', "timestamp(0) + duration('0.5s')", 'a < b && a == timestamp(0)'],
  ["b'a'", "b'\\xff'", 'a < b && size(b) == 1'],
  ['1u', "[{'n': 2u}]", 'a + b[0].n == 3u'],
  ["[duration('10s'), duration('9s')]", "duration('9s')", 'a.sort()[0] == b'],
])('%s keeps its type from one step to the next', async (a, b, body) => {
  const steps = { a: { firstOf: [a] }, b: { firstOf: [b] }, out: { after: ['t'], reply: { body } } };
  const { stop, replies } = await interpret(routed(steps));
  expect(stop ?? replies).toEqual([true]);
});

test.each([
  ["1 + timestamp('2030-02-30T00:00:00Z').getDate()", 0, 'a date that the calendar has', 'It reads nothing'],
  ['1 + 9223372036854775808', 4, 'too large for an int', 'CEL expression'],
  ['t.body = 1', 7, 'unexpected character =', 'To compare, write ==.'],
  ["t.body + 'a\\qb'", 11, '\\q starts no valid escape', 'CEL expression'],
  ['[t.body, t.body.lowerAsci()]', 9, 'no function .lowerAsci()', 'Did you mean .lowerAscii()?'],
  ["1 + ip('10.0.0.1')", 4, 'no function ip()', 'docs/flows.md'],
  ['t.body.all(key, value, true)', 0, 'all() takes one variable', 'cards.all(card'],
  ['!has(t)', 1, 'has() takes one field', 'has(card.owner)'],
  [`${'('.repeat(300)}1${')'.repeat(300)}`, 250, 'may nest 250 deep', 'CEL expression'],
  [`1${' + 1'.repeat(4000)}`, 0, 'may chain 1000 operations', 'activity'],
])('the compiler refuses the expression %#, with its place and a remedy', (expression, offset, message, remedy) => {
  const flow = `triggers: { t: { route: { path: x } } }\nsteps:\n  a:\n    reply:\n      body: >-\n        ${expression}`;
  expect(compile(flow).problems).toMatchObject([
    { line: 6, column: 9 + offset, message: expect.stringContaining(message), remedy: expect.stringContaining(remedy) },
  ]);
});

test.each([
  [{ reply: { body: 't.body' } }, 1],
  [{ reply: { body: { n: 't.body + 1' } } }, 2],
  [{ forEach: 't.body', activity: 'Echo' }, 2],
])('a plan with the step %j has the format %i', (step, format) => {
  expect(compile(routed({ step })).program!.triggers[0]!.plan.format).toBe(format);
});

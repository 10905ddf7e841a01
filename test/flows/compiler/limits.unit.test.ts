import { expect, test } from 'vitest';
import { compile, programOf } from '../support/compile.ts';

const ROUTE = `route: { path: x, body: { type: object, properties: { order: { type: integer }, tags: { type: array } } } }`;
const flowWith = (limits: string, kind = ROUTE) =>
  `triggers:\n  t:\n    ${kind}\n    ${limits}\nsteps:\n  one: { activity: Echo, after: [t] }\nresult: { cents: 1 }\n`;
const planOf = (limits: string) => programOf(flowWith(limits)).triggers[0]!.plan;

test('a limit is a part of the plan and of its version, in a format that older hosts refuse', () => {
  expect(planOf('maxRunning: 2')).toMatchObject({ format: 5, maxRunning: { calls: 2, overlap: 'queue' } });
  expect(planOf('debounce: 2s')).toMatchObject({ format: 5, debounce: { periodMs: 2000 } });
  expect(planOf('maxRunning: { key: t.body.order }').maxRunning).toMatchObject({ calls: 1, key: { reads: ['t'] } });
  expect(planOf('maxRunning: 1').version).toBe(planOf('maxRunning: { calls: 1, overlap: queue }').version);
  expect(planOf('maxRunning: 1').version).not.toBe(planOf('maxRunning: 2').version);
  expect(planOf('').format).toBe(1);
});

test.each([
  ['maxRunning: 0', 'must be at least 1'],
  ['maxRunning: "1"', 'must be a whole number'],
  ['maxRunning:', 'Give maxRunning a value'],
  ['maxRunning: { runs: 1 }', 'Did you mean "calls"?'],
  ['maxRunning: { mode: skip }', 'Did you mean "overlap"?'],
  ['maxRunning: { overlap: drop }', 'must be queue, skip or cancel'],
  ['maxRunning: { key: t.body.ordr }', 'Did you mean order?'],
  ['maxRunning: { key: t.body.tags }', 'key must be text or a number'],
  ['maxRunning: { key: [t.path, t.method] }', 'Join several parts with +'],
  ['maxRunning: { key: /body/order }', 'such as t.body.order'],
  ['maxRunning: { key: "${t.body.order}" }', 'There are no templates'],
  ['maxRunning: { key: one.id }', 'before any step runs'],
  ['concurrency: 1', 'Did you mean "maxRunning"?'],
  ['overlap: skip', 'Move overlap inside maxRunning'],
  ['debounce: 5', 'Add its unit'],
  ['debounce: { key: t.path }', 'Add the key period'],
  ['debounce: { period: 1s, timeout: 5s }', 'Did you mean "maxWait"?'],
  ['debounce: { period: 5s, maxWait: 1s }', 'shorter than period'],
  ['debounce: 1m', 'every caller would give up after 30s'],
  ['maxRunning: 1', 'must be recorded', 'route: { path: x, recorded: false }'],
  ['maxRunning: 1', "a part of its caller's run", 'call: {}'],
  ['debounce: 1s', 'its own answer', 'hook: Quote'],
  ['debounce: 1s', 'a whole connection', 'socket: { path: x }'],
  ['debounce: 1s', 'no bursts', 'schedule: { every: 1h }'],
  ['maxRunning: { key: t.scheduledAt }', 'differ only in their time', 'schedule: { every: 1h }'],
])('%s is refused at its line: %s', (limits, said, kind = ROUTE) => {
  const [problem] = compile(flowWith(limits, kind)).problems;
  expect(`${problem?.message} ${problem?.remedy}`).toContain(said);
  expect(problem?.line).toBe(4);
});

test("a limit among a kind's settings is shown its place", () => {
  const [problem] = compile(flowWith('', 'route: { path: x, maxRunning: 1 }')).problems;
  expect(problem?.remedy).toBe('Move maxRunning out of route, to stand beside it.');
});

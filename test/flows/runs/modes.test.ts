import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { inBothModes, Site } from '../support/site.ts';

const step = fc.record({
  kind: fc.constantFrom('call', 'call', 'value', 'loop', 'body'),
  reads: fc.array(fc.nat(), { maxLength: 2 }),
  when: fc.constantFrom(undefined, undefined, 't.body.n > 1', 't.body.n % 2 == 0'),
  extra: fc.constantFrom(
    't.body.n / 2',
    't.body.x * 2',
    't.body.?none',
    'timestamp(t.body.n)',
    't.body.list.filter(n, n > 1)',
    '6 / t.body.n',
  ),
});

/** Each step reads the trigger and some of the steps before it, and the reply holds them all. */
const flow = fc.array(step, { minLength: 1, maxLength: 4 }).map((specs) => {
  const steps = specs.map(({ kind, reads, when, extra }, index) => {
    const input = { extra, read: index === 0 ? [] : reads.map((pick) => `s${pick % index}`) };
    const flaky = { activity: 'Flaky', input: { until: 'item' }, retry: { attempts: 1 } };
    const actions = {
      call: { activity: 'Echo', input, undo: 'Echo' },
      value: { firstOf: [input] },
      loop: { forEach: 't.body.list', onError: 'continue', ...flaky },
      body: {
        forEach: 't.body.list',
        steps: { inner: { activity: 'Echo', input: [input, 'item'], when: 'item > 1' } },
        result: 'inner',
      },
    };
    return [`s${index}`, { ...actions[kind], when }] as const;
  });
  const body = steps.flatMap(([name]) => [name, `steps.${name}`]);
  return { steps: { ...Object.fromEntries(steps), out: { reply: { body } } } };
});

const event = fc.record({
  n: fc.nat(3),
  x: fc.constantFrom(0.1, 2, 1e21),
  list: fc.array(fc.integer({ min: 1, max: 2 }), { maxLength: 2 }),
});

test('generated flows give the same answer recorded and unrecorded', async () => {
  const cases = fc.sample(fc.tuple(flow, event), { seed: 8, numRuns: 25 });
  const site = new Site(inBothModes(Object.fromEntries(cases.map(([generated], index) => [`f${index}`, generated]))));
  onTestFinished(() => site.close());
  await site.start();
  await site.order('bake');

  const outcomeOf = async (name: string, body: object) => {
    const { status, replies, failure } = (await site.fire(name, 't', { body })).body;
    // Of two steps that fail side by side, either may be the first.
    return { status, replies, failure: failure?.message.replace(/^step \S+ /, '') };
  };
  const statuses = await Promise.all(
    cases.map(async ([generated, body], index) => {
      const [recorded, unrecorded] = await Promise.all(
        ['recorded', 'unrecorded'].map((mode) => outcomeOf(`f${index}-${mode}`, body)),
      );
      expect(unrecorded, JSON.stringify({ generated, body })).toEqual(recorded);
      return recorded!.status;
    }),
  );
  expect(new Set(statuses)).toEqual(new Set(['completed', 'failed']));
});

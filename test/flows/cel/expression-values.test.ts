import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { inBothModes, MODES, Site } from '../support/site.ts';
import { BODY, FAILURES, inFlow, SMILE, VALUES, WAVE } from './cases.ts';

describe('on a host', () => {
  const failing = FAILURES.map(([expression], index) => {
    return [`f${index}`, { forEach: '[0]', onError: 'continue', firstOf: [inFlow(expression)] }] as const;
  });
  const errors = failing.map(([name]) => `steps.${name}.errors[0].message`);
  const site = new Site(
    inBothModes({
      values: { steps: { out: { reply: { body: VALUES.map(([expression]) => inFlow(expression)) } } } },
      failures: { steps: { ...Object.fromEntries(failing), out: { reply: { body: errors } } } },
      loop: {
        steps: {
          each: { forEach: 't.body.byText', activity: 'Echo', input: 'item.value' },
          out: { reply: { body: ['each', 't.body.texts.sort()'] } },
        },
      },
    }),
  );
  beforeAll(async () => {
    await site.start({ env: { TZ: 'America/New_York' } });
    await site.order('bake');
    await site.order('activate');
  });
  afterAll(() => site.close());

  describe.each(MODES)('$mode', ({ mode }) => {
    test('expressions give the same values', async () => {
      const { text } = await site.post(`values-${mode}`, BODY);
      expect(text).toBe(JSON.stringify(VALUES.map(([, value]) => value)));
    });

    test('expressions fail in the same ways', async () => {
      const { body } = await site.post(`failures-${mode}`, BODY);
      expect(body).toEqual(FAILURES.map(([, message]) => expect.stringContaining(message)));
    });

    // A recorded run leaves the large one in the state folder, where a host works out what reads it.
    test.each([0, 300_000])('forEach takes keys by code point, beside %i more bytes', async (size) => {
      const { body } = await site.post(`loop-${mode}`, { ...JSON.parse(BODY), padding: 'a'.repeat(size) });
      expect(body).toEqual([
        [1, 2, 3],
        ['z', WAVE, SMILE],
      ]);
    });
  });
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { redact } from '../../src/common/masking.ts';
import { secretReads } from '../../src/operations/runs/secret-reads.ts';

test('a secret is masked in base64, whatever stands around it', () => {
  const secrets = fc.string({ minLength: 8, unit: 'grapheme' });
  const encodings = fc.constantFrom('base64' as const, 'base64url' as const);
  const property = fc.property(fc.string(), secrets, fc.string(), encodings, (before, secret, after, encoding) => {
    const left = redact(Buffer.from(before + secret + after).toString(encoding), [secret]).replaceAll('***', '');
    // A character at either end shares its bits with a neighbour, and two may be padding.
    expect(left.length).toBeLessThanOrEqual(Math.ceil((Buffer.byteLength(before + after) * 4) / 3) + 5);
  });
  fc.assert(property, { seed: 15 });
});

test("a step's secret field is traced through loops, undos and expressions", () => {
  const schema = { type: 'object', properties: { card: { type: 'string', 'x-secret': true }, name: {} } };
  const giving = (card: object) => ({
    kind: 'activity',
    target: { activity: 'Pay' },
    input: { tree: { fields: Object.entries({ card, name: { path: ['t', 'name'] } }) } as never },
  });
  const action = { ...giving({ path: ['order', 'card'] }), undo: giving({ cel: "'t.a' + trim(paid.?id.lower())" }) };
  const steps = [{ loop: { as: 'order', items: { tree: { path: ['t', 'orders'] } } }, action }];
  expect(secretReads(steps, () => [schema])).toEqual([
    { path: ['t', 'orders', null, 'card'] },
    { path: ['paid', 'id'] },
  ]);
});

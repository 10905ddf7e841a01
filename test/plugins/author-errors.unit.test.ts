import { expect, test, vi } from 'vitest';
import { isNonRetryable, nonRetryable, retryAfter, retryAfterOf } from '../../src/plugins/author/index.ts';

test('a mark stays on the error itself, and is found through causes', () => {
  const error = new TypeError('no');
  expect(nonRetryable(error)).toBe(error);
  expect(isNonRetryable(new Error('outer', { cause: error }))).toBe(true);
  expect(retryAfterOf(new Error('outer', { cause: retryAfter(new Error('inner'), 250) }))).toBe(250);
  expect([isNonRetryable(new Error('plain')), isNonRetryable(undefined), retryAfterOf('text')]).toEqual([
    false,
    false,
    undefined,
  ]);
});

test.for([0, -1, NaN, Infinity])('a wait of %d gives a plain error', (ms) => {
  expect(retryAfterOf(retryAfter(new Error('busy'), ms))).toBeUndefined();
});

test('a string or a frozen error can be marked', () => {
  for (const reason of ['no', Object.freeze(new Error('no'))]) {
    expect(nonRetryable(reason)).toMatchObject({ message: 'no' });
    expect(isNonRetryable(nonRetryable(reason))).toBe(true);
  }
});

test('causes that form a loop end the search', () => {
  const error = new Error('loop');
  error.cause = error;
  expect(isNonRetryable(error)).toBe(false);
});

test("another copy of the package recognises this one's marks", async () => {
  vi.resetModules();
  const copy = await import('../../src/plugins/author/index.ts');
  expect(copy.nonRetryable).not.toBe(nonRetryable);
  expect(copy.isNonRetryable(nonRetryable('no'))).toBe(true);
});

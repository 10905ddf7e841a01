import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { upstreamOf } from '../../src/common/upstream.ts';
import { httpError } from '../../src/gateways/relay/failures.ts';
import { unsent, untilAccepted } from '../../src/gateways/relay/refusals.ts';
import { type Info, retryAfterOf } from '../../src/plugins/author/index.ts';

const NOW = Date.parse('2030-01-01T00:00:00Z');
const refusal = (headers: Record<string, string> = {}) => httpError('It', { status: 429, headers, body: '' });

beforeEach(() => {
  vi.useFakeTimers({ now: NOW });
  let seed = 7;
  vi.spyOn(Math, 'random').mockImplementation(() => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647);
});

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** A call with one attempt and 30 s, and when it sent. */
function start(send: () => unknown) {
  const sentAt: number[] = [];
  const listeners: ((reason: Error) => void)[] = [];
  const ctx = {
    info: { attempt: 1, deadline: new Date(NOW + 30_000) } as Info,
    onAbort: listeners.push.bind(listeners),
    waitForThrottle: async () => false,
  };
  const outcome = untilAccepted(ctx, { attempts: 1 }, async () => {
    sentAt.push(Date.now() - NOW);
    return send();
  }).catch((error: Error) => error.message);
  return { sentAt, outcome, abort: () => listeners.forEach((listener) => listener(new Error('cancelled'))) };
}

test.for<[Record<string, string>, number | undefined]>([
  [{ 'retry-after': '2', 'x-ratelimit-reset': '60' }, 2000],
  [{ 'retry-after': '3, 3' }, 3000],
  [{ 'retry-after': '0', 'x-ratelimit-reset': '60' }, undefined],
  [{ 'retry-after': '1', 'retry-after-ms': '250' }, 250],
  [{ 'retry-after': 'Tue Jan  1 00:00:09 2030' }, 9000],
  [{ 'retry-after': 'Tue, 01 Jan 2030 01:00:09 GMT', date: 'Tue, 01 Jan 2030 01:00:00 GMT' }, 9000],
  [{ 'retry-after': 'soon', 'ratelimit-reset': '3' }, 3000],
  [{ 'x-ratelimit-reset': String(NOW / 1000 + 4), 'x-ratelimit-remaining': '0' }, 4000],
  [{ 'x-ratelimit-reset': String(NOW / 1000 + 4), 'x-ratelimit-remaining': '12' }, undefined],
  [{ 'x-rate-limit-reset': String(NOW + 500) }, 500],
  [{ 'x-ratelimit-reset': '2030-01-01T00:00:06Z' }, 6000],
  [{ ratelimit: '"day";r=90;t=999, "burst";r=0;t=5' }, 5000],
  [{ ratelimit: 'limit=9, remaining=0, reset=7' }, 7000],
])('%j asks for a wait of %s ms', ([headers, ms]) => {
  expect(retryAfterOf(refusal(headers))).toBe(ms);
});

test.for([1, 2, 5].flatMap((rate) => [[rate, {}] as const, [rate, { 'retry-after': '1' }] as const]))(
  'twenty calls at once all pass a limit of %i a second, with %j',
  async ([rate, headers]) => {
    const passed: number[] = [];
    const send = () => {
      if (passed.filter((at) => Math.floor(at / 1000) === Math.floor(Date.now() / 1000)).length >= rate)
        throw refusal(headers);
      return passed.push(Date.now());
    };
    const calls = Array.from({ length: 20 }, () => start(send));
    await vi.runAllTimersAsync();
    expect(new Set(await Promise.all(calls.map(({ outcome }) => outcome)))).toEqual(
      new Set(passed.map((_, index) => index + 1)),
    );
    expect(passed).toHaveLength(20);
  },
);

test('a call waits as long as it is asked to, and sends nothing that its deadline would cut off', async () => {
  const { sentAt, outcome } = start(() => Promise.reject(refusal({ 'retry-after': '4' })));
  await vi.runAllTimersAsync();
  expect(await outcome).toBe('It answered 429');
  expect(Math.min(...sentAt.slice(1).map((at, index) => at - sentAt[index]))).toBeGreaterThanOrEqual(4000);
  expect(sentAt.at(-1)).toSatisfy((at: number) => at > 23_000 && at <= 27_000);
});

test('a server that cannot be reached is given up after 5 s', async () => {
  const { sentAt, outcome } = start(() => Promise.reject(unsent(new Error('refused'))));
  await vi.runAllTimersAsync();
  expect(await outcome).toBe('refused');
  expect(sentAt.at(-1)).toSatisfy((at: number) => at >= 4900 && at <= 5000);
});

test('a cancellation ends the wait, and nothing more is sent', async () => {
  const { sentAt, outcome, abort } = start(() => Promise.reject(refusal({ 'retry-after': '4' })));
  await vi.advanceTimersByTimeAsync(1000);
  abort();
  await vi.runAllTimersAsync();
  expect([await outcome, sentAt]).toEqual(['cancelled', [0]]);
});

test("a long answer's quote does not end in half a word, which may be a secret", () => {
  const { message } = httpError('It', { status: 400, body: `${'a '.repeat(995)}long-secret-value` });
  expect(message).toMatch(/ a $/);
});

test("an earlier attempt's answer is not given for a time-out", () => {
  const upstream = { status: 429, headers: {}, body: '' };
  const cause = { name: 'ApplicationFailure', details: [{ code: 'handler-error' }, { upstream }] };
  expect(upstreamOf({ name: 'ActivityFailure', cause })).toEqual(upstream);
  expect(upstreamOf({ name: 'ActivityFailure', cause: { name: 'TimeoutFailure', cause } })).toBeUndefined();
});

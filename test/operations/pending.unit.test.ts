import { msToTs } from '@temporalio/common/time';
import { expect, test } from 'vitest';
import { pendingAttempt } from '../../src/operations/runs/pending.ts';

const [SCHEDULED, STARTED] = [1, 2];
const THROTTLE = 'the throttle of Charge';
const terms = { startToCloseMs: 30_000, heartbeatMs: 0, attempts: 3 };
const handedBack = {
  message: `the call is waiting for ${THROTTLE}`,
  applicationFailureInfo: { type: 'riser.Waiting' },
};
const due = { state: SCHEDULED, nextAttemptScheduleTime: msToTs(9000) };
const beating = { state: STARTED, lastStartedTime: msToTs(1000), lastHeartbeatTime: msToTs(2000) };
const quiet = { lastFailure: undefined, nextAttemptAt: undefined };

test.each([
  [
    'is handed back',
    { ...due, attempt: 7, lastFailure: handedBack },
    { terms },
    { ...quiet, attempt: 1, waitsFor: THROTTLE },
  ],
  [
    'runs after it was handed back',
    { ...beating, attempt: 7, lastFailure: handedBack },
    { terms, wait: { used: 2 } },
    { ...quiet, state: 'started', attempt: 2, waitsFor: undefined },
  ],
  [
    'has really failed',
    { ...due, attempt: 7, lastFailure: { message: 'no' } },
    { terms, wait: { used: 1 } },
    { attempt: 2, waitsFor: 'the delay before a retry', lastFailure: { message: 'no' } },
  ],
  [
    'has just been taken again',
    { ...beating, attempt: 2, lastStartedTime: msToTs(3000) },
    { terms, wait: { used: 1 } },
    { state: 'scheduled', attempt: 2, waitsFor: 'its turn' },
  ],
  [
    'was held by a host that died',
    { state: SCHEDULED, attempt: 2, lastFailure: { timeoutFailureInfo: { timeoutType: 4 } } },
    { terms, wait: { used: 0, waitsFor: THROTTLE } },
    { ...quiet, attempt: 1, waitsFor: 'a free host' },
  ],
  [
    'had its attempts given back',
    { ...due, attempt: 5, maximumAttempts: 7, lastFailure: handedBack },
    { wait: { used: 0, waitsFor: THROTTLE } },
    { ...quiet, attempt: 1, waitsFor: THROTTLE },
  ],
])('a call that %s shows its real attempt', (_name, raw, known, shown) => {
  expect(pendingAttempt(raw, known)).toMatchObject({ maxAttempts: 3, ...shown });
});

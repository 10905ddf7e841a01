// Sends a request again after a refusal that certainly came before any effect.
//
// A retry policy cannot tell such a refusal from a time-out, so an operation that must not run twice has one attempt,
// and the waiting is done here, inside that attempt. Only an error that is marked as a refusal is ever followed by
// another request.
import { backoffMs, type BackoffPolicy } from '../../common/backoff.ts';
import { MAX_TIMER_MS } from '../../common/timers.ts';
import { type Context, isNonRetryable, retryAfterOf } from '../../plugins/author/index.ts';

/** Longer than the 5 s after which a resolver asks its next name server. */
export const CONNECT_TIMEOUT_MS = 6000;

/** A server that is restarting is back by then, and a wrong address should not keep its caller for the whole deadline. */
const UNREACHABLE_MS = 5000;

const LEAST_WAIT_MS = 100;

/** Bounds the random part of a wait, which spreads the calls that were refused together. */
const JITTER: BackoffPolicy = { initialMs: 250, maxMs: 3000 };

/** No request is sent again in this last share of a call's time: one that the deadline cuts off has an unknown outcome. */
const RESERVED_SHARE = 0.1;

const refusals = new WeakMap<object, 'throttled' | 'unsent'>();

/** Marks an error as the upstream's word that it did nothing, and should be asked later. */
export function throttled<E extends Error>(error: E): E {
  refusals.set(error, 'throttled');
  return error;
}

/** Marks an error that came before the request left. One that is final stays so. */
export function unsent<E>(error: E): E {
  if (error instanceof Error && !refusals.has(error)) refusals.set(error, 'unsent');
  return error;
}

/** Takes either mark back, for a refusal that followed a request which may have taken effect. */
export function mayHaveActed<E>(error: E): E {
  refusals.delete(error as object);
  return error;
}

/**
 * Calls `send` until it gives anything but a refusal, or the deadline leaves no room. Only the thrown error's own mark
 * counts, not that of a cause. The caller sends the heartbeats.
 *
 * An operation with several `attempts` leaves its first refusal to the caller, who may be waiting on a direct call. If
 * the caller has come back and is throttled again, it waits here too, since a burst would use up any number of attempts.
 */
export async function untilAccepted<Result>(
  ctx: Pick<Context, 'info' | 'onAbort' | 'waitForThrottle'>,
  { attempts }: { readonly attempts?: number },
  send: () => Promise<Result>,
): Promise<Result> {
  let lastSendAt: number | undefined;
  let unreachableUntil: number | undefined;
  for (let count = 1; ; count++) {
    try {
      return await send();
    } catch (error) {
      const refusal = isNonRetryable(error) ? undefined : refusals.get(error as object);
      const mayWait = attempts === 1 || (refusal === 'throttled' && ctx.info.attempt > 1);
      if (!refusal || !mayWait) throw error;

      const now = Date.now();
      lastSendAt ??= now + (ctx.info.deadline.getTime() - now) * (1 - RESERVED_SHARE);
      unreachableUntil = refusal === 'unsent' ? (unreachableUntil ?? now + UNREACHABLE_MS) : undefined;
      const roomMs = Math.min(Math.min(lastSendAt, unreachableUntil ?? Infinity) - now, MAX_TIMER_MS);
      const leastMs = Math.max(retryAfterOf(error) ?? 0, LEAST_WAIT_MS);
      if (leastMs > roomMs) throw error;
      if (refusal === 'throttled' && (await ctx.waitForThrottle(leastMs))) {
        if (Date.now() > lastSendAt) throw error;
      } else await pause(Math.min(leastMs + Math.random() * backoffMs(JITTER, count), roomMs), ctx);
    }
  }
}

function pause(ms: number, { onAbort }: Pick<Context, 'onAbort'>): Promise<void> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms);
    onAbort((reason) => {
      clearTimeout(timer);
      reject(reason);
    });
  });
}

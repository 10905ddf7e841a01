// The places that one call has under its limits, from the first that it asks for until its handler has ended.
import { DEBUG_TIMEOUT_MS, debugging } from '../../common/debugging.ts';
import { type Failure, isFailure, type Outcome } from '../../common/failure.ts';
import { formatDuration } from '../../common/quantities.ts';
import type { CallHandle } from '../../plugins/threads/pool.ts';
import { LATE_MS } from '../attempts/attempt-end.ts';
import { UndoableAttempt } from '../attempts/undoable-attempt.ts';
import type { CallRequest, Dispatcher, Permit } from '../dispatcher.ts';
import type { Registry, Served } from '../registry.ts';
import type { Ask } from './protocol.ts';
import type { Session, Ticket } from './session.ts';

/** A throttled call counts as sent when it ends, or when it has had a thread for half of `per`, or for this long. */
const UNDER_WAY_MS = 1000;
const LOOK_MS = 50;
/** A call that the host holds for this long asks whether it had better go away for a while. */
export const LONG_HOLD_MS = 120_000;

const LOST: Failure = {
  code: 'temporal-unavailable',
  message: 'the call was stopped, since its host could not renew its place under maxRunning',
};

/** One limit, as a call meets it. */
export interface Stage {
  /** Such as `the throttle of Charge`. */
  readonly phrase: string;
  readonly session: Session;
  readonly key: string;
  /** It is the plugin's `concurrency` on this host, which its pool enforces too. */
  readonly isLocal?: boolean;
}

export type Claim = Omit<Ask, 'type' | 'ticket' | 'key'>;

export interface PermitParts {
  readonly registry: Registry;
  readonly dispatcher: Pick<Dispatcher, 'dispatch' | 'unknown'>;
}

export class Places implements Permit {
  /** Whether a place that it had may now be another's. */
  isLost = false;
  readonly #parts: PermitParts;
  readonly #claim: Claim;
  readonly #onEnd: () => void;
  readonly #held: { readonly stage: Stage; ticket: Ticket }[] = [];
  #handle: CallHandle | undefined;
  #wake: (() => void) | undefined;
  #underWay: NodeJS.Timeout | undefined;
  #again: Promise<unknown> = Promise.resolve();
  #isOver = false;

  constructor(parts: PermitParts, claim: Claim, onEnd: () => void) {
    this.#parts = parts;
    this.#claim = claim;
    this.#onEnd = onEnd;
  }

  /** Resolves when the call may pass a further limit, or `signal` aborts, or with the time for which it is sent away. */
  async pass(stage: Stage, signal: AbortSignal): Promise<number | undefined> {
    const held = { stage, ticket: this.#ask(stage, this.#claim) };
    this.#held.push(held);
    return this.#turnOf(held, signal);
  }

  /** Waits out a slowing that came while the call was at a later limit. */
  async settle(signal: AbortSignal): Promise<void> {
    for (const held of this.#held) await this.#turnOf(held, signal);
  }

  /** With `backInMs`, the call keeps its places in line. */
  giveUp(backInMs?: number): void {
    if (!this.#handle) this.#leave(backInMs);
  }

  #leave(backInMs?: number): void {
    if (this.#isOver) return;
    this.#isOver = true;
    clearInterval(this.#underWay);
    for (const { stage, ticket } of this.#held) stage.session.leave(ticket, backInMs);
    this.#wake?.();
    this.#onEnd();
  }

  dispatch({ activity }: Served, request: CallRequest, onOutcome: (outcome: Outcome) => void): CallHandle {
    const { registry, dispatcher } = this.#parts;
    // A reload may have come since the call began to wait.
    const current = registry.find(activity.name);
    if (!current || this.isLost) {
      this.giveUp();
      onOutcome(current ? LOST : dispatcher.unknown(activity.name));
      return { cancel() {} };
    }
    const served = { ...current, limits: undefined };
    const throttled = this.#throttles.length > 0 && {
      origin: { ...request.origin, isThrottled: true },
      onThrottle: (ms: number, signal: AbortSignal) => this.#passAgain(served, ms, signal),
    };
    const toItsEnd: Dispatcher['dispatch'] = (_, given, end) =>
      dispatcher.dispatch(served, { ...given, ...throttled }, (outcome) => {
        this.#end(served, outcome);
        end(outcome);
      });
    this.#begin(served);
    // A handler may outlast its deadline, and keeps its place meanwhile.
    const isFollowed = request.graceMs === undefined && this.#held.some(({ stage }) => isExclusive(stage));
    const timed = debugging.isAttached ? { ...request, timeoutMs: DEBUG_TIMEOUT_MS } : request;
    return (this.#handle = isFollowed
      ? new UndoableAttempt({ dispatch: toItsEnd }, served, timed, { onOutcome, onLateEnd() {} })
      : toItsEnd(served, request, onOutcome));
  }

  get #throttles(): { readonly stage: Stage; ticket: Ticket }[] {
    return this.#held.filter(({ stage }) => stage.session.rule.perMs !== undefined);
  }

  #ask(stage: Stage, claim: Claim): Ticket {
    const onLost = (): void => {
      if (stage.isLocal) return;
      this.isLost = true;
      this.#wake?.();
      if (isExclusive(stage)) this.#handle?.cancel(LOST);
    };
    return stage.session.ask({ ...claim, key: stage.key }, { onNews: () => this.#wake?.(), onLost });
  }

  async #turnOf({ stage, ticket }: { stage: Stage; ticket: Ticket }, signal: AbortSignal): Promise<number | undefined> {
    let askedAt = performance.now();
    while (!signal.aborted && !this.#isOver && ticket.awayMs === undefined) {
      const leftMs = (ticket.placedAt ?? askedAt + LONG_HOLD_MS) - performance.now();
      if (leftMs > 0) await this.#newsWithin(Math.min(leftMs, LONG_HOLD_MS), signal);
      else if (ticket.placedAt !== undefined) break;
      else {
        askedAt = performance.now();
        stage.session.askAgain(ticket);
      }
    }
    return ticket.awayMs;
  }

  #newsWithin(ms: number, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        signal.removeEventListener('abort', wake);
        resolve();
      };
      const timer = setTimeout(wake, Math.ceil(ms));
      signal.addEventListener('abort', wake);
      this.#wake = wake;
    });
  }

  /** A thread that is starting or busy may hold a call up, so that time does not count towards its being under way. */
  #begin({ plugin }: Served): void {
    for (const { ticket } of this.#held) ticket.hasBegun = true;
    const throttles = this.#throttles.map((held) => ({ ...held }));
    if (throttles.length === 0) return;
    const needsMs = Math.min(UNDER_WAY_MS, Math.max(...throttles.map(({ stage }) => stage.session.rule.perMs! / 2)));
    let since = performance.now();
    clearInterval(this.#underWay);
    this.#underWay = setInterval(() => {
      const { stats, held, bounds } = plugin;
      if (stats.threads === 0 || stats.isBehind || held - stats.waitingForHooks > bounds.concurrency)
        since = performance.now();
      if (performance.now() - since < needsMs) return;
      clearInterval(this.#underWay);
      for (const { stage, ticket } of throttles) stage.session.leave(ticket);
    }, LOOK_MS);
  }

  /** For a handler that sends more than one request. Its requests to wait are served one at a time. */
  #passAgain(served: Served, slowMs: number, signal: AbortSignal): Promise<void> {
    this.#slow(slowMs);
    const again = this.#again.then(async () => {
      for (const held of this.#throttles) {
        for (let awayMs: number | undefined = 0; awayMs !== undefined && !this.#isOver && !signal.aborted;) {
          if (awayMs > 0) await this.#newsWithin(awayMs, signal);
          if (this.#isOver) return;
          held.stage.session.leave(held.ticket);
          held.ticket = this.#ask(held.stage, { ...this.#claim, call: undefined, holdMs: Number.MAX_SAFE_INTEGER });
          awayMs = await this.#turnOf(held, signal);
        }
      }
      if (!this.#isOver) this.#begin(served);
    });
    return (this.#again = again);
  }

  #slow(ms: number | undefined): void {
    if (ms) for (const { stage } of this.#throttles) stage.session.slow(stage.key, Math.ceil(ms));
  }

  #end({ activity, plugin }: Served, outcome: Outcome): void {
    if (isFailure(outcome) && outcome.code === 'handler-error') this.#slow(outcome.retryAfterMs);
    if (isFailure(outcome) && outcome.handler === 'abandoned' && this.#held.some(({ stage }) => isExclusive(stage))) {
      const message =
        '%s has not ended %s after it was told to stop, so its place under maxRunning goes to the next call';
      plugin.log.warn({ activity: activity.name }, message, activity.name, formatDuration(LATE_MS));
    }
    this.#leave();
  }
}

function isExclusive({ session, isLocal }: Stage): boolean {
  return !isLocal && session.rule.perMs === undefined;
}

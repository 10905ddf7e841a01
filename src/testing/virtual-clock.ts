import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { parseDuration } from '../common/quantities.ts';
import type { Timers } from '../common/timers.ts';

interface Timer {
  readonly at: number;
  readonly ring: () => void;
}

/** A time such as `72h`, or milliseconds. */
export type Duration = string | number;

export function millisecondsOf(duration: Duration): number {
  const ms = typeof duration === 'string' ? parseDuration(duration) : duration;
  if (typeof ms === 'number' && Number.isFinite(ms) && ms >= 0) return ms;
  throw new Error(`${String(duration)} is not a duration; write one such as 90s, 72h or 3d`);
}

/**
 * The time of a test, which stands still while real work is under way. Work that takes real time holds the clock, so
 * when nothing holds it, every run has ended or waits for a timer or for the test.
 */
export class VirtualClock implements Timers {
  /** In the order in which they ring. */
  readonly #timers: Timer[] = [];
  readonly #holds = new Set<Promise<void>>();
  readonly #isInStub = new AsyncLocalStorage<boolean>();
  #now: number;
  #fault: { readonly error: unknown } | undefined;

  constructor(now: number) {
    this.#now = now;
  }

  now(): number {
    return this.#now;
  }

  after(ms: number, ring: () => void): () => void {
    const timers = this.#timers;
    const timer = { at: this.#now + ms, ring };
    timers.splice(timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer);
    return () => {
      if (timers.includes(timer)) timers.splice(timers.indexOf(timer), 1);
    };
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** `settle` waits until the function that this gives is called. */
  hold(): () => void {
    let release!: () => void;
    const held = new Promise<void>((resolve) => (release = resolve));
    this.#holds.add(held);
    return () => {
      this.#holds.delete(held);
      release();
    };
  }

  during<Result>(work: Promise<Result>): Promise<Result> {
    return work.finally(this.hold());
  }

  /** For a mistake of the test, which a flow's `onError` must not hide. `settle` throws it. */
  fail(error: unknown): void {
    this.#fault ??= { error };
  }

  /** A stub may itself fire a trigger or send an event, which must then not wait for the stub. */
  inStub<Result>(work: () => Result): Result {
    return this.#isInStub.run(true, work);
  }

  /** Resolves when nothing more happens at the present time. */
  async settle(): Promise<void> {
    if (!this.#isInStub.getStore()) await this.#runTo(this.#now);
  }

  async advance(ms: number): Promise<void> {
    if (this.#isInStub.getStore()) throw new Error('a stub cannot move the clock; to take time, it calls ctx.sleep');
    await this.#runTo(this.#now + ms);
  }

  /** Goes from timer to timer until a condition holds. False if the timers run out first. */
  async advanceUntil(isMet: () => boolean): Promise<boolean> {
    await this.advance(0);
    while (!isMet() && this.#timers[0]) await this.#runTo(this.#timers[0].at);
    return isMet();
  }

  /** Rings the timers up to a moment at once, for work that has really taken that long. */
  jumpTo(moment: number): void {
    while (this.#ringNext(moment));
    this.#now = Math.max(this.#now, moment);
  }

  async #runTo(moment: number): Promise<void> {
    do await this.#idle();
    while (this.#ringNext(Math.max(moment, this.#now)));
    this.#now = Math.max(this.#now, moment);
  }

  /** Between two holds the interpreter works only in microtasks, which have all run by the next turn. */
  async #idle(): Promise<void> {
    do {
      await Promise.all(this.#holds);
      await nextTurn();
    } while (this.#holds.size > 0);
    const fault = this.#fault;
    this.#fault = undefined;
    if (fault) throw fault.error;
  }

  #ringNext(until: number): boolean {
    const [timer] = this.#timers;
    if (!timer || timer.at > until) return false;
    this.#timers.shift();
    this.#now = Math.max(this.#now, timer.at);
    timer.ring();
    return true;
  }
}

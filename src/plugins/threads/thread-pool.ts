// Shares one plugin's calls among its threads.
//
// Calls wait in one queue, and those of a turn of the event loop are assigned in batches. Cheap calls all go to the first
// thread, since waking a second costs more than it saves; once that thread has real work, they spread. A thread is sent
// only a little more than it can begin at once, so the rest are free to go wherever there is room first.
//
// A clock does what no message can be relied on for, since a thread may be blocked. It collects outputs, enforces
// deadlines, takes calls back from a thread that is not beginning them, starts another thread when calls wait, and ends
// threads that are frozen or idle. It ticks quickly only while calls are being sent or waiting.
import { Backoff } from '../../common/backoff.ts';
import { debugging } from '../../common/debugging.ts';
import type { Failure } from '../../common/failure.ts';
import { Clock } from '../../common/timers.ts';
import type { FileAccess } from './file-transfers.ts';
import { PoolThread, type PoolThreadListener } from './pool-thread.ts';
import {
  type Call,
  type CallHandle,
  NEVER_BEGUN,
  type Pool,
  type PoolEvent,
  type PoolOptions,
  type PoolStats,
  withoutVariables,
} from './pool.ts';
import { CallQueue, HookWaits, PooledCall } from './pooled-call.ts';
import { BATCH_CALLS, type DescribeRequest, type Fault, type Inspection, type Operations } from './protocol.ts';
import { type BudgetedThread, ThreadBudget, type ThreadRequest } from './thread-budget.ts';
import { GRACE_MS } from './watchdog.ts';

/** Below this much work, a thread takes further calls before the next thread gets any. */
const SPREAD_MS = 1;
/** How much work a thread is sent ahead. */
const AHEAD_MS = 10;
const ASSUMED_COST_MS = 1;
const CALL_TIME_WEIGHT = 0.2;
const MAX_QUEUED_BYTES = 256 * 1024 * 1024;

const TICK_MS = { busy: 5, waiting: 50, idle: 1000 };

const LATE: Failure = { code: 'deadline', message: 'the handler did not finish before the deadline' };

export class ThreadPool implements Pool {
  /** Set once a thread has asked for an old-style addon. No further thread starts. */
  isSealed = false;
  #options: PoolOptions;
  readonly #onEvent: (event: PoolEvent) => void;
  readonly #files: FileAccess;
  readonly #budget: ThreadBudget;
  readonly #queue = new CallQueue();
  readonly #hookWaits = new HookWaits();
  readonly #backoff = new Backoff();
  readonly #clock = new Clock(() => this.#tick());
  #threads: PoolThread[] = [];
  #operations: Operations = [];
  /** Set while an inspection waits for a thread. */
  #onThread: ((thread: PoolThread) => void) | undefined;
  #isStopping = false;
  #isAssignDue = false;
  #unassigned = 0;
  #isBehind = false;
  #assignedAt = 0;
  #wasLeftWaiting = false;
  /** No deadline or grace ends before this. */
  #nextExpiry = Infinity;
  #cpuMs: number | undefined;
  #callMs: number | undefined;

  constructor(
    options: PoolOptions,
    onEvent: (event: PoolEvent) => void,
    files: FileAccess,
    budget = new ThreadBudget(),
  ) {
    this.#files = files;
    this.#options = options;
    this.#budget = budget;
    this.#onEvent = onEvent;
  }

  get stats(): PoolStats {
    return {
      threads: this.#threads.length,
      memoryBytes: this.#threads.reduce((total, thread) => total + thread.channel.memoryBytes, 0),
      cpuMs: this.#cpuMs,
      callMs: this.#callMs,
      isBehind: this.#isBehind,
      waitingForHooks: this.#hookWaits.size,
    };
  }

  inspect(question?: DescribeRequest): Promise<Inspection> {
    const running = this.#threads.find(({ state }) => state !== 'leaving');
    if (running) return running.inspect(question);
    return new Promise((resolve) => {
      this.#onThread = (thread) => resolve(thread.inspect(question));
      this.#budget.request(this.#threadRequest);
    });
  }

  serve(operations: Operations): void {
    this.#operations = operations;
    for (const thread of this.#threads) thread.post({ type: 'operations', operations });
  }

  submit(submitted: Call): CallHandle {
    const call = new PooledCall(submitted, this.#cancel);
    if (!submitted.origin?.durable && this.#isFull()) {
      call.settle({ code: 'overloaded', message: 'too many calls are waiting for this plugin', retryAfterMs: 1000 });
      return call;
    }
    if (submitted.origin?.durable && submitted.deadline <= Date.now()) {
      call.settle(NEVER_BEGUN);
      return call;
    }
    this.#queue.push(call);
    this.#nextExpiry = Math.min(this.#nextExpiry, submitted.deadline, call.beatAt);
    // Durable calls come one a turn. In a stream of them, waiting for the next tick is little beside Temporal's own
    // delay, and lets several share one wake-up of the thread.
    if (submitted.origin?.durable && Date.now() - this.#assignedAt < TICK_MS.busy) this.#clock.tickWithin(TICK_MS.busy);
    else if (++this.#unassigned >= BATCH_CALLS) this.#assign();
    else this.#assignSoon();
    return call;
  }

  cancelAll(reason: Failure): void {
    for (const thread of this.#threads) {
      for (const call of thread.calls) {
        call.graceMs = GRACE_MS;
        call.cancel(reason);
      }
    }
    this.#nextExpiry = Date.now();
    for (const call of this.#queue.remove(() => true)) call.settle(reason);
  }

  rest(): void {
    for (const thread of this.#threads) if (thread.state === 'ready' && thread.calls.size === 0) thread.leave();
  }

  withhold(names: readonly string[]): void {
    this.#options = withoutVariables(this.#options, names);
    for (const thread of this.#threads) thread.post({ type: 'withhold', names });
    if (!this.#options.bounds.resident && !this.#threads.some((thread) => thread.inspecting)) this.rest();
  }

  announceStop(): void {
    this.#isStopping = true;
    for (const thread of this.#threads) thread.post({ type: 'stopping' });
  }

  async close(): Promise<void> {
    for (const thread of this.#threads) thread.leave();
    await Promise.all(this.#threads.map((thread) => thread.exited));
    this.#clock.stop();
  }

  /** Gives the calls that wait to another pool, once this one is spent. */
  handOver(pool: Pool): void {
    this.#clock.stop();
    for (const call of this.#queue.remove(() => true)) if (!call.isSettled) call.moved = pool.submit(call.submitted);
  }

  get #sent(): number {
    return this.#threads.reduce((total, thread) => total + thread.calls.size, 0);
  }

  get #freeSlots(): number {
    return this.#options.bounds.concurrency + this.#hookWaits.size - this.#sent;
  }

  /** Calls that can begin as soon as they are assigned do not count as waiting. */
  #isFull(): boolean {
    const { queue } = this.#options.bounds;
    if (this.#queue.bytes > MAX_QUEUED_BYTES) return true;
    if (this.#queue.length < queue) return false;
    return this.#isBehind || this.#queue.length >= queue + this.#freeSlots;
  }

  #assignSoon(): void {
    if (this.#isAssignDue) return;
    this.#isAssignDue = true;
    setImmediate(this.#endTurn);
  }

  readonly #endTurn = (): void => {
    this.#isAssignDue = false;
    this.#assign();
    for (const thread of this.#threads) thread.collect();
  };

  readonly #assign = (): void => {
    this.#unassigned = 0;
    if (this.#queue.length === 0) return;
    if (this.#threads.length === 0) return this.#awaitThread();
    const threads = this.#threads.filter((thread) => thread.isOpen);
    this.#cpuMs = threads[0]?.channel.costMs || this.#cpuMs;
    let slots = this.#freeSlots;
    for (let call = this.#queue.first; call && slots > 0; call = this.#queue.first) {
      if (!call.isSettled) {
        const thread = chooseThread(threads, this.#cpuMs ?? ASSUMED_COST_MS);
        if (!thread) break;
        thread.add(call);
        slots -= 1;
      }
      this.#queue.shift();
    }
    this.#assignedAt = Date.now();
    for (const thread of threads) thread.send(this.#assignedAt);
    this.#clock.tickWithin(TICK_MS.busy);
  };

  /** Hundreds of pools may be waiting, so the clock does not tick for them until something is due. */
  #awaitThread(): void {
    this.#grow();
    const nextMs = Math.min(this.#backoff.remainingMs || TICK_MS.idle, this.#nextExpiry - Date.now());
    this.#clock.tickWithin(this.#threads.length > 0 ? TICK_MS.busy : nextMs);
  }

  #grow(): void {
    if (this.#threadRequest.need()) this.#budget.request(this.#threadRequest);
  }

  readonly #threadRequest: ThreadRequest = {
    weight: 1,
    need: () => {
      if (this.isSealed) return undefined;
      if (this.#onThread) return 'load';
      const threads = this.#threads;
      if (this.#backoff.remainingMs > 0 || threads.length >= this.#options.bounds.threads) return undefined;
      if (threads.some(({ state }) => state === 'starting')) return undefined;
      if (threads.some(({ state }) => state === 'ready')) return this.#isBehind ? 'further' : undefined;
      return this.#queue.length > 0 ? 'first' : undefined;
    },
    start: () => this.#addThread(),
  };

  #addThread(): BudgetedThread {
    const thread = new PoolThread(this.#options, this.#listener, this.#files);
    thread.post({ type: 'operations', operations: this.#operations });
    if (this.#isStopping) thread.post({ type: 'stopping' });
    this.#threads.push(thread);
    this.#onThread?.(thread);
    this.#onThread = undefined;
    const isIdle = (): boolean =>
      thread.state === 'ready' && thread.calls.size + this.#queue.length === 0 && !thread.inspecting;
    return {
      loaded: thread.loaded,
      exited: thread.exited,
      isCounted: () => thread.state !== 'leaving' && !this.#options.isPinned && this.#hookWaits.size === 0,
      idleSince: () => (isIdle() ? thread.usedAt : undefined),
      leave: () => thread.leave(),
    };
  }

  #tick(): void {
    const now = Date.now();
    for (const thread of this.#threads) thread.collect();
    if (debugging.isAttached) this.#keepAlive(now);
    else if (now >= this.#nextExpiry) this.#expire(now);
    this.#balance();
    this.#assign();
    this.#wasLeftWaiting = this.#queue.length > 0;
    for (const thread of this.#threads) {
      thread.watch(now);
      if (thread.calls.size > 0 || thread.inspecting) thread.usedAt = now;
      else if (thread.state === 'ready' && now - thread.usedAt >= this.#options.idleMs) thread.leave();
    }

    if (this.#threads.length === 0) return;
    if (this.#isBehind || now - this.#assignedAt < TICK_MS.waiting) this.#clock.tickWithin(TICK_MS.busy);
    else if (this.#queue.length + this.#sent > 0 || this.#threads.some((thread) => thread.hasSuspects)) {
      this.#clock.tickWithin(
        debugging.isAttached ? TICK_MS.waiting : Math.min(TICK_MS.waiting, this.#nextExpiry - now),
      );
    } else this.#clock.tickWithin(Math.min(TICK_MS.idle, this.#options.idleMs));
  }

  /** Finds a thread for calls that have waited a whole tick. */
  #balance(): void {
    const behind = this.#threads.filter((thread) => thread.checkIfBehind());
    const queueIsStuck = this.#freeSlots > 0 && this.#queue.length > 0 && this.#wasLeftWaiting;
    this.#isBehind = behind.length > 0 || queueIsStuck;
    if (!this.#isBehind) return;

    const hasFreeThread = (): boolean => this.#threads.some((thread) => thread.isOpen && thread.backlog === 0);
    if (queueIsStuck) this.#assign();
    if (!hasFreeThread()) return this.#grow();
    for (const thread of behind) this.#queue.restore(thread.recall());
  }

  /** A thread that stands at a breakpoint sends no heartbeats. Only a handler that was cancelled is given up. */
  #keepAlive(now: number): void {
    for (const thread of this.#threads)
      for (const call of thread.calls)
        if (call.abort && now >= call.abort.at + call.graceMs) thread.abandon(call, call.abort.reason);
    for (const call of [...this.#queue.calls, ...this.#threads.flatMap((thread) => [...thread.calls])])
      if (!call.isSettled && call.submitted.beatEveryMs !== undefined) call.submitted.heartbeat();
  }

  #expire(now: number): void {
    let next = Infinity;
    for (const thread of this.#threads) {
      for (const call of thread.calls) {
        if (call.abort && now >= call.abort.at + call.graceMs) thread.abandon(call, call.abort.reason);
        else if (now >= call.submitted.deadline) {
          call.cancel(thread.hasBegun(call) ? LATE : NEVER_BEGUN);
          if (call.submitted.graceMs === undefined) call.settle(call.abort?.reason ?? LATE);
        }
      }
      for (const call of thread.calls) {
        call.beatIfDue(now, thread.hasBegun(call));
        next = Math.min(next, expiryOf(call), call.beatAt);
      }
    }
    for (const call of this.#queue.remove((each) => each.isSettled || now >= each.submitted.deadline))
      call.settle(NEVER_BEGUN);
    for (const call of this.#queue.calls) {
      call.beatIfDue(now, false);
      next = Math.min(next, call.submitted.deadline, call.beatAt);
    }
    this.#nextExpiry = next;
  }

  readonly #cancel = (call: PooledCall, reason: Failure): void => {
    const thread = this.#threads.find((each) => each.calls.get(call.id) === call);
    if (thread && !thread.hasBegun(call)) this.#queue.restore(thread.recall());
    const now = Date.now();
    if (thread?.calls.get(call.id) === call) thread.abort(call, reason, now);
    else call.settle(reason);
    this.#hookWaits.giveUp(call);
    // The next tick clears a settled call out of the queue, and starts on the grace of an aborted one.
    this.#nextExpiry = now;
    this.#clock.tickWithin(TICK_MS.busy);
  };

  readonly #listener: PoolThreadListener = {
    onReady: () => {
      this.#assign();
      this.#clock.tickWithin(TICK_MS.busy);
    },
    onCallEnd: (call) => {
      this.#hookWaits.giveUp(call);
      const took = Date.now() - call.sentAt;
      this.#callMs = (this.#callMs ?? took) * (1 - CALL_TIME_WEIGHT) + took * CALL_TIME_WEIGHT;
      if (this.#queue.length > 0) this.#assignSoon();
    },
    onHook: (call, request) => {
      this.#assignSoon();
      return this.#hookWaits.wait(call, request);
    },
    onReport: (report) => {
      this.isSealed ||= report.type === 'old-addon';
      this.#onEvent(report);
    },
    onExit: (thread, fault, unbegun) => {
      this.#threads = this.#threads.filter((each) => each !== thread);
      this.#queue.restore(unbegun);
      const isMoving = this.isSealed && thread.state === 'starting' && !this.#options.program.hasOwnProcess;
      if (fault && !isMoving) this.#crashed(thread, fault);
      // After the thread's failure to start, if any, has been reported.
      if (this.isSealed && this.#threads.length === 0) setImmediate(this.#onEvent, { type: 'spent' });
      this.#assignSoon();
    },
  };

  #crashed(thread: PoolThread, fault: Fault): void {
    // During the first load, the rejection of `inspect` reports the fault.
    if (thread.inspecting && this.#operations.length === 0) return;
    this.#backoff.crashed();
    this.#onEvent({ type: 'crash', fault });
    if (thread.state !== 'starting' || this.#threads.length > 0) return;
    const failure: Failure = { code: 'plugin-unavailable', message: `the plugin could not start: ${fault.message}` };
    for (const call of this.#queue.remove(() => true)) call.settle({ ...failure, stack: fault.stack });
  }
}

function chooseThread(threads: readonly PoolThread[], costMs: number): PoolThread | undefined {
  let leastLoaded: PoolThread | undefined;
  for (const thread of threads) {
    if (thread.calls.size * costMs < SPREAD_MS) return thread;
    const hasRoom = thread.backlog * costMs < AHEAD_MS;
    if (hasRoom && thread.calls.size < (leastLoaded?.calls.size ?? Infinity)) leastLoaded = thread;
  }
  return leastLoaded;
}

function expiryOf({ abort, graceMs, isSettled, submitted }: PooledCall): number {
  const hasDeadline = !isSettled && !(abort && submitted.graceMs !== undefined);
  return Math.min(abort ? abort.at + graceMs : Infinity, hasDeadline ? submitted.deadline : Infinity);
}

// Shares one plugin's calls among its threads.
//
// Calls wait in one queue, and those of a turn of the event loop are dealt out in batches. Cheap calls all go to the first
// thread, since waking a second costs more than it saves; once that thread has real work, they spread. A thread is sent
// only a little more than it can begin at once, so the rest are free to go wherever there is room first.
//
// A clock does what no message can be relied on for, since a thread may be blocked. It collects outputs, enforces
// deadlines, takes calls back from a thread that is not beginning them, starts another thread when calls wait, and ends
// threads that are frozen or idle. It ticks quickly only while calls are being sent or waiting.
import { Backoff } from '../../common/backoff.ts';
import type { Failure } from '../../envelope/failure.ts';
import { Lane, type LaneListener } from './pool-thread.ts';
import {
  type Call,
  NEVER_BEGUN,
  type Pace,
  type Pool,
  type PoolEvent,
  type PoolOptions,
  type CallHandle,
  withoutVariables,
} from './pool.ts';
import { HookWaits, PooledCall, TaskQueue } from './pooled-call.ts';
import { BATCH_CALLS, type Fault, type Inspection, type Operations, type Question } from './protocol.ts';
import { type Claim, type Occupant, ThreadBudget } from './thread-budget.ts';
import { Clock, GRACE_MS } from './watchdog.ts';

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
  #plan: PoolOptions;
  readonly #onEvent: (event: PoolEvent) => void;
  readonly #budget: ThreadBudget;
  readonly #queue = new TaskQueue();
  readonly #hookWaits = new HookWaits();
  readonly #backoff = new Backoff();
  readonly #clock = new Clock(() => this.#tick());
  #lanes: Lane[] = [];
  #operations: Operations = [];
  /** Set while an inspection waits for a thread. */
  #onLane: ((lane: Lane) => void) | undefined;
  #isStopping = false;
  #isDealDue = false;
  #undealt = 0;
  #isBehind = false;
  #dealtAt = 0;
  #wasLeftWaiting = false;
  /** No deadline or grace ends before this. */
  #nextExpiry = Infinity;
  #cpuMs: number | undefined;
  #callMs: number | undefined;

  constructor(plan: PoolOptions, onEvent: (event: PoolEvent) => void, budget = new ThreadBudget()) {
    this.#plan = plan;
    this.#budget = budget;
    this.#onEvent = onEvent;
  }

  get pace(): Pace {
    return {
      threads: this.#lanes.length,
      memoryBytes: this.#lanes.reduce((total, lane) => total + lane.memoryBytes, 0),
      cpuMs: this.#cpuMs,
      callMs: this.#callMs,
      isBehind: this.#isBehind,
      parked: this.#hookWaits.size,
    };
  }

  inspect(question?: Question): Promise<Inspection> {
    const running = this.#lanes.find(({ state }) => state !== 'leaving');
    if (running) return running.inspect(question);
    return new Promise((resolve) => {
      this.#onLane = (lane) => resolve(lane.inspect(question));
      this.#budget.request(this.#claim);
    });
  }

  serve(operations: Operations): void {
    this.#operations = operations;
    for (const lane of this.#lanes) lane.tell({ type: 'operations', operations });
  }

  submit(job: Call): CallHandle {
    const task = new PooledCall(job, this.#cancel);
    if (!job.origin?.durable && this.#isFull()) {
      task.settle({ code: 'overloaded', message: 'too many calls are waiting for this plugin', retryAfterMs: 1000 });
      return task;
    }
    if (job.origin?.durable && job.deadline <= Date.now()) {
      task.settle(NEVER_BEGUN);
      return task;
    }
    this.#queue.push(task);
    this.#nextExpiry = Math.min(this.#nextExpiry, job.deadline, task.beatAt);
    // Temporal's tasks come one a turn. In a stream of them, waiting for the next tick is little beside Temporal's own
    // delay, and lets several share one wake-up of the thread.
    if (job.origin?.durable && Date.now() - this.#dealtAt < TICK_MS.busy) this.#clock.tickWithin(TICK_MS.busy);
    else if (++this.#undealt >= BATCH_CALLS) this.#deal();
    else this.#dealSoon();
    return task;
  }

  cancelAll(reason: Failure): void {
    for (const lane of this.#lanes) {
      for (const task of lane.tasks) {
        task.graceMs = GRACE_MS;
        task.cancel(reason);
      }
    }
    this.#nextExpiry = Date.now();
    for (const task of this.#queue.remove(() => true)) task.settle(reason);
  }

  rest(): void {
    for (const lane of this.#lanes) if (lane.state === 'ready' && lane.tasks.size === 0) lane.leave();
  }

  withhold(names: readonly string[]): void {
    this.#plan = withoutVariables(this.#plan, names);
    for (const lane of this.#lanes) lane.tell({ type: 'withhold', names });
    if (!this.#plan.bounds.resident && !this.#lanes.some((lane) => lane.inspecting)) this.rest();
  }

  announceStop(): void {
    this.#isStopping = true;
    for (const lane of this.#lanes) lane.tell({ type: 'stopping' });
  }

  async close(): Promise<void> {
    for (const lane of this.#lanes) lane.leave();
    await Promise.all(this.#lanes.map((lane) => lane.exited));
    this.#clock.stop();
  }

  get #sent(): number {
    return this.#lanes.reduce((total, lane) => total + lane.tasks.size, 0);
  }

  get #freePlaces(): number {
    return this.#plan.bounds.concurrency + this.#hookWaits.size - this.#sent;
  }

  /** Calls that can begin as soon as they are dealt do not count as waiting. */
  #isFull(): boolean {
    const { queue } = this.#plan.bounds;
    if (this.#queue.bytes > MAX_QUEUED_BYTES) return true;
    if (this.#queue.length < queue) return false;
    return this.#isBehind || this.#queue.length >= queue + this.#freePlaces;
  }

  #dealSoon(): void {
    if (this.#isDealDue) return;
    this.#isDealDue = true;
    setImmediate(this.#endTurn);
  }

  readonly #endTurn = (): void => {
    this.#isDealDue = false;
    this.#deal();
    for (const lane of this.#lanes) lane.collect();
  };

  readonly #deal = (): void => {
    this.#undealt = 0;
    if (this.#queue.length === 0) return;
    if (this.#lanes.length === 0) return this.#awaitThread();
    const lanes = this.#lanes.filter((lane) => lane.isOpen);
    this.#cpuMs = lanes[0]?.costMs || this.#cpuMs;
    let places = this.#freePlaces;
    for (let task = this.#queue.first; task && places > 0; task = this.#queue.first) {
      if (!task.isSettled) {
        const lane = chooseLane(lanes, this.#cpuMs ?? ASSUMED_COST_MS);
        if (!lane) break;
        lane.add(task);
        places -= 1;
      }
      this.#queue.shift();
    }
    this.#dealtAt = Date.now();
    for (const lane of lanes) lane.send(this.#dealtAt);
    this.#clock.tickWithin(TICK_MS.busy);
  };

  /** Hundreds of pools may be waiting, so the clock does not tick for them until something is due. */
  #awaitThread(): void {
    this.#grow();
    const nextMs = Math.min(this.#backoff.remainingMs || TICK_MS.idle, this.#nextExpiry - Date.now());
    this.#clock.tickWithin(this.#lanes.length > 0 ? TICK_MS.busy : nextMs);
  }

  #grow(): void {
    if (this.#claim.need()) this.#budget.request(this.#claim);
  }

  readonly #claim: Claim = {
    weight: 1,
    need: () => {
      if (this.#onLane) return 'load';
      const lanes = this.#lanes;
      if (this.#backoff.remainingMs > 0 || lanes.length >= this.#plan.bounds.threads) return undefined;
      if (lanes.some(({ state }) => state === 'starting')) return undefined;
      if (lanes.some(({ state }) => state === 'ready')) return this.#isBehind ? 'further' : undefined;
      return this.#queue.length > 0 ? 'first' : undefined;
    },
    start: () => this.#addLane(),
  };

  #addLane(): Occupant {
    const lane = new Lane(this.#plan, this.#listener);
    lane.tell({ type: 'operations', operations: this.#operations });
    if (this.#isStopping) lane.tell({ type: 'stopping' });
    this.#lanes.push(lane);
    this.#onLane?.(lane);
    this.#onLane = undefined;
    const isIdle = (): boolean =>
      lane.state === 'ready' && lane.tasks.size + this.#queue.length === 0 && !lane.inspecting;
    return {
      loaded: lane.loaded,
      exited: lane.exited,
      isCounted: () => lane.state !== 'leaving' && !this.#plan.isPinned && this.#hookWaits.size === 0,
      idleSince: () => (isIdle() ? lane.usedAt : undefined),
      leave: () => lane.leave(),
    };
  }

  #tick(): void {
    const now = Date.now();
    for (const lane of this.#lanes) lane.collect();
    if (now >= this.#nextExpiry) this.#expire(now);
    this.#balance();
    this.#deal();
    this.#wasLeftWaiting = this.#queue.length > 0;
    for (const lane of this.#lanes) {
      lane.watch(now);
      if (lane.tasks.size > 0 || lane.inspecting) lane.usedAt = now;
      else if (lane.state === 'ready' && now - lane.usedAt >= this.#plan.idleMs) lane.leave();
    }

    if (this.#lanes.length === 0) return;
    if (this.#isBehind || now - this.#dealtAt < TICK_MS.waiting) this.#clock.tickWithin(TICK_MS.busy);
    else if (this.#queue.length + this.#sent > 0 || this.#lanes.some((lane) => lane.hasSuspects)) {
      this.#clock.tickWithin(Math.min(TICK_MS.waiting, this.#nextExpiry - now));
    } else if (this.#lanes.length > 0) this.#clock.tickWithin(Math.min(TICK_MS.idle, this.#plan.idleMs));
  }

  /** Finds a thread for calls that have waited a whole tick. */
  #balance(): void {
    const behind = this.#lanes.filter((lane) => lane.lookIfBehind());
    const queueIsStuck = this.#freePlaces > 0 && this.#queue.length > 0 && this.#wasLeftWaiting;
    this.#isBehind = behind.length > 0 || queueIsStuck;
    if (!this.#isBehind) return;

    const hasFreeLane = (): boolean => this.#lanes.some((lane) => lane.isOpen && lane.backlog === 0);
    if (queueIsStuck) this.#deal();
    if (!hasFreeLane()) return this.#grow();
    for (const lane of behind) this.#queue.restore(lane.recall());
  }

  #expire(now: number): void {
    let next = Infinity;
    for (const lane of this.#lanes) {
      for (const task of lane.tasks) {
        if (task.abort && now >= task.abort.at + task.graceMs) lane.abandon(task, task.abort.reason);
        else if (now >= task.job.deadline) {
          task.cancel(lane.hasBegun(task) ? LATE : NEVER_BEGUN);
          if (task.job.graceMs === undefined) task.settle(task.abort?.reason ?? LATE);
        }
      }
      for (const task of lane.tasks) {
        task.beatIfDue(now, lane.hasBegun(task));
        next = Math.min(next, expiryOf(task), task.beatAt);
      }
    }
    for (const task of this.#queue.remove((each) => each.isSettled || now >= each.job.deadline))
      task.settle(NEVER_BEGUN);
    for (const task of this.#queue.tasks) {
      task.beatIfDue(now, false);
      next = Math.min(next, task.job.deadline, task.beatAt);
    }
    this.#nextExpiry = next;
  }

  readonly #cancel = (task: PooledCall, reason: Failure): void => {
    const lane = this.#lanes.find((each) => each.tasks.get(task.id) === task);
    if (lane && !lane.hasBegun(task)) this.#queue.restore(lane.recall());
    const now = Date.now();
    if (lane?.tasks.get(task.id) === task) lane.abort(task, reason, now);
    else task.settle(reason);
    this.#hookWaits.giveUp(task);
    // The next tick clears a settled task out of the queue, and starts on the grace of an aborted one.
    this.#nextExpiry = now;
    this.#clock.tickWithin(TICK_MS.busy);
  };

  readonly #listener: LaneListener = {
    onReady: () => {
      this.#deal();
      this.#clock.tickWithin(TICK_MS.busy);
    },
    onTaskEnd: (task) => {
      this.#hookWaits.giveUp(task);
      const took = Date.now() - task.sentAt;
      this.#callMs = (this.#callMs ?? took) * (1 - CALL_TIME_WEIGHT) + took * CALL_TIME_WEIGHT;
      if (this.#queue.length > 0) this.#dealSoon();
    },
    onHook: (task, request) => {
      this.#dealSoon();
      return this.#hookWaits.wait(task, request);
    },
    onReport: (report) => this.#onEvent(report),
    onExit: (lane, fault, unbegun) => {
      this.#lanes = this.#lanes.filter((each) => each !== lane);
      this.#queue.restore(unbegun);
      if (fault) this.#crashed(lane, fault);
      this.#dealSoon();
    },
  };

  #crashed(lane: Lane, fault: Fault): void {
    // Before anything is served, the refusal tells of it.
    if (lane.inspecting && this.#operations.length === 0) return;
    this.#backoff.crashed();
    this.#onEvent({ type: 'crash', fault });
    if (lane.state !== 'starting' || this.#lanes.length > 0) return;
    const failure: Failure = { code: 'plugin-unavailable', message: `the plugin could not start: ${fault.message}` };
    for (const task of this.#queue.remove(() => true)) task.settle({ ...failure, stack: fault.stack });
  }
}

function chooseLane(lanes: readonly Lane[], costMs: number): Lane | undefined {
  let leastLoaded: Lane | undefined;
  for (const lane of lanes) {
    if (lane.tasks.size * costMs < SPREAD_MS) return lane;
    const hasRoom = lane.backlog * costMs < AHEAD_MS;
    if (hasRoom && lane.tasks.size < (leastLoaded?.tasks.size ?? Infinity)) leastLoaded = lane;
  }
  return leastLoaded;
}

function expiryOf({ abort, graceMs, isSettled, job }: PooledCall): number {
  const hasDeadline = !isSettled && !(abort && job.graceMs !== undefined);
  return Math.min(abort ? abort.at + graceMs : Infinity, hasDeadline ? job.deadline : Infinity);
}

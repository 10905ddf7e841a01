// Bounds the threads of all plugins together, and paces their starts.
//
// A start takes a core for a tenth of a second, so only a few run at once. Past the limit, the thread that has been idle
// longest makes room, and with none idle the plugin waits. A plugin's further threads come after every plugin's first,
// and only while half of the limit is free, so a few busy plugins cannot keep the rest out.
import { Clock } from '../../common/timers.ts';

/** An import that takes longer is waiting for something, and no longer holds other starts up. */
const START_MS = 1000;
/** A further thread does not displace one that is only between two calls. */
const SETTLED_MS = 1000;
const RECHECK_MS = 20;
const SHORTAGE_MS = 5000;

/** A thread, or a plugin's process. */
export interface BudgetedThread {
  /** Resolves when its code is loaded, or it has ended. */
  readonly loaded: Promise<void>;
  readonly exited: Promise<void>;
  /** False for one that is leaving, that must stay, or whose calls wait for another plugin's. */
  isCounted(): boolean;
  /** Undefined while it has work. */
  idleSince(): number | undefined;
  leave(): void;
}

/** A pool's request for a thread, which stands until it is granted or `need` gives undefined. */
export interface ThreadRequest {
  /** How many threads it counts as. */
  readonly weight: number;
  /** Undefined once it wants none. A load's thread does not wait for room, or a reload could wait for ever. */
  need(): 'load' | 'first' | 'further' | undefined;
  start(): BudgetedThread;
}

export class ThreadBudget {
  readonly #limits: { readonly threads: number; readonly startsAtOnce: number };
  readonly #onShortage: () => void;
  /** With the time at which each began to wait. */
  readonly #requests = new Map<ThreadRequest, number>();
  readonly #weights = new Map<BudgetedThread, number>();
  readonly #clock = new Clock(() => this.#grant());
  #starting = 0;

  /** `onShortage` is called for a plugin that has waited some seconds for room. */
  constructor(limits = { threads: Infinity, startsAtOnce: Infinity }, onShortage: () => void = () => {}) {
    this.#limits = limits;
    this.#onShortage = onShortage;
  }

  /** Whether a call for a plugin with no thread would have to wait long for its start. */
  get isBacklogged(): boolean {
    return this.#requests.size > this.#limits.startsAtOnce * 2;
  }

  /** It may start before this returns. */
  request(request: ThreadRequest): void {
    if (this.#requests.has(request)) return;
    this.#requests.set(request, Date.now());
    this.#grant();
  }

  #grant(): void {
    for (const isFurther of [false, true]) {
      for (const [request, since] of this.#requests) {
        if (this.#starting >= this.#limits.startsAtOnce) return;
        const need = request.need();
        if (need === undefined) this.#requests.delete(request);
        else if ((need === 'further') !== isFurther) continue;
        else if (this.#makeRoom(request.weight, isFurther) || need === 'load') this.#start(request);
        else if (isFurther) this.#requests.delete(request);
        else this.#keepWaiting(request, since);
      }
    }
  }

  #keepWaiting(request: ThreadRequest, since: number): void {
    this.#clock.tickWithin(RECHECK_MS);
    if (Date.now() - since < SHORTAGE_MS) return;
    this.#requests.set(request, Infinity);
    this.#onShortage();
  }

  #makeRoom(weight: number, isFurther: boolean): boolean {
    const counted = [...this.#weights.keys()].filter((thread) => thread.isCounted());
    const weigh = (threads: BudgetedThread[]): number =>
      threads.reduce((sum, each) => sum + this.#weights.get(each)!, 0);
    const idleBefore = Date.now() - (isFurther ? SETTLED_MS : 0);
    const idle = counted.filter((thread) => (thread.idleSince() ?? Infinity) <= idleBefore);
    const busy = weigh(counted) - weigh(idle);
    if (busy > 0 && busy + weight > this.#limits.threads / (isFurther ? 2 : 1)) return false;

    let excess = weigh(counted) + weight - this.#limits.threads;
    for (const thread of idle.sort((a, b) => a.idleSince()! - b.idleSince()!)) {
      if (excess <= 0) break;
      excess -= weigh([thread]);
      thread.leave();
    }
    return true;
  }

  #start(request: ThreadRequest): void {
    this.#requests.delete(request);
    const thread = request.start();
    this.#weights.set(thread, request.weight);
    void thread.exited.then(() => this.#weights.delete(thread));
    this.#starting += 1;
    let timer: NodeJS.Timeout;
    const overdue = new Promise((resolve) => (timer = setTimeout(resolve, START_MS)));
    void Promise.race([thread.loaded, overdue]).then(() => {
      clearTimeout(timer);
      this.#starting -= 1;
      this.#grant();
    });
  }
}

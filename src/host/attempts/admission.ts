// Decides when a worker may ask Temporal for a task.
//
// A task's clock runs from the moment that it is handed over, and it cannot be handed back without using up an attempt.
// So the host asks only for as many as it could begin in good time, and the rest wait in Temporal, where waiting is
// free. Nobody knows whose the next task will be, so the plugin with the least room sets the number.
//
// Every worker whose tasks reach plugins has its slots from the host's one `Admission`.
import type {
  ActivitySlotInfo,
  CustomSlotSupplier,
  SlotPermit,
  SlotReleaseContext,
  WorkerOptions,
} from '@temporalio/worker';
import { ByteBudget } from '../../common/byte-budget.ts';
import type { Registry } from '../registry.ts';
import type { HostContext, RunningPlugin } from '../running-plugin.ts';

const MAX_POLLS = 16;
const POLLS_AT_REST = 2;
/** One more task may be on its way for each this many a second, so a quick stream is never held up. */
const TASKS_PER_POLL = 10;
const MAX_ON_THEIR_WAY = 100;
const MAX_TASKS = 10_000;
const UNUSED_SLOTS = 2;

/** A task may wait in the host for this share of its time, and never longer than `MAX_WAIT_MS`. */
const WAIT_SHARE = 1 / 3;
const MAX_WAIT_MS = 5000;

/** A plugin that is full, with nothing waiting, holds back the other plugins' tasks for no longer than this. */
const MAX_HOLD_MS = 2000;
const RECHECK_MS = 10;

/** Of a plugin that has lately been given tasks: how long they may wait, and when the last came. */
interface RecentUse {
  waitMs: number;
  lastTaskAt: number;
}

/** What room the host has for more tasks. */
export class Admission {
  /** The inputs of the tasks that it holds. */
  readonly bytes: ByteBudget;
  readonly #registry: Registry;
  readonly #threads: HostContext['threads'];
  readonly #recent = new Map<RunningPlugin, RecentUse>();
  readonly #slots = new Map<string, PollingSlots>();
  #least: { entries: unknown; concurrency: number } | undefined;

  constructor(registry: Registry, { settings, threads }: Pick<HostContext, 'settings' | 'threads'>) {
    this.bytes = new ByteBudget(settings.budgets.bytesInFlight);
    this.#registry = registry;
    this.#threads = threads;
  }

  /** For a new worker on this queue. */
  slotsFor(queue: string): PollingSlots {
    this.#slots.set(queue, new PollingSlots(this));
    return this.#slots.get(queue)!;
  }

  /** Room goes to all workers at once, so that a backlog on one queue does not shut the other out. */
  offer(): void {
    for (const slots of this.#slots.values()) slots.grant();
  }

  noteTask(plugin: RunningPlugin, allowedMs: number, now: number): void {
    const waitMs = Math.min(allowedMs * WAIT_SHARE, this.#recent.get(plugin)?.waitMs ?? MAX_WAIT_MS);
    this.#recent.set(plugin, { waitMs, lastTaskAt: now });
  }

  /** `needed` is how many polls the worker's stream of tasks calls for. */
  allowedPolls(needed: number, now: number): number {
    if (this.bytes.isExceeded || this.#threads?.isBacklogged) return 0;
    let allowed = Math.min(needed, this.#leastConcurrency() + (needed > POLLS_AT_REST ? 1 : 0), MAX_ON_THEIR_WAY);
    for (const [plugin, use] of this.#recent) {
      if (plugin.held > 0) allowed = Math.min(allowed, roomOf(plugin, use, now));
      else this.#recent.delete(plugin);
    }
    return allowed;
  }

  #leastConcurrency(): number {
    const { entries } = this.#registry;
    if (this.#least?.entries !== entries) {
      const bounds = entries.map(({ running }) => running?.bounds.concurrency ?? Infinity);
      this.#least = { entries, concurrency: Math.min(...bounds) };
    }
    return this.#least.concurrency;
  }
}

/** The activity slots of one worker. Each of its activities must call `taskArrived` once. */
export class PollingSlots implements CustomSlotSupplier<ActivitySlotInfo> {
  readonly type = 'custom';
  readonly admission: Admission;
  readonly #waiting: (() => void)[] = [];
  /** Slots that are reserved, whether for a poll or for a task. */
  #reserved = 0;
  /** Those whose task, if they get one, no plugin holds yet. */
  #polling = 0;
  #rate = { second: 0, tasks: 0, tasksBefore: 0 };
  #recheck: NodeJS.Timeout | undefined;

  constructor(admission: Admission) {
    this.admission = admission;
  }

  /** The options of a worker that uses them. */
  workerOptions(workflowSlots = UNUSED_SLOTS): Partial<WorkerOptions> {
    const fixed = (numSlots: number): { type: 'fixed-size'; numSlots: number } => ({ type: 'fixed-size', numSlots });
    return {
      activityTaskPollerBehavior: { type: 'simple-maximum', maximum: MAX_POLLS },
      tuner: {
        activityTaskSlotSupplier: this,
        workflowTaskSlotSupplier: fixed(workflowSlots),
        localActivityTaskSlotSupplier: fixed(UNUSED_SLOTS),
        nexusTaskSlotSupplier: fixed(UNUSED_SLOTS),
      },
    };
  }

  reserveSlot(_context: unknown, signal: AbortSignal): Promise<SlotPermit> {
    if (this.#waiting.length === 0 && this.#tryReserve()) return Promise.resolve({});
    return new Promise((resolve, reject) => {
      const giveUp = (): void => {
        this.#waiting.splice(this.#waiting.indexOf(grant), 1);
        reject(signal.reason as Error);
      };
      const grant = (): void => {
        signal.removeEventListener('abort', giveUp);
        resolve({});
      };
      signal.addEventListener('abort', giveUp, { once: true });
      this.#waiting.push(grant);
      this.grant();
    });
  }

  /** Only eager activities ask this way, and they too had better wait in Temporal. */
  tryReserveSlot(): null {
    return null;
  }

  markSlotUsed(): void {}

  releaseSlot({ slotInfo }: SlotReleaseContext<ActivitySlotInfo>): void {
    this.#reserved -= 1;
    this.#polling = Math.min(slotInfo ? this.#polling : this.#polling - 1, this.#reserved);
    this.admission.offer();
  }

  /** A poll has brought a task, which must begin, or beat, within `allowedMs`. */
  taskArrived(plugin: RunningPlugin | undefined, allowedMs: number): void {
    this.#polling = Math.max(this.#polling - 1, 0);
    const now = Date.now();
    this.#rateAt(now).tasks += 1;
    if (plugin) this.admission.noteTask(plugin, allowedMs, now);
    // By then the plugin holds the task.
    if (this.#waiting.length > 0) queueMicrotask(() => this.grant());
  }

  grant(): void {
    while (this.#waiting.length > 0 && this.#tryReserve()) this.#waiting.shift()?.();
    // Room also opens as time passes and as direct calls end. While a poll is open, its end offers room again.
    if (this.#recheck || this.#waiting.length === 0 || this.#polling > 0) return;
    this.#recheck = setTimeout(() => {
      this.#recheck = undefined;
      this.admission.offer();
    }, RECHECK_MS).unref();
  }

  #tryReserve(): boolean {
    const now = Date.now();
    const { tasks, tasksBefore } = this.#rateAt(now);
    const needed = POLLS_AT_REST + Math.floor(Math.max(tasks, tasksBefore) / TASKS_PER_POLL);
    if (this.#reserved >= MAX_TASKS || this.#polling >= this.admission.allowedPolls(needed, now)) return false;
    this.#reserved += 1;
    this.#polling += 1;
    return true;
  }

  #rateAt(now: number): { tasks: number; tasksBefore: number } {
    const second = Math.floor(now / 1000);
    const { second: counted, tasks } = this.#rate;
    if (second !== counted) this.#rate = { second, tasks: 0, tasksBefore: second === counted + 1 ? tasks : 0 };
    return this.#rate;
  }
}

/** How many more tasks a plugin could begin within the time that they may wait. */
function roomOf(plugin: RunningPlugin, { waitMs, lastTaskAt }: RecentUse, now: number): number {
  const { stats, bounds } = plugin;
  // A call that waits for a hook may be waiting for the very tasks that it would hold back.
  const held = plugin.held - stats.waitingForHooks;
  const roundsWithin = (eachMs: number | undefined): number => 1 + Math.floor(waitMs / Math.max(eachMs ?? Infinity, 1));
  const byConcurrency = bounds.concurrency * roundsWithin(stats.callMs) - held;
  // Calls that have begun may only be waiting for I/O, so threads count only once calls queue up for them.
  const isShortOfThreads = stats.isBehind || stats.threads === 0;
  const byThreads = isShortOfThreads ? bounds.threads * roundsWithin(stats.cpuMs) - held : Infinity;
  const room = Math.min(byConcurrency, byThreads);
  const mayProbe = held <= bounds.concurrency && !stats.isBehind && now - lastTaskAt >= MAX_HOLD_MS;
  return mayProbe ? Math.max(room, 1) : room;
}

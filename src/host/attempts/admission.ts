// Decides when a worker may ask Temporal for a task.
//
// A task's clock runs from the moment that it is handed over, and it cannot be handed back without using up an attempt.
// So the host asks only for as many as it could begin in good time, and the rest wait in Temporal, where waiting is
// free. Nobody knows whose a queue's next task will be, so of the plugins that it has lately brought tasks, the one with
// the least room sets the number. A full plugin thus stops its own lane, and no other.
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
import { remember } from '../../common/memo.ts';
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

/** On a queue that all plugins share, one that is full, with nothing waiting, holds the others back for no longer. */
const MAX_HOLD_MS = 2000;

/** A backlog of slow calls may stop a queue for hours, so the looks for room grow rarer while no task comes. */
const RECHECK_MS = { first: 10, last: 100 };

/** Of a plugin that a queue has lately brought tasks: how long they may wait, when the last came, and how many it holds. */
interface RecentUse {
  waitMs: number;
  lastTaskAt: number;
  tasks: number;
}

/** What room the host has for more tasks. */
export class Admission {
  /** The inputs of the tasks that it holds. */
  readonly bytes: ByteBudget;
  readonly #registry: Registry;
  readonly #threads: HostContext['threads'];
  readonly #slots = new Map<string, PollingSlots>();
  #serving: { entries: unknown; plugins: ReadonlySet<RunningPlugin>; leastConcurrency: number } | undefined;

  constructor(registry: Registry, { settings, threads }: Pick<HostContext, 'settings' | 'threads'>) {
    this.bytes = new ByteBudget(settings.budgets.bytesInFlight);
    this.#registry = registry;
    this.#threads = threads;
  }

  get isFull(): boolean {
    return this.bytes.isExceeded || this.#threads?.isBacklogged === true;
  }

  /** The versions that the next tasks go to. */
  get serving(): { readonly plugins: ReadonlySet<RunningPlugin>; readonly leastConcurrency: number } {
    const { entries } = this.#registry;
    if (this.#serving?.entries !== entries) {
      const plugins = entries.flatMap(({ running }) => running ?? []);
      const leastConcurrency = Math.min(...plugins.map(({ bounds }) => bounds.concurrency));
      this.#serving = { entries, plugins: new Set(plugins), leastConcurrency };
    }
    return this.#serving;
  }

  /** For a new worker on this queue. */
  slotsFor(queue: string, isLane = false): PollingSlots {
    this.#slots.set(queue, new PollingSlots(this, isLane));
    return this.#slots.get(queue)!;
  }

  /** Room goes to all workers at once, so that a backlog on one queue does not shut another out. */
  offer(): void {
    for (const slots of this.#slots.values()) slots.grant();
  }

  /** Whether the plugin holds tasks from a lane, other than the one that asks. */
  isOnOtherLane(plugin: RunningPlugin, asking: PollingSlots): boolean {
    for (const slots of this.#slots.values()) if (slots !== asking && slots.isLane && slots.holds(plugin)) return true;
    return false;
  }
}

/** The activity slots of one worker. Each of its activities must call `taskArrived` once. */
export class PollingSlots implements CustomSlotSupplier<ActivitySlotInfo> {
  readonly type = 'custom';
  readonly admission: Admission;
  readonly isLane: boolean;
  readonly #recent = new Map<RunningPlugin, RecentUse>();
  readonly #waiting: (() => void)[] = [];
  /** Slots that are reserved, whether for a poll or for a task. */
  #reserved = 0;
  /** Those whose task, if they get one, no plugin holds yet. */
  #polling = 0;
  #lastTaskAt = 0;
  #recheck: NodeJS.Timeout | undefined;
  #rate = { second: 0, tasks: 0, tasksBefore: 0 };
  /** Of the plugin that a lane's last task was for, and so most likely its next. */
  #concurrency: number | undefined;

  constructor(admission: Admission, isLane: boolean) {
    this.admission = admission;
    this.isLane = isLane;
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

  /** A poll has brought a task, which must begin, or beat, within `allowedMs`. Call what it gives when the plugin is done. */
  taskArrived(plugin: RunningPlugin | undefined, allowedMs: number): (() => void) | undefined {
    this.#polling = Math.max(this.#polling - 1, 0);
    const now = (this.#lastTaskAt = Date.now());
    this.#rateAt(now).tasks += 1;
    // By then the plugin holds the task.
    if (this.#waiting.length > 0) queueMicrotask(() => this.grant());
    if (!plugin) return undefined;
    if (this.isLane) this.#concurrency = plugin.bounds.concurrency;
    const use = remember(this.#recent, plugin, () => ({ waitMs: MAX_WAIT_MS, lastTaskAt: now, tasks: 0 }));
    use.waitMs = Math.min(use.waitMs, allowedMs * WAIT_SHARE);
    use.lastTaskAt = now;
    use.tasks += 1;
    return () => void (use.tasks -= 1);
  }

  holds(plugin: RunningPlugin): boolean {
    return (this.#recent.get(plugin)?.tasks ?? 0) > 0;
  }

  /** Whether no new poll starts until the plugin of this name has room. */
  isStoppedBy(name: string): boolean {
    for (const [plugin, use] of this.#recent) if (plugin.name === name && this.#roomFor(plugin, use) <= 0) return true;
    return false;
  }

  grant(): void {
    while (this.#waiting.length > 0 && this.#tryReserve()) this.#waiting.shift()?.();
    // Room also opens as time passes and as direct calls end. While a poll is open, its end offers room again.
    if (this.#recheck || this.#waiting.length === 0 || this.#polling > 0) return;
    const delayMs = Math.min(Math.max((Date.now() - this.#lastTaskAt) / 10, RECHECK_MS.first), RECHECK_MS.last);
    this.#recheck = setTimeout(() => {
      this.#recheck = undefined;
      this.grant();
    }, delayMs).unref();
  }

  #tryReserve(): boolean {
    if (this.#reserved >= MAX_TASKS || this.#polling >= this.#allowedPolls()) return false;
    this.#reserved += 1;
    this.#polling += 1;
    return true;
  }

  #allowedPolls(): number {
    const { admission } = this;
    if (admission.isFull) return 0;
    const { tasks, tasksBefore } = this.#rateAt(Date.now());
    const needed = POLLS_AT_REST + Math.floor(Math.max(tasks, tasksBefore) / TASKS_PER_POLL);
    const concurrency = this.#concurrency ?? admission.serving.leastConcurrency;
    let allowed = Math.min(needed, concurrency + (needed > POLLS_AT_REST ? 1 : 0), MAX_ON_THEIR_WAY);
    for (const [plugin, use] of this.#recent) allowed = Math.min(allowed, this.#roomFor(plugin, use));
    return allowed;
  }

  /** How many more tasks this queue may bring, if all are the plugin's. One that has no more say here is forgotten. */
  #roomFor(plugin: RunningPlugin, use: RecentUse): number {
    const { admission } = this;
    const isElsewhere = use.tasks <= 1 && admission.isOnOtherLane(plugin, this);
    if ((use.tasks === 0 && (plugin.held === 0 || isElsewhere)) || !admission.serving.plugins.has(plugin)) {
      this.#recent.delete(plugin);
      return Infinity;
    }
    const { stats, bounds } = plugin;
    // A call that waits for a hook may be waiting for the very tasks that it would hold back.
    const held = plugin.held - stats.waitingForHooks;
    const room = roomOf(plugin, held, use.waitMs);
    if (room > 0 || this.isLane) return room;
    // The next task may be another plugin's. One task here is no sign of a backlog, if a lane is what fills the plugin.
    const hasNoneWaiting = held <= bounds.concurrency && !stats.isBehind;
    return isElsewhere || (hasNoneWaiting && Date.now() - use.lastTaskAt >= MAX_HOLD_MS) ? 1 : 0;
  }

  #rateAt(now: number): { tasks: number; tasksBefore: number } {
    const second = Math.floor(now / 1000);
    const { second: counted, tasks } = this.#rate;
    if (second !== counted) this.#rate = { second, tasks: 0, tasksBefore: second === counted + 1 ? tasks : 0 };
    return this.#rate;
  }
}

/** How many more tasks a plugin could begin within the time that they may wait. */
function roomOf({ stats, bounds }: RunningPlugin, held: number, waitMs: number): number {
  const roundsWithin = (eachMs: number | undefined): number => 1 + Math.floor(waitMs / Math.max(eachMs ?? Infinity, 1));
  const byConcurrency = bounds.concurrency * roundsWithin(stats.callMs) - held;
  // Calls that have begun may only be waiting for I/O, so threads count only once calls queue up for them.
  const isShortOfThreads = stats.isBehind || stats.threads === 0;
  const byThreads = isShortOfThreads ? bounds.threads * roundsWithin(stats.cpuMs) - held : Infinity;
  return Math.min(byConcurrency, byThreads);
}

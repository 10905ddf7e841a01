import pLimit from 'p-limit';
import { backoffMs } from '../../common/backoff.ts';
import type { TriggerName } from '../../temporal/names.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import type { Services } from '../triggers/trigger.ts';
import { type FlowSchedules, scheduledTriggers } from './schedules.ts';
import { type Activation, activeTrigger, type State, type StateStore, triggersOf } from './state.ts';

/** After a change, the host that made it has this long to finish before the others look. */
const SOON_MS = 3000;
const ROUTINE_MS = 60_000;

/** Brings what Temporal keeps for triggers, their schedules and their workflows, in line with the state. */
export class Reconciler {
  readonly schedules: FlowSchedules;
  readonly #store: StateStore;
  readonly #services: Services;
  /** One pass at a time, so that none removes a schedule on old information once a command has been answered. */
  readonly #inTurn = pLimit(1);
  #timer: NodeJS.Timeout | undefined;
  #dueAt = Infinity;
  #failures = 0;

  constructor(store: StateStore, schedules: FlowSchedules, services: Services) {
    this.schedules = schedules;
    this.#store = store;
    this.#services = services;
    services.stopping.addEventListener('abort', () => clearTimeout(this.#timer));
  }

  /** For a command that has been stored, and that names these flows or none. `before` is what was active before it. */
  async finish(flows: readonly string[], before: readonly Activation[]): Promise<void> {
    const isWanted = ({ flow }: TriggerName): boolean => flows.length === 0 || flows.includes(flow);
    await this.#inTurn(() => this.#align(isWanted, before, false));
  }

  /** The state has changed, and the host that changed it may have died since. */
  soon(): void {
    this.#runIn(SOON_MS);
  }

  #runIn(ms: number): void {
    if (this.#services.stopping.aborted || performance.now() + ms >= this.#dueAt) return;
    clearTimeout(this.#timer);
    this.#dueAt = performance.now() + ms;
    this.#timer = setTimeout(() => void this.#run(), ms);
  }

  async #run(): Promise<void> {
    const { temporal, log, stopping } = this.#services;
    this.#dueAt = Infinity;
    if (this.#inTurn.activeCount > 0 || !temporal.link?.capabilities) return this.soon();
    try {
      const isDone = await this.#inTurn(() => this.#align(() => true, [], true));
      this.#failures = 0;
      this.#runIn(isDone ? ROUTINE_MS : SOON_MS);
    } catch (error) {
      if (!stopping.aborted)
        log.warn('schedules and polls are not in line with the flows yet: %s', (error as Error).message);
      this.#runIn(backoffMs({ initialMs: SOON_MS, maxMs: ROUTINE_MS }, ++this.#failures));
    }
  }

  async #align(
    isWanted: (id: TriggerName) => boolean,
    before: readonly Activation[],
    sparesFresh: boolean,
  ): Promise<boolean> {
    const parts = [
      this.schedules.align(isWanted, scheduledTriggers(before), sparesFresh),
      this.#withdrawLeases(isWanted, before),
    ] as const;
    await Promise.allSettled(parts);
    return (await Promise.all(parts))[0];
  }

  /** Those of active triggers are started by each host that listens. */
  async #withdrawLeases(isWanted: (id: TriggerName) => boolean, before: readonly Activation[]): Promise<void> {
    const { leases } = this.#services;
    const held = triggersOf(before).filter(({ kind }) => TRIGGER_KINDS.get(kind)?.isLeased);
    const ids = [...held, ...(await leases.running())].filter(isWanted);
    if (ids.length === 0) return;
    const state = await this.#store.current();
    await Promise.all(ids.filter((id) => !isLeased(state, id)).map((id) => leases.withdraw(id)));
  }
}

/** Whether a trigger is active and has a workflow, as one of a kind that only a newer host knows may. */
export function isLeased(state: State, id: TriggerName): boolean {
  const active = activeTrigger(state, id);
  const kind = active && TRIGGER_KINDS.get(active.kind);
  return active !== undefined && (!kind || kind.isLeased === true);
}

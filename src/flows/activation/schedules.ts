/*
 * Brings the schedules of flows in line with the state. Any number of hosts may do so at once, and die at any point:
 *
 * - A host reads the state before and after it looks at a schedule, and acts only if the two agree.
 * - A creation fails if the schedule exists, and an update if it has changed since it was looked at.
 * - A record is replaced only if the state still says what the host acted on.
 * - If the state has changed during a step, the host looks again, and so takes back what is no longer wanted.
 */
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { type CallError, refuse } from '../../common/failure.ts';
import { flowOf, scheduleNameOf, type TriggerName, triggerNamed } from '../../temporal/names.ts';
import {
  ignoringUnknown,
  type Schedule,
  Schedules,
  type ScheduleSettings,
} from '../../temporal/schedules/schedules.ts';
import { momentOf, type Timing } from '../../temporal/schedules/timing.ts';
import type { TemporalServer } from '../../temporal/server.ts';
import { fromPayload, type RunArgument, WORKFLOWS } from '../runs/recorded/protocol.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import type { Listeners } from './listeners.ts';
import {
  type Facts,
  nextStep,
  pauseOf,
  recordAfter,
  statusOf,
  type Step,
  type TriggerStatus,
} from './schedule-records.ts';
import {
  type Activation,
  activeTrigger,
  type ScheduleRecord,
  type State,
  type StateStore,
  triggersOf,
} from './state.ts';

const REQUESTS_AT_ONCE = 8;
const MAX_ROUNDS = 20;

/** A host of an earlier release writes a schedule first, and stores its command within this time. */
const UNSTORED_MS = 10_000;

/** A record that holds no decision is dropped once its trigger has been off for this long. */
const KEEP_RECORD_MS = 86_400_000;

/** One trigger's schedule at one moment. */
interface Observation extends Facts {
  readonly id: TriggerName;
  readonly plan: ScheduleSettings | undefined;
  readonly schedule: Schedule | undefined;
  /** Somebody else's schedule has its name. */
  readonly isTaken: boolean;
}

interface Rewrite {
  readonly id: TriggerName;
  readonly record: ScheduleRecord | undefined;
}

/** What became of a step. `again`: somebody else got in between. `recorded`: it only changes the record. */
interface StepResult extends Rewrite {
  readonly outcome: 'again' | 'recorded' | 'written' | 'removed';
}

export class FlowSchedules {
  readonly #schedules: Schedules;
  readonly #service: string;
  readonly #store: StateStore;
  readonly #listeners: Listeners;
  readonly #limit = pLimit(REQUESTS_AT_ONCE);

  constructor(server: TemporalServer, service: string, store: StateStore, listeners: Listeners) {
    this.#schedules = new Schedules(server, service);
    this.#service = service;
    this.#store = store;
    this.#listeners = listeners;
  }

  async status(state: State, id: TriggerName): Promise<TriggerStatus> {
    const record = state.schedules?.[scheduleNameOf(id)];
    const off = { record, timing: undefined, found: undefined, now: Date.now() };
    const facts = activeTrigger(state, id) ? await this.#look(state, id) : off;
    return statusOf(facts, id.flow, scheduleNameOf(id));
  }

  /** Gives a command's next state with the records that it needs. Changes nothing, and refuses what Temporal would. */
  async prepare(before: State, after: State, flows: readonly string[], renews: boolean): Promise<State> {
    const changed = [...before.activations, ...after.activations].filter(({ flow }) => flows.includes(flow));
    const ids = distinct(scheduledTriggers(changed));
    const rewrites = await this.#limit.map(ids, async (id): Promise<Rewrite> => {
      // A trigger that this host cannot read can still be switched off or replaced.
      const activations = before.activations.filter((each) => !this.#listeners.errorOf(each, id.name));
      const seen = await this.#look({ ...before, activations }, id);
      const plan = this.#planOf(after, id);
      const record = recordAfter(seen, plan?.timing, renews);
      if (plan) await this.#check(seen, plan, record);
      return { id, record };
    });
    const isKept = ([name, { status, pause, since }]: [string, ScheduleRecord]): boolean =>
      status === 'deleted' ||
      pause !== undefined ||
      since > Date.now() - KEEP_RECORD_MS ||
      activeTrigger(after, triggerNamed(name)!) !== undefined;
    const schedules = Object.fromEntries(Object.entries(after.schedules ?? {}).filter(isKept));
    return withRecords({ ...after, schedules }, rewrites);
  }

  /**
   * `known` are triggers that Temporal's list may not show yet. With `sparesFresh`, a schedule that has only just been written
   * is left alone. Gives whether all is done, and throws what has failed once all the rest is.
   */
  async align(
    isWanted: (id: TriggerName) => boolean,
    known: readonly TriggerName[],
    sparesFresh: boolean,
  ): Promise<boolean> {
    const entries = await this.#schedules.entries();
    const listed = entries.flatMap(
      ({ name, workflowType }) => (workflowType === WORKFLOWS.run && triggerNamed(name)) || [],
    );
    let state = await this.#store.current();
    let open = distinct([...scheduledTriggers(state.activations), ...listed, ...known]).filter(isWanted);
    let isDone = true;
    const failures: string[] = [];
    const noting = <T>(id: TriggerName, work: Promise<T>): Promise<T | undefined> =>
      work.catch(({ message }: Error) => void failures.push(`${scheduleNameOf(id)}: ${message}`));

    for (let round = 0; open.length > 0; round++) {
      if (round === MAX_ROUNDS) throw new Error(`the schedule ${scheduleNameOf(open[0]!)} keeps changing`);
      const before = state;
      const observations = await this.#limit.map(open, (id) => noting(id, this.#look(before, id)));
      const latest = await this.#store.current();
      const steps = await this.#limit.map(observations, async (seen): Promise<StepResult | undefined> => {
        if (!seen) return undefined;
        if (!agree(before, latest, seen.id)) return { ...seen, outcome: 'again' };
        const step = nextStep(seen);
        if (step.do === 'nothing') return undefined;
        if (!sparesFresh || !mayBeUnstored(seen)) return noting(seen.id, this.#take(step, seen));
        isDone = false;
        return undefined;
      });
      const taken = steps.filter((step) => step !== undefined);
      if (taken.length === 0) break;
      await this.#store.update((current) => {
        const isOvertaken = ({ id }: StepResult): boolean => !agree(latest, current, id);
        const isOver = (step: StepResult): boolean =>
          !isOvertaken(step) && ['written', 'removed'].includes(step.outcome);
        open = taken.filter((step) => !isOver(step)).map(({ id }) => id);
        const rewrites = taken
          .filter(({ outcome }) => outcome !== 'again')
          .flatMap((step) => (isOvertaken(step) ? recordAfterLateDeletion(step, current) : [step]));
        return (state = withRecords(current, rewrites));
      });
    }
    if (failures.length > 0) throw new Error(failures.join('; '));
    return isDone;
  }

  async #take(step: Step, seen: Observation): Promise<StepResult> {
    const { id, record } = seen;
    if (step.do === 'record') return { id, record: step.record, outcome: 'recorded' };
    if (step.do === 'remove') {
      const isRemoved = await this.#schedules.delete(scheduleNameOf(id)).then(() => true, ignoringUnknown);
      return { id, record, outcome: isRemoved ? 'removed' : 'again' };
    }
    const isWritten = await this.#write(seen, step.do === 'retime');
    return isWritten ? { id, record: undefined, outcome: 'written' } : { id, record, outcome: 'again' };
  }

  async #check({ id, isTaken }: Observation, plan: ScheduleSettings, record?: ScheduleRecord): Promise<void> {
    const name = scheduleNameOf(id);
    const refusal = (cause: string): never =>
      refuse('flow-refused', `the trigger ${id.name} of ${id.flow} cannot be set up: ${cause}`);
    if (record?.status === 'absent' && isTaken)
      refusal(`the schedule "${name}" exists and is not this flow's; delete it, or rename the trigger`);
    if (!record || record.status === 'deleted' || record.status === 'ended') return;
    // A timing that is not written stays as Temporal has it, even if this release would not take it.
    const written = record.status === 'outdated' ? { ...plan, timing: { everyMs: 1000 } } : plan;
    await this.#schedules
      .check(name, written)
      .catch((error: CallError) => (error.retryable ? Promise.reject(error) : refusal(error.message)));
  }

  /** Gives false if the schedule must be looked at again. */
  async #write(seen: Observation, mayRetime: boolean): Promise<boolean> {
    const { id, schedule, record } = seen;
    const { timing, action } = seen.plan!;
    const name = scheduleNameOf(id);
    const note = pauseOf(seen);
    const isAsked = record?.status === 'retimed';
    const isRetimed = !schedule || (mayRetime && (isAsked || textOf(timing) !== textOf(schedule.timing)));
    if (seen.isTaken) refuse('conflict', "a schedule that is not this flow's has the name; delete it");
    try {
      if (!schedule) await this.#schedules.create(name, { timing, action, paused: note !== undefined, note });
      else if (note !== undefined && !schedule.paused)
        return await this.#schedules.setPaused(name, true, note).then(() => false);
      else await this.#schedules.update(name, schedule.revision, { action, timing: isRetimed ? timing : undefined });
    } catch (error) {
      if (['conflict', 'unknown-schedule'].includes((error as CallError).code)) return false;
      throw error;
    }
    if (isRetimed && record && note === undefined) await this.#fireIfMissed(name, timing, record.since);
    return true;
  }

  /** A timer fires late if its moment has come between the command and the writing of its schedule. */
  async #fireIfMissed(name: string, timing: Timing, since: number): Promise<void> {
    const moment = momentOf(timing);
    if (moment === undefined || moment <= since) return;
    if (moment <= writtenAt(await this.#schedules.get(name))) await this.#schedules.backfill(name, moment);
  }

  async #look(state: State, id: TriggerName): Promise<Observation> {
    const name = scheduleNameOf(id);
    const plan = this.#planOf(state, id);
    const named = await this.#schedules.find(name);
    const schedule = named && !named.isWired && flowOf(named, this.#service) !== undefined ? named : undefined;
    const found = schedule && { ...schedule, isCurrent: plan !== undefined && startsTheSame(plan, schedule) };
    const record = state.schedules?.[name];
    return { id, plan, schedule, isTaken: named !== schedule, timing: plan?.timing, record, found, now: Date.now() };
  }

  /** Throws for a trigger that only a newer host can read, whose schedule is then left alone. */
  #planOf(state: State, id: TriggerName): ScheduleSettings | undefined {
    const active = activeTrigger(state, id);
    if (!active) return undefined;
    const known = TRIGGER_KINDS.get(active.kind);
    if (known && !known.schedule) return undefined;
    const { kind, trigger } = this.#listeners.live(active);
    return kind.schedule?.(trigger);
  }
}

/** The active triggers that have a schedule. */
export function scheduledTriggers(activations: readonly Activation[]): TriggerName[] {
  return triggersOf(activations).filter(({ kind }) => TRIGGER_KINDS.get(kind)?.schedule);
}

function distinct(ids: readonly TriggerName[]): TriggerName[] {
  return [...new Map(ids.map((id) => [scheduleNameOf(id), id])).values()];
}

/** Whether two states say the same of a trigger's schedule. */
function agree(one: State, other: State, id: TriggerName): boolean {
  const said = ({ activations, schedules }: State): string =>
    JSON.stringify([activations.find(({ flow }) => flow === id.flow)?.id, schedules?.[scheduleNameOf(id)]]);
  return said(one) === said(other);
}

function withRecords(state: State, rewrites: readonly Rewrite[]): State {
  const schedules = { ...state.schedules };
  for (const { id, record } of rewrites) {
    if (record) schedules[scheduleNameOf(id)] = record;
    else delete schedules[scheduleNameOf(id)];
  }
  return isDeepStrictEqual(schedules, state.schedules ?? {}) ? state : { ...state, schedules };
}

/** A deletion cannot be made to depend on the state, so it may hit a trigger that is on again. Its schedule must then be made again. */
function recordAfterLateDeletion({ id, record, outcome }: StepResult, state: State): Rewrite[] {
  if (outcome !== 'removed' || !activeTrigger(state, id)) return [];
  if (state.schedules?.[scheduleNameOf(id)]?.status === 'deleted' && record?.status === 'deleted') return [];
  return [{ id, record: { status: 'absent', since: Date.now(), pause: record?.pause } }];
}

function writtenAt({ createdAt, updatedAt = createdAt }: Schedule): number {
  return Date.parse(updatedAt);
}

/** Whether a schedule is out of line because the command that has written it has yet to be stored. */
function mayBeUnstored({ schedule, record, timing, now }: Observation): boolean {
  if (!schedule || (timing && record)) return false;
  return writtenAt(schedule) > Math.max(now - UNSTORED_MS, record?.since ?? 0);
}

function startsTheSame(one: ScheduleSettings, other: ScheduleSettings): boolean {
  const runOf = ({ action: { args } }: ScheduleSettings): unknown => {
    const { plan, variables } = (args[0] && fromPayload<Partial<RunArgument> | null>(args[0])) ?? {};
    return [plan?.version, variables];
  };
  return isDeepStrictEqual(runOf(one), runOf(other));
}

/** A timing as it was written. Temporal's spec of the same words may differ from one release of Riser to the next. */
function textOf(timing: Timing): string {
  const { cron, timezone = 'UTC', everyMs } = timing;
  return JSON.stringify([cron?.map((line) => line.trim()), timezone, everyMs, momentOf(timing)]);
}

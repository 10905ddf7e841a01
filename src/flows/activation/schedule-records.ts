/*
 * What must become of a trigger's schedule, given the state and what Temporal has. Pure.
 *
 * A schedule that is missing may not have been made yet, may have ended, or may have been deleted by an operator. Only
 * the first is to be made. So the state says beforehand when Riser is to create a schedule or is about to remove one, and one
 * that is missing without such a record, and has times left, was deleted by somebody else, with whichever tool.
 */
import { isDeepStrictEqual } from 'node:util';
import type { TriggerListing } from '../../resources/flows.ts';
import { momentOf, type Timing } from '../../temporal/schedules/timing.ts';
import type { ScheduleRecord } from './state.ts';

export type TriggerStatus = Partial<Pick<TriggerListing, 'state' | 'error' | 'next' | 'decision'>>;

/** A schedule as Temporal has it. */
export interface Found {
  readonly paused: boolean;
  /** Every pause and every resume leaves one. */
  readonly note?: string;
  readonly next: readonly string[];
  /** It starts what the active trigger starts. */
  readonly isCurrent: boolean;
}

export interface Facts {
  /** Of the trigger, if it is active. */
  readonly timing: Timing | undefined;
  readonly record: ScheduleRecord | undefined;
  readonly found: Found | undefined;
  readonly now: number;
}

/** `update` writes the action, and `retime` the timing too. `record` replaces the schedule's record. */
export type Step =
  | { readonly do: 'nothing' | 'create' | 'update' | 'retime' | 'remove' }
  | { readonly do: 'record'; readonly record: ScheduleRecord | undefined };

const NOTHING: Step = { do: 'nothing' };

/** The next step towards the state. A schedule is removed only once the state holds its pause. */
export function nextStep(facts: Facts): Step {
  const { timing, record, found } = facts;
  const status = record?.status;
  if (timing && status === 'absent') return { do: found ? 'retime' : 'create' };
  if (timing && found && status === 'outdated') return { do: 'update' };
  if (timing && found && (status === 'retimed' || !found.isCurrent)) return { do: 'retime' };
  const due = timing ? observed(facts) : found ? removed(facts) : record;
  if (due?.status !== status || due?.pause !== record?.pause) return { do: 'record', record: due };
  return !timing && found ? { do: 'remove' } : NOTHING;
}

/**
 * The record that a command stores. `facts` are from before it, and `timing` is the trigger's after it, if it is on.
 * `renews` makes a deleted schedule anew, and writes the timing even if the trigger's has not changed.
 */
export function recordAfter(facts: Facts, timing: Timing | undefined, renews: boolean): ScheduleRecord | undefined {
  const { found, now: since } = facts;
  const record = facts.timing ? observed(facts) : facts.record;
  const status = record?.status;
  if (status === 'deleted' && !renews) return record;
  if (!timing) return removed({ ...facts, record });
  const isSame = isDeepStrictEqual(timing, facts.timing);
  if (status === 'absent' && isSame) return record;
  if (!found && status !== 'deleted' && isSame) return record;
  if (!found || !facts.timing || status === 'absent') return { status: 'absent', since, pause: pauseOf(facts) };
  if (status === 'retimed' && isSame) return record;
  return { status: isSame && !renews ? 'outdated' : 'retimed', since };
}

/** What a listing says of a trigger's schedule, which has this name. */
export function statusOf(facts: Facts, flow: string, schedule: string): TriggerStatus {
  const { timing, found } = facts;
  const record = timing ? observed(facts) : facts.record;
  const [activate, resume] = [`riser activate ${flow}`, `riser schedules resume ${schedule}`];
  if (record?.status === 'deleted') {
    const decision = { schedule: 'deleted', reversal: activate } as const;
    const error = `its schedule was deleted; "${activate}" makes it anew`;
    return timing ? { state: 'failed', error, decision } : { decision };
  }
  if (pauseOf(facts) !== undefined) {
    const decision = { schedule: 'paused', reversal: timing ? resume : `${activate} && ${resume}` } as const;
    return timing ? { state: 'paused', decision } : { decision };
  }
  if (!timing) return {};
  if (found && found.next.length > 0) return { next: [...found.next] };
  const isPending = !found && record?.status === 'absent';
  return isPending ? { state: 'failed', error: 'its schedule has not been made yet' } : { state: 'ended' };
}

/** The note of the pause that a schedule has, or is to get when it is made. */
export function pauseOf({ record, found }: Pick<Facts, 'record' | 'found'>): string | undefined {
  if (found?.paused) return found.note ?? 'paused';
  return found?.note === undefined ? record?.pause : undefined;
}

/** The record of an active trigger, with what Temporal now shows. A timer needs none to tell that it has ended. */
function observed({ timing, record, found, now: since }: Facts): ScheduleRecord | undefined {
  const status = record?.status;
  const moment = timing && momentOf(timing);
  if (status === 'absent' || (found && (status === 'outdated' || status === 'retimed'))) return record;
  if (found) return found.next.length === 0 && moment === undefined ? { status: 'ended', since } : undefined;
  if (status === 'deleted' || status === 'ended') return record;
  return moment !== undefined && moment <= since ? undefined : { status: 'deleted', since };
}

function removed(facts: Facts): ScheduleRecord | undefined {
  if (facts.record?.status === 'deleted') return facts.record;
  return { status: 'absent', since: facts.now, pause: pauseOf(facts) };
}

// A schedule as it stands in the editor, and the way to and from the API's definition.
import { writeExactly } from '../../../common/exact-json.ts';
import type { ScheduleDefinition } from '../../../resources/schedules.ts';
import type { Schema } from '../../../schema/contract.ts';
import { Shape } from '../../payloads/shape.ts';
import { isSame, merged, readTyped } from '../../payloads/values.ts';

export const TARGET_KINDS = ['Workflow', 'Activity'] as const;
export const TIMING_KINDS = ['Cron', 'Interval', 'Once'] as const;

/** A change to any field of `target`, `input` or `timing` sends that whole part. */
export interface Draft {
  target: { kind: (typeof TARGET_KINDS)[number]; name: string };
  /** JSON text. */
  input: string;
  timing: { kind: (typeof TIMING_KINDS)[number]; cron: string; timezone: string; every: string; at: string };
}

export function draftOf({ workflow, activity, input, cron, timezone, every, at }: ScheduleDefinition): Draft {
  return {
    target: { kind: activity === undefined ? 'Workflow' : 'Activity', name: activity ?? workflow ?? '' },
    input: writeExactly(input ?? {}, 2),
    timing: {
      kind: every ? 'Interval' : at ? 'Once' : 'Cron',
      cron: cron?.join('\n') ?? '',
      timezone: timezone ?? 'UTC',
      every: every ?? '',
      at: at ?? '',
    },
  };
}

export function definitionOf({ target, input, timing }: Partial<Draft>): ScheduleDefinition {
  return {
    ...(target && { [target.kind.toLowerCase()]: target.name }),
    ...(input !== undefined && { input: readTyped(input).value }),
    ...(timing && timingOf(timing)),
  };
}

function timingOf({ kind, cron, timezone, every, at }: Draft['timing']): ScheduleDefinition {
  if (kind === 'Interval') return { every: every.trim() };
  if (kind === 'Once') return { at: at.trim() };
  return { cron: cron.split('\n').filter((line) => line.trim() !== ''), timezone: timezone.trim() };
}

/** The parts that the operator has changed. An input belongs to its target, so another target gets its own. */
export function changesTo(original: Draft, draft: Draft): Partial<Draft> {
  const { target, input, timing } = draft;
  const isRetargeted = !isSame(target, original.target);
  return {
    ...(isRetargeted && { target }),
    ...((isRetargeted || !isSame(readTyped(input).value, readTyped(original.input).value)) && { input }),
    ...(!isSame(timingOf(timing), timingOf(original.timing)) && { timing }),
  };
}

/**
 * What the operator has changed since `base`, field by field on top of `theirs`. The inputs of two targets are not
 * mixed: the input is that of whoever changed the target. `schema` is that of `mine`'s input.
 */
export function rebased(base: Draft, mine: Draft, theirs: Draft, schema: Schema | undefined): Draft {
  const changes = changesTo(base, mine);
  const whole = changes.timing ?? theirs.timing;
  const isOneKind = mine.timing.kind === theirs.timing.kind;
  const timing = isOneKind ? (merged(base.timing, mine.timing, theirs.timing) as Draft['timing']) : whole;
  if (!isSame(mine.target, theirs.target)) return { ...(changes.target ? mine : theirs), timing };
  const [old, own, other] = [base, mine, theirs].map(({ input }) => readTyped(input).value);
  if (own === undefined) return { ...mine, timing };
  const input = merged(changes.target ? {} : old, own, other, Shape.of(schema));
  return { target: mine.target, input: writeExactly(input ?? null, 2), timing };
}

export function describeTiming({ cron, timezone = 'UTC', every, at }: ScheduleDefinition): string {
  if (cron) return `${cron.join(', ')} (${timezone})`;
  return every ? `every ${every}` : `once, at ${at}`;
}

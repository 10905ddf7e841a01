// A schedule as it stands in the editor, and the way to and from the API's definition.
import type { ScheduleDefinition } from '../../../resources/schedules.ts';
import { indented, readJson } from '../../api/json.ts';

export const TARGET_KINDS = ['Workflow', 'Activity'] as const;
export const TIMING_KINDS = ['Cron', 'Interval', 'Once'] as const;

/** Its three parts are changed, sent and merged each as a whole. */
export interface Draft {
  target: { kind: (typeof TARGET_KINDS)[number]; name: string };
  /** JSON text. */
  input: string;
  timing: { kind: (typeof TIMING_KINDS)[number]; cron: string; timezone: string; every: string; at: string };
}

export function draftOf({ workflow, activity, input, cron, timezone, every, at }: ScheduleDefinition): Draft {
  return {
    target: { kind: activity === undefined ? 'Workflow' : 'Activity', name: activity ?? workflow ?? '' },
    input: indented(input ?? {}),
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
    ...(input !== undefined && { input: readJson(input).value }),
    ...(timing && timingOf(timing)),
  };
}

function timingOf({ kind, cron, timezone, every, at }: Draft['timing']): ScheduleDefinition {
  if (kind === 'Interval') return { every: every.trim() };
  if (kind === 'Once') return { at: at.trim() };
  return { cron: cron.split('\n').filter((line) => line.trim() !== ''), timezone: timezone.trim() };
}

/** The parts that the operator has changed. */
export function changesTo(original: Draft, draft: Draft): Partial<Draft> {
  const parts = Object.entries(draft) as [keyof Draft, unknown][];
  return Object.fromEntries(parts.filter(([part, value]) => JSON.stringify(value) !== JSON.stringify(original[part])));
}

export function describeTiming({ cron, timezone = 'UTC', every, at }: ScheduleDefinition): string {
  if (cron) return `${cron.join(', ')} (${timezone})`;
  return every ? `every ${every}` : `once, at ${at}`;
}

// Finds and describes the schedules and open runs that still need a workflow type.
import pLimit from 'p-limit';
import type { WorkflowUses } from '../resources/runs.ts';
import { openRunsOf, READS_AT_ONCE } from '../temporal/open-runs.ts';
import { type Schedule, Schedules } from '../temporal/schedules/schedules.ts';
import type { TemporalServer } from '../temporal/server.ts';

export const NAMES_SHOWN = 5;

export interface Uses extends WorkflowUses {
  /** The names of the active flows that call it. */
  flows?: string[];
}

/** What still refers to a workflow type. */
export async function usesOf(server: TemporalServer, service: string, workflow: string): Promise<WorkflowUses> {
  const [entries, runs] = await Promise.all([
    new Schedules(server, service).entries(),
    openRunsOf(server, service, workflow),
  ]);
  const schedules = entries.filter(({ workflowType }) => workflowType === workflow).map(({ name }) => name);
  return { schedules, openRuns: runs.map(({ id }) => id) };
}

/** The schedules that may yet start a run, of the workflow types that `isWanted` picks. */
export async function pendingSchedules(
  server: TemporalServer,
  service: string,
  isWanted: (workflowType: string) => boolean = () => true,
): Promise<Schedule[]> {
  const schedules = new Schedules(server, service);
  const wanted = (await schedules.entries()).filter(
    ({ workflowType }) => workflowType === undefined || isWanted(workflowType),
  );
  const found = await pLimit(READS_AT_ONCE).map(wanted, ({ name }) => schedules.find(name));
  return found.flatMap((schedule) => (schedule?.paused || schedule?.next.length ? schedule : []));
}

/** Such as `the schedule nightly and the open runs a, b`. Empty when nothing refers to it. */
export function describeUses({ flows = [], schedules, openRuns }: Uses): string {
  const list = (noun: string, names: string[]): string[] => {
    const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : '';
    return names.length === 0
      ? []
      : [`the ${noun}${names.length > 1 ? 's' : ''} ${names.slice(0, NAMES_SHOWN).join(', ')}${more}`];
  };
  return [...list('active flow', flows), ...list('schedule', schedules), ...list('open run', openRuns)].join(' and ');
}

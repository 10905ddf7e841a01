import type { WorkflowUses } from '../resources/runs.ts';
import type { TemporalServer } from '../host/temporal/server.ts';
import { openRunsOf } from './runs/open-runs.ts';
import { Schedules } from './schedules/schedules.ts';

const NAMES_SHOWN = 5;

/** What still refers to a workflow type. */
export async function usesOf(server: TemporalServer, service: string, workflow: string): Promise<WorkflowUses> {
  const [entries, runs] = await Promise.all([
    new Schedules(server, service).entries(),
    openRunsOf(server, service, workflow),
  ]);
  const schedules = entries.filter(({ workflowType }) => workflowType === workflow).map(({ name }) => name);
  return { schedules, openRuns: runs.map(({ id }) => id) };
}

/** Such as `the schedule nightly and the open runs a, b`. Empty when nothing refers to it. */
export function describeUses({ schedules, openRuns }: WorkflowUses): string {
  const list = (noun: string, names: string[]): string[] => {
    const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : '';
    return names.length === 0
      ? []
      : [`the ${noun}${names.length > 1 ? 's' : ''} ${names.slice(0, NAMES_SHOWN).join(', ')}${more}`];
  };
  return [...list('schedule', schedules), ...list('open run', openRuns)].join(' and ');
}

// Finds the types that a queue's open runs use, and that some plugins lack.
//
// Temporal's list can leave known workflow types out, so every other one is found. Pending activities show only in the
// description of each run, so of many runs a sample is read, with some of every workflow type.
import pLimit from 'p-limit';
import { remember } from '../common/memo.ts';
import type { Problem } from '../common/problem.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import { activityQueuesOf } from '../temporal/names.ts';
import { eventsOf, openCalls, type OpenRun, openRunsByType, READS_AT_ONCE } from '../temporal/open-runs.ts';
import { ignoringMissing } from '../temporal/requests.ts';
import type { TemporalServer } from '../temporal/server.ts';
import { typesOf, workflowPluginOf } from '../workflows/host-bundle.ts';
import { NAMES_SHOWN } from '../workflows/uses.ts';

/** The kinds of task that a host would poll for. */
export interface Kinds {
  readonly workflows: boolean;
  readonly activities: boolean;
}

/** The ids of some of the runs that use each type. */
type Users = Map<string, string[]>;

const SAMPLE_WITHIN_MS = 3000;
/** So many are read however long that takes. */
const LEAST_SAMPLE = 100;

const OR_END =
  'Or let those runs end on the worker that has it, or end them with `temporal workflow terminate`. Or serve another queue, with --service.';

export async function lackingTypes(
  server: TemporalServer,
  queue: string,
  plugins: readonly RunningPlugin[],
  kinds: Kinds,
): Promise<Problem[]> {
  const workflows = plugins.flatMap((plugin) => workflowPluginOf(plugin) ?? []).flatMap(typesOf);
  const activities = plugins.flatMap((plugin) => plugin.activities.map(({ name }) => name));
  // As on a plain worker, a function named `default` serves every other type.
  const [ofWorkflows, ofActivities] = await Promise.all([
    kinds.workflows && !workflows.includes('default') ? lackingWorkflows(server, queue, workflows) : [],
    kinds.activities && !activities.includes('default') ? lackingActivities(server, queue, activities) : [],
  ]);
  return [
    ...[...ofWorkflows].map(([type, ids]) => ({
      message: `No plugin has the workflow ${type}, which is open as ${examples(ids)}`,
      remedy: `Export it from the module that workflowsPath names. ${OR_END}`,
    })),
    ...[...ofActivities].map(([type, ids]) => ({
      message: `No plugin has the activity ${type}, which is pending in ${examples(ids)}`,
      remedy: `Export it from the plugin's main, or adopt the worker that has it too. ${OR_END}`,
    })),
  ];
}

function examples(ids: readonly string[]): string {
  const all = [...new Set(ids)];
  const more = all.length > NAMES_SHOWN ? ' and more' : '';
  return `the run${all.length > 1 ? 's' : ''} ${all.slice(0, NAMES_SHOWN).join(', ')}${more}`;
}

async function lackingWorkflows(server: TemporalServer, queue: string, known: readonly string[]): Promise<Users> {
  const users: Users = new Map();
  await pLimit(READS_AT_ONCE).map(await openRunsByType(server, queue, known), async ([type, runs]) => {
    for (const run of runs) {
      if ((users.get(type)?.length ?? 0) > NAMES_SHOWN) break;
      // The list of open runs lags a little behind their ends.
      if (await pendingIn(server, run)) remember(users, type, () => []).push(run.id);
    }
  });
  return users;
}

async function lackingActivities(server: TemporalServer, queue: string, known: readonly string[]): Promise<Users> {
  const users: Users = new Map();
  const [byType, calls] = await Promise.all([openRunsByType(server, queue), openCalls(server, queue)]);
  for (const { id, activity } of calls) if (!known.includes(activity)) remember(users, activity, () => []).push(id);

  const queues = new Set<unknown>(activityQueuesOf(queue));
  const ranked = [...byType.values()].flatMap((runs) => runs.map((run, rank) => ({ run, rank })));
  const deadline = Date.now() + SAMPLE_WITHIN_MS;
  await pLimit(READS_AT_ONCE).map(
    ranked.sort((a, b) => a.rank - b.rank),
    async ({ run }, position) => {
      if (position >= LEAST_SAMPLE && Date.now() > deadline) return;
      for (const { activityType, activityId, activityOptions } of (await pendingIn(server, run)) ?? []) {
        const type = activityType?.name ?? '';
        if (known.includes(type)) continue;
        const itsQueue = activityOptions?.taskQueue?.name || (await scheduledOn(server, run, activityId));
        if (queues.has(itsQueue)) remember(users, type, () => []).push(run.id);
      }
    },
  );
  return users;
}

type Described = Awaited<ReturnType<TemporalServer['client']['workflowService']['describeWorkflowExecution']>>;

/** The activities that a run waits for. Undefined if it has ended. */
async function pendingIn(
  server: TemporalServer,
  { id, runId }: OpenRun,
): Promise<Described['pendingActivities'] | undefined> {
  const request = { namespace: server.namespace, execution: { workflowId: id, runId } };
  const described = await server
    .ask(() => server.client.workflowService.describeWorkflowExecution(request))
    .catch(ignoringMissing);
  return described?.workflowExecutionInfo?.closeTime ? undefined : described?.pendingActivities;
}

/** An older server tells an activity's queue only in the history. */
async function scheduledOn(server: TemporalServer, run: OpenRun, activityId: unknown): Promise<unknown> {
  let queue: unknown;
  for await (const { activityTaskScheduledEventAttributes: scheduled } of eventsOf(server, run))
    if (scheduled && scheduled.activityId === activityId) queue = scheduled.taskQueue?.name;
  return queue;
}

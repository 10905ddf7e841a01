import type { History } from '@temporalio/common/proto-utils';
import { Worker } from '@temporalio/worker';
import pLimit from 'p-limit';
import type { Problem } from '../common/problem.ts';
import type { Registry } from '../host/registry.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import type { Settings } from '../settings/settings.ts';
import { type OpenRun, openRunsOf } from '../temporal/open-runs.ts';
import type { TemporalServer } from '../temporal/server.ts';
import { NO_SCRIPT_LIMIT } from '../temporal/workers.ts';
import { buildBundle, planBundle, typesOf, type WorkflowPlugin, workflowPluginOf } from './host-bundle.ts';
import { describeUses, usesOf } from './uses.ts';

export interface Change {
  readonly plugin: RunningPlugin;
  /** What the worker runs of it now. */
  readonly live: WorkflowPlugin | undefined;
  /** The workflows that `contracts/` shows as the plugin's, retired ones included. */
  readonly recorded: readonly string[];
}

const RUNS_NAMED = 3;

/** The harm that a version of a plugin would do to runs and schedules. Rejects when Temporal cannot be asked. */
export async function checkWorkflows(
  parts: { settings: Settings; registry: Registry },
  server: TemporalServer,
  change: Change,
): Promise<Problem[]> {
  const { service } = parts.settings;
  const { plugin, live, recorded } = change;
  const next = workflowPluginOf(plugin);
  const types = next ? typesOf(next) : [];
  const removed = new Set([...(live ? typesOf(live) : []), ...recorded].filter((type) => !types.includes(type)));

  const problems: Problem[] = [];
  for (const workflow of removed) {
    const uses = describeUses(await usesOf(server, service, workflow));
    if (uses === '') continue;
    const remedy =
      'Keep it until those are gone: `riser schedules delete NAME`, and let runs end or `riser runs cancel ID`.';
    problems.push({
      file: plugin.descriptor.file,
      message: `The workflow ${workflow} is removed, but is still used by ${uses}`,
      remedy,
    });
  }
  if (!next || isSameCode(next, live)) return problems;

  const bundle = (): Promise<string> => buildBundle(planBundle(service, [next], parts.registry));
  const stranded = await strandedBy(bundle, types, server, service);
  const others = stranded.length > RUNS_NAMED ? ` ${stranded.length} of the runs that were tried fail so.` : '';
  return problems.concat(
    stranded.slice(0, RUNS_NAMED).map(({ id, workflow, reason }) => ({
      file: plugin.descriptor.workflowsFile,
      message: `This code would strand the open run ${id} of ${workflow}: ${reason}`,
      remedy: `Put the change behind patched(), or wait for the run, or end it with \`riser runs terminate\`.${others}`,
    })),
  );
}

/** Declaring a workflow adds steps to its runs, so that is part of the code. */
function isSameCode(next: WorkflowPlugin, live: WorkflowPlugin | undefined): boolean {
  const declaredIn = ({ descriptor }: WorkflowPlugin): string => descriptor.workflows.map(({ name }) => name).join();
  return live?.code.bundle.code === next.code.bundle.code && declaredIn(live) === declaredIn(next);
}

/** A run that new code could not carry on, and why. */
export interface Stranded {
  readonly id: string;
  readonly workflow: string;
  readonly reason: string;
}

const RUNS_OF_A_TYPE = 10;
const MAX_RUNS = 50;
const MAX_HISTORY_BYTES = 64 * 1024 * 1024;
const REQUESTS_AT_ONCE = 4;

/** Replays a sample of the open runs of some workflow types on a bundle, which is built only if there are any. */
export async function strandedBy(
  bundle: () => Promise<string>,
  types: readonly string[],
  server: TemporalServer,
  service: string,
): Promise<Stranded[]> {
  const limit = pLimit(REQUESTS_AT_ONCE);
  const sample = sampleOf(await limit.map(types, (type) => openRunsOf(server, service, type)));
  let bytes = 0;
  const fetched = await limit.map(sample, async (run) => {
    const handle = server.client.workflow.getHandle(run.id, run.runId);
    const { status, historySize = 0 } = await server.ask(() => handle.describe());
    // The list of open runs lags a little behind their ends.
    if (status.name !== 'RUNNING' || bytes + historySize > MAX_HISTORY_BYTES) return [];
    bytes += historySize;
    return { ...run, workflowId: run.id, history: await server.ask(() => handle.fetchHistory()) };
  });
  const runs = fetched
    .flat()
    .filter(({ history }) => isHealthy(history))
    .map((run) => ({ ...run, history: withoutOpenTask(run.history) }));
  if (runs.length === 0) return [];

  // In debug mode, which is the default of a replay, workflow code would run on this thread.
  const { dataConverter } = server.workerOptions;
  const options = { workflowBundle: { code: await bundle() }, dataConverter, debugMode: false, ...NO_SCRIPT_LIMIT };
  const stranded: Stranded[] = [];
  for await (const { workflowId, error } of Worker.runReplayHistories(options, runs)) {
    const workflow = runs.find(({ id }) => id === workflowId)?.workflow ?? '';
    if (error) stranded.push({ id: workflowId, workflow, reason: reasonIn(error.message) });
  }
  return stranded;
}

/** Runs of different ages have come different ways, so each type's are picked evenly from the oldest to the newest. */
function sampleOf(runsOfEachType: OpenRun[][]): OpenRun[] {
  const ranked = runsOfEachType.flatMap((runs) => {
    const stride = Math.ceil(runs.length / RUNS_OF_A_TYPE);
    const spread = runs.toReversed().filter((_, position) => position % stride === 0);
    return spread.map((run, rank) => ({ run, rank }));
  });
  const inTurns = ranked.sort((a, b) => a.rank - b.rank).slice(0, MAX_RUNS);
  return inTurns.map(({ run }) => run);
}

/** A run that has not begun cannot be stranded, and one that is stuck already says nothing against new code. */
function isHealthy({ events }: History): boolean {
  const lastTask = events?.findLast(
    (event) => event.workflowTaskCompletedEventAttributes ?? event.workflowTaskFailedEventAttributes?.failure,
  );
  return Boolean(lastTask?.workflowTaskCompletedEventAttributes);
}

/** A task that no worker has answered yet holds nothing that new code must repeat. */
function withoutOpenTask({ events }: History): History {
  const all = events ?? [];
  const lastAnswer = all.findLastIndex((event) => event.workflowTaskCompletedEventAttributes);
  const open = all.findIndex((event, position) => position > lastAnswer && event.workflowTaskScheduledEventAttributes);
  return { events: open < 0 ? all : all.slice(0, open) };
}

/** The SDK quotes the whole of a Rust value, in which the message comes first. */
function reasonIn(message: string): string {
  return (/message: "((?:[^"\\]|\\.)*)"/.exec(message)?.[1] ?? message).replace(/^.*?\[TMPRL\d+\] /, '').slice(0, 300);
}

// Refuses a version of a plugin that removes a workflow which is still used, or whose code cannot replay the open runs.
import type { History } from '@temporalio/common/proto-utils';
import pLimit from 'p-limit';
import { redact } from '../common/masking.ts';
import type { Problem } from '../common/problem.ts';
import { sizeBehind } from '../envelope/references.ts';
import { convertersOf } from '../host/adopted/converters.ts';
import type { Registry } from '../host/registry.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import type { Settings } from '../settings/settings.ts';
import { type OpenRun, openRunsByType, openRunsOf, referencesIn } from '../temporal/open-runs.ts';
import { Outbox } from '../temporal/payloads/outbox.ts';
import { replayFailureReason } from '../temporal/sdk-internals.ts';
import { isStorageFault } from '../temporal/sdk-references.ts';
import type { TemporalServer } from '../temporal/server.ts';
import { WorkflowProcess } from '../temporal/workflow-process.ts';
import { adoptedRuns } from './adopted-runs.ts';
import { buildBundle, planBundle, servedTypes, typesOf, type WorkflowPlugin, workflowPluginOf } from './host-bundle.ts';
import { describeUses, usesOf } from './uses.ts';

interface SampledRun extends OpenRun {
  readonly history: History;
}

/** A run that new code could not carry on, and why. */
interface Stranded extends OpenRun {
  readonly reason: string;
}

const RUNS_OF_A_TYPE = 10;
const MAX_RUNS = 50;
const MAX_HISTORY_BYTES = 64 * 1024 * 1024;
const REQUESTS_AT_ONCE = 4;
const RUNS_NAMED = 3;
const MAX_REASON_LENGTH = 300;

/**
 * The harm that a version of a plugin would do to runs and schedules. Rejects when Temporal cannot be asked. `live` is
 * what the worker runs of it now, and `recorded` has the workflows that `contracts/` shows as its, retired ones included.
 */
export async function checkWorkflows(
  parts: { settings: Settings; registry: Registry },
  server: TemporalServer,
  plugin: RunningPlugin,
  live: WorkflowPlugin | undefined,
  recorded: readonly string[],
): Promise<Problem[]> {
  const { service } = parts.settings;
  const next = workflowPluginOf(plugin);
  const types = next ? typesOf(next) : [];
  const removed = new Set([...(live ? typesOf(live) : []), ...recorded].filter((type) => !types.includes(type)));

  const problems: Problem[] = [];
  for (const workflow of removed) {
    const uses = describeUses(await usesOf(server, service, workflow));
    if (uses === '') continue;
    const message = `The workflow ${workflow} is removed, but is still used by ${uses}`;
    const remedy =
      'Keep it until those are gone: `riser schedules delete NAME`, and let runs end or `riser runs cancel ID`.';
    problems.push({ file: plugin.descriptor.file, message, remedy });
  }
  if (!next || isSameCode(next, live)) return problems;
  try {
    if (plugin.descriptor.temporal?.payloadCodec) await convertersOf(plugin)?.tryOut();
  } catch (error) {
    const reason = redact((error as Error).message, plugin.config.secrets);
    return [
      ...problems,
      { file: plugin.descriptor.temporal?.payloadCodec?.file, message: `The codec cannot load: ${reason}` },
    ];
  }

  // Only once the host serves is it known which types are left to a `default` workflow.
  const dynamic =
    live && types.includes('default') ? await openRunsByType(server, service, servedTypes(parts.registry)) : [];
  const runs = await sampledRuns(server, service, [...new Set([...types, ...new Map(dynamic).keys()])]);
  if (runs.length === 0) return problems;
  const code = await buildBundle(planBundle(service, [next], parts.registry));
  const stranded = await replay(server, plugin, code, runs);
  const others = stranded.length > RUNS_NAMED ? ` ${stranded.length} of the runs that were tried fail so.` : '';
  return problems.concat(
    stranded.slice(0, RUNS_NAMED).map(({ id, workflow, reason }) => ({
      file: plugin.descriptor.workflowsFile,
      message: `This code would strand the open run ${id} of ${workflow}: ${reason}`,
      remedy: `Put the change behind patched(), or wait for the run, or end it with \`riser runs terminate\`.${others}`,
    })),
  );
}

/** Declaring a workflow adds steps to its runs, and a codec must read their histories, so both are part of the code. */
function isSameCode(next: WorkflowPlugin, live: WorkflowPlugin | undefined): boolean {
  const partsOf = ({ descriptor: { workflows, temporal }, code, converters }: WorkflowPlugin): unknown[] => [
    code.bundle.code,
    workflows.map(({ name }) => name),
    temporal,
    converters,
  ];
  return live !== undefined && JSON.stringify(partsOf(live)) === JSON.stringify(partsOf(next));
}

/** A sample of the open runs of some workflow types, with their histories. */
async function sampledRuns(server: TemporalServer, service: string, types: readonly string[]): Promise<SampledRun[]> {
  const limit = pLimit(REQUESTS_AT_ONCE);
  const sample = sampleOf(await limit.map(types, (type) => openRunsOf(server, service, type)));
  let bytes = 0;
  const fetched = await limit.map(sample, async (run) => {
    const handle = server.client.workflow.getHandle(run.id, run.runId);
    const { status, historySize = 0 } = await server.ask(() => handle.describe());
    // The list of open runs lags a little behind their ends.
    if (status.name !== 'RUNNING' || bytes + historySize > MAX_HISTORY_BYTES) return [];
    bytes += historySize;
    const history = await server.ask(() => handle.fetchHistory());
    const storedBytes = referencesIn(history).reduce((sum, reference) => sum + sizeBehind(reference), 0);
    if (bytes + storedBytes > MAX_HISTORY_BYTES) return [];
    bytes += storedBytes;
    return { ...run, history };
  });
  return fetched
    .flat()
    .filter(({ history }) => isHealthy(history))
    .map((run) => ({ ...run, history: withoutOpenTask(run.history) }));
}

/** Replays in a process of its own, so that code which spins or crashes costs the running workflows nothing. */
async function replay(
  server: TemporalServer,
  plugin: RunningPlugin,
  code: string,
  runs: SampledRun[],
): Promise<Stranded[]> {
  const adopted = adoptedRuns(() => plugin, false);
  const child = new WorkflowProcess(undefined, (run, activate) => {
    const outbox = new Outbox(run, adopted(run, activate), server.large!);
    return (activation) => outbox.activate(activation);
  });
  // Debug mode, which is the default of a replay, has no time limit.
  const options = { workflowBundle: { code }, dataConverter: server.workerOptions.dataConverter, debugMode: false };
  const histories = runs.map(({ id, history }) => ({ workflowId: id, history }));
  const stranded: Stranded[] = [];
  try {
    for await (const { workflowId, error } of child.Worker.runReplayHistories(options, histories)) {
      const { crash } = child;
      if (crash && !crash.workflow) throw new Error(crash.message);
      const run = runs.find(({ id }) => id === workflowId) as SampledRun;
      // Its code has not been tried, and the plugin must not wait for the store.
      if (!crash && error && isStorageFault(error)) continue;
      const reason = crash?.message ?? (error && replayFailureReason(error).slice(0, MAX_REASON_LENGTH));
      if (reason !== undefined) stranded.push({ ...run, reason });
      if (crash) break;
    }
  } finally {
    await child.close();
  }
  return stranded;
}

/** Runs of different ages have taken different paths through the code, so each type's are picked evenly from the oldest to the newest. */
function sampleOf(runsOfEachType: OpenRun[][]): OpenRun[] {
  const ranked = runsOfEachType.flatMap((runs) => {
    const stride = Math.ceil(runs.length / RUNS_OF_A_TYPE);
    const spread = runs.toReversed().filter((_, position) => position % stride === 0);
    return spread.map((run, rank) => ({ run, rank }));
  });
  const interleaved = ranked.sort((a, b) => a.rank - b.rank).slice(0, MAX_RUNS);
  return interleaved.map(({ run }) => run);
}

/** A run that has not begun cannot be stranded, and one that is stuck already would fail on the old code too. */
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

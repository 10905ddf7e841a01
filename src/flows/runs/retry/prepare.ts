// Reads a flow's failed run, has its retry planned, and makes the argument that the retry starts with.
import type { Payload } from '@temporalio/common';
import { helperFor, poolForBytes } from '../../../common/helper-threads.ts';
import { formatBytes } from '../../../common/quantities.ts';
import type { Registry } from '../../../host/registry.ts';
import type { RunReference } from '../../../resources/runs.ts';
import type { Contract, Schema } from '../../../schema/contract.ts';
import type { FileStore } from '../../../store/files.ts';
import { storeAccessOf } from '../../../store/open.ts';
import { flowQueueOf } from '../../../temporal/names.ts';
import { argumentOf } from '../../../temporal/open-runs.ts';
import { read } from '../../../temporal/requests.ts';
import { cannotRetry, type PreparedRetry } from '../../../temporal/retries.ts';
import type { TemporalServer } from '../../../temporal/server.ts';
import { packedRefOf } from '../../interpreter/value-refs.ts';
import { Raw } from '../../json.ts';
import { callsOf, FORMAT, formatOf, isLocalActivity, type Plan, RETRY_FORMAT, stepsIn, TEARDOWN } from '../../plan.ts';
import { heldAs, readPayload } from '../large-values.ts';
import { type Launch, variablesOf } from '../launcher.ts';
import {
  isRunArgument,
  MAX_HELD_BYTES,
  MESSAGES,
  type RunArgument,
  runMemoOf,
  toPayload,
  WORKFLOWS,
} from '../recorded/protocol.ts';
import type * as Released from '../released/retry.ts';
import type { Runs } from '../runs.ts';
import type * as Planner from './planner.ts';
import { StepPaths } from './step-paths.ts';

export interface RetryRequest extends RunReference {
  /** Uses the flow as its file now stands. */
  readonly latest: boolean;
  readonly historyLength: number;
  readonly hasSecrets: () => Promise<boolean>;
}

export interface RetryParts {
  readonly runs: Runs;
  readonly files: FileStore;
  readonly registry: Registry;
  /** The kind of a plan's trigger, if the flow's file still has it. */
  readonly kindOf: (plan: Plan) => string | undefined;
  /** The plan that its trigger now starts, if that is on. */
  readonly activeOf: (plan: Plan) => Plan | undefined;
  /** False once its flow has been torn down. */
  readonly isBaked: (plan: Plan) => boolean;
  /** That trigger as the file now has it. It refuses if there is none. */
  readonly latestOf: (plan: Plan) => Promise<Launch & { event: Schema | undefined }>;
}

/** A history of no more events holds no command, and Temporal may refuse to query it. */
const EVENTS_BEFORE_A_COMMAND = 5;

const REFUSALS = ['CannotRetry', 'ValueExpired'];

const inReleased = helperFor<typeof Released>(new URL('../released/retry.js', import.meta.url));
const inThread = helperFor<typeof Planner>(new URL('./planner.js', import.meta.url));

export async function prepareRetry(parts: RetryParts, request: RetryRequest): Promise<PreparedRetry> {
  const { runs, files, registry } = parts;
  const { id } = request;
  const server = runs.parts.temporal.server();
  const payload = await argumentOf(server, request);
  const failed = payload && (await readPayload<unknown>(payload));
  if (!isRunArgument(failed)) return cannotRetry(id, 'its history does not hold a flow');
  const cause = obstacleIn(
    failed.plan,
    id.startsWith('hook/') || failed.calledBy !== undefined || parts.kindOf(failed.plan) === 'hook',
  );
  if (cause) cannotRetry(id, cause);
  if (!request.latest && Object.keys(failed.variables).length > 1 && !parts.isBaked(failed.plan))
    cannotRetry(id, 'the set-up that it read has been torn down; bake the flow, and retry with --latest');

  const launch = request.latest ? await parts.latestOf(failed.plan) : undefined;
  const { plan } = launch ?? failed;
  const outcomes =
    failed.failed || request.historyLength <= EVENTS_BEFORE_A_COMMAND ? undefined : await outcomesOf(server, request);
  const latest = launch && { plan, event: launch.event, contracts: contractsFor(plan, registry) };
  const pool = poolForBytes(payload!.data!.length + (outcomes?.length ?? 0));
  const store = storeAccessOf(runs.parts.settings);
  const planned = await inReleased(pool, 'withoutReleasedRefs', { argument: payload!.data!, outcomes }, store)
    .then((run) => inThread(pool, 'planRetry', run, latest))
    .catch((error: Error) => (REFUSALS.includes(error.name) ? cannotRetry(id, error.message) : Promise.reject(error)));
  const { progress, variables: given, steps, notes } = planned;
  if (progress.length > MAX_HELD_BYTES)
    cannotRetry(id, `its kept values come to ${formatBytes(progress.length)}, which is more than a run can hold`);
  const found: string[] = [];
  for (const file of planned.files) if ((await files.sizeOf(file)) !== undefined) found.push(file);
  if (found.length < planned.files.length)
    notes.push('an upload of it has expired, so a step that reads the file will fail');
  const lacking = lackingActivity(plan, planned, registry);
  if (lacking) cannotRetry(id, `this host does not serve ${lacking}, which it calls`);

  // It must not overlap the runs that the trigger starts now, even if it had no limit itself.
  const maxRunning = launch?.plan.maxRunning ?? parts.activeOf(plan)?.maxRunning ?? plan.maxRunning;
  if (maxRunning) notes.push('it waits for a place under maxRunning, behind the runs that wait now');

  const commit: PreparedRetry['commit'] = async () => {
    const values = new Map([...given].map(([name, json]) => [name, heldAs(json)]));
    const started = launch ? variablesOf(launch, values.get(failed.plan.trigger!)) : values;
    const variables = Object.fromEntries([...started].map(([name, value]) => [name, packedRefOf(value)]));
    for (const file of found) await files.claim(file, id);
    const argument: RunArgument = {
      ...failed,
      plan: { ...plan, maxRunning, format: Math.max(plan.format, RETRY_FORMAT, formatOf({ steps: [], maxRunning })) },
      line: undefined,
      variables,
      answer: failed.isScheduled ? 'result' : 'report',
      failed: undefined,
      retry: {
        progress: { value: new Raw(progress) },
        hadSecrets: await request.hasSecrets(),
        wasUnrecorded: failed.retry?.wasUnrecorded ?? failed.failed !== undefined,
      },
    };
    const memo = Object.entries(runMemoOf(argument));
    const next = { workflowId: id, workflowType: WORKFLOWS.run, taskQueue: flowQueueOf(argument.service) };
    const payloads = await server.sealArguments([toPayload(argument)], next);
    const fields = await server.seal(memo.map(([, value]) => value));
    const sealedMemo = Object.fromEntries(memo.map(([name], index) => [name, fields[index]!]));
    return { input: { payloads }, memo: { fields: sealedMemo } };
  };
  return { flow: { name: plan.flow, version: plan.version }, steps, notes, commit };
}

function obstacleIn(plan: Plan, answersHook: boolean): string | undefined {
  if (plan.format > FORMAT) return 'a newer release of Riser has run it';
  if (plan.trigger === undefined)
    return `it is a part of the flow's set-up; run that command again, such as "riser bake ${plan.flow}"`;
  if (plan.trigger === TEARDOWN)
    return `it is a part of a teardown; run "riser deactivate --teardown ${plan.flow}" again`;
  if (answersHook)
    return "it answered a hook, whose caller has had the failure and may call again; retry the caller's run";
  const isConversation = stepsIn(plan.steps).some(({ loop }) => loop?.isConversation);
  return isConversation ? "it took a socket's messages, and the connection is gone" : undefined;
}

/** Temporal answers a query of a closed run by having a host replay it, so this works for the runs of any release. */
async function outcomesOf(server: TemporalServer, { id, runId }: RunReference): Promise<Uint8Array> {
  const handle = server.client.workflow.getHandle(id, runId);
  return (await read(server, () => handle.query<Payload>(MESSAGES.outcomes))).data!;
}

function contractsFor({ steps }: Plan, registry: Registry): Map<string, Contract> {
  const names = stepsIn(steps).flatMap(({ action }) => callsOf(action).map(({ target }) => target.activity));
  const served = names.flatMap((name) => registry.find(name)?.activity ?? []);
  return new Map(served.map(({ name, contract }) => [name, contract]));
}

/** The retry would repeat the undone steps only to fail at this one. */
function lackingActivity(plan: Plan, { steps }: Planner.PlannedRetry, registry: Registry): string | undefined {
  const kept = new Set(
    steps.filter(({ step, action }) => action === 'keep' && !step.includes('[')).map(({ step }) => step),
  );
  const calls = [...new StepPaths(plan).steps].flatMap(([path, { action }]) => (kept.has(path) ? [] : callsOf(action)));
  return calls.find(({ target }) => isLocalActivity(target) && !registry.find(target.activity))?.target.activity;
}

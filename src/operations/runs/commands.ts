import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import {
  QueryNotRegisteredError,
  type WorkflowExecutionDescription as DescribedRun,
  type WorkflowHandle,
} from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { CallError, type Failure, isFailure, refuse } from '../../common/failure.ts';
import { MAX_PAYLOAD_BYTES } from '../../common/limits.ts';
import { plainPayload } from '../../envelope/payloads.ts';
import type { TraceContext } from '../../envelope/trace.ts';
import { MESSAGES, WORKFLOWS } from '../../flows/runs/recorded/protocol.ts';
import { AdoptedPayloads, adoptedPluginOf, pluginOf } from '../../host/adopted/payloads.ts';
import { inputTooLarge } from '../../host/dispatcher.ts';
import { keyReused } from '../../host/durable/calls.ts';
import type { Declaration, Registry } from '../../host/registry.ts';
import { jsonIn } from '../../host/shown-payloads.ts';
import type { Activity } from '../../plugins/plugin.ts';
import type { StartedRun } from '../../resources/runs.ts';
import type { Command } from '../../store/audit.ts';
import type { Tracer } from '../../telemetry/tracer.ts';
import { tellsOfStore } from '../../store/store.ts';
import { withTrace } from '../../temporal/headers.ts';
import { excessOf } from '../../temporal/id-limit.ts';
import { idPart } from '../../temporal/names.ts';
import { read, send, unlessStarted } from '../../temporal/requests.ts';
import type { TemporalServer } from '../../temporal/server.ts';
import { decode } from '../../workflows/decode.ts';
import { workflowNamed } from '../listings.ts';
import { isAdopted } from '../queue-guard.ts';
import { type ReaderParts, type RunName, RunReader } from './reader.ts';

interface StartRequest {
  readonly input: Uint8Array;
  readonly id?: string;
  /** Ends the id that the run gets when `id` is not given. */
  readonly key?: string;
  readonly timeoutMs?: number;
  readonly trace?: TraceContext;
}

const ANY_JSON = { relay: true, raw: true, private: false };

/** An id is used once for as long as Temporal keeps its run, so a start can be repeated until its reply arrives. */
export async function startRun(
  parts: ReaderParts & { tracer?: Tracer },
  name: string,
  request: StartRequest,
): Promise<StartedRun> {
  const span = parts.registry.workflows.has(name)
    ? parts.tracer?.serve(`StartWorkflow:${name}`, request.trace)
    : undefined;
  try {
    const run = await startOnce(parts, name, { ...request, trace: span?.trace ?? request.trace });
    span?.end();
    return run;
  } catch (error) {
    span?.end({ code: error instanceof CallError ? error.code : 'internal' });
    throw error;
  }
}

function startOnce(parts: ReaderParts, name: string, request: StartRequest): Promise<StartedRun> {
  const { settings } = parts;
  const { timeoutMs, key = randomUUID() } = request;
  const id = request.id ?? parts.temporal.fitId(`console/${idPart(settings.service)}/${idPart(name)}/${key}`);

  return parts.audit.record({ action: 'workflow.start', target: id, note: name }, async () => {
    const target = workflowTarget(parts.registry, name);
    const server = parts.temporal.server();
    const excess = excessOf("the run's id", id, server.idLimit);
    if (excess) throw new CallError({ code: 'bad-request', message: excess });
    const args = await checkedArguments(server, target, id, request.input);
    if (!target.plugin.descriptor.temporal) withTrace(args[0]!, request.trace);

    const start = (): Promise<{ firstExecutionRunId: string } | undefined> =>
      unlessStarted(
        server.client.workflow.start(name, {
          workflowId: id,
          taskQueue: settings.service,
          args,
          workflowIdReusePolicy: 'REJECT_DUPLICATE',
          workflowExecutionTimeout: timeoutMs,
        }),
      );
    const started = await send(server, start, `repeat it with the id ${id}, which starts no second run`);
    if (started) return { id, runId: started.firstExecutionRunId, started: true };
    const found = await findStarted(parts, id, name, args);
    if (found) return found;
    throw new CallError(
      request.id === undefined ? keyReused(`the run ${id}`) : idTaken(id, 'a run with another input'),
    );
  });
}

/** What a run is started for: a workflow, or an activity that it only calls. */
export type Target = Pick<Declaration, 'plugin'> & { readonly activity?: Activity };

/** An adopted worker's workflow can be started even if it has no contract. */
export function workflowTarget(registry: Registry, name: string): Target {
  const plugin = registry.workflows.has(name) ? undefined : adoptedPluginOf(registry, name);
  return plugin ? { plugin } : workflowNamed(registry, name);
}

/** The arguments of the run `id`. Refuses a bad input while the operator is there to be told, and not only in the run. */
export async function checkedArguments(
  { namespace }: TemporalServer,
  { activity, plugin }: Target,
  id: string,
  input: Uint8Array,
): Promise<Payload[]> {
  if (input.length > MAX_PAYLOAD_BYTES) throw new CallError(inputTooLarge(input.length, MAX_PAYLOAD_BYTES));
  if (plugin.descriptor.temporal)
    return new AdoptedPayloads(plugin, namespace, id).argumentsOf(input, activity?.contract);
  const outcome = await decode(activity!.contract, 'input', input);
  if (isFailure(outcome)) throw new CallError(outcome);
  return [plainPayload(input.length > 0 ? input : '{}')];
}

function idTaken(id: string, by: string): Failure {
  return { code: 'conflict', message: `the id ${JSON.stringify(id)} belongs to ${by}; choose another` };
}

/** The run of a workflow that has an id. Undefined if it has another input. */
async function findStarted(
  parts: ReaderParts,
  id: string,
  workflow: string,
  args: readonly Payload[],
): Promise<StartedRun | undefined> {
  const reader = new RunReader(parts);
  const latest = await reader.describe({ id }).catch((error: CallError) => {
    throw error.code === 'unknown-run' ? new CallError(idTaken(id, 'a run of another service')) : error;
  });
  const firstRunId = latest.raw.workflowExecutionInfo?.firstRunId || latest.runId;
  const first = firstRunId === latest.runId ? latest : await reader.describe({ id, runId: firstRunId });
  if (first.type !== workflow) throw new CallError(idTaken(id, `a run of ${first.type}`));
  const { args: given, payloads } = await reader.beginning(first);
  const input = await payloads.unmaskedInputOf(given, workflow);
  if (!isDeepStrictEqual(input, await payloads.unmaskedInputOf(await parts.temporal.server().seal(args), workflow)))
    return undefined;
  return { id, runId: first.runId, started: false };
}

export function cancelRun(parts: ReaderParts, run: RunName): Promise<void> {
  return command(parts, run, { action: 'workflow.cancel' }, (handle) => handle.cancel());
}

export function terminateRun(parts: ReaderParts, run: RunName, reason: string | undefined): Promise<void> {
  return command(parts, run, { action: 'workflow.terminate', note: reason }, (handle) => handle.terminate(reason));
}

export function signalRun(parts: ReaderParts, run: RunName, signal: string, input: Uint8Array): Promise<void> {
  return command(parts, run, { action: 'workflow.signal', note: signal }, async (handle, described) =>
    handle.signal(signal, ...(await argumentsOf(parts, described, input))),
  );
}

/** A query changes nothing, so it is not in the audit. */
export async function queryRun(parts: ReaderParts, run: RunName, query: string, input: Uint8Array): Promise<unknown> {
  const server = parts.temporal.server();
  const reader = new RunReader(parts);
  const described = await reader.describe(run);
  if (described.type === WORKFLOWS.run && query === MESSAGES.outcomes)
    refuse('bad-request', 'that query is for retries alone, since its answer cannot be masked');
  const args = await argumentsOf(parts, described, input);
  const answer = await read(server, () =>
    server.client.workflow
      .getHandle(run.id, described.runId)
      .query<Payload | undefined, Payload[]>(query, ...args)
      .catch((error: unknown) => {
        if (!(error instanceof QueryNotRegisteredError)) throw error;
        return refuse(tellsOfStore(error.message) ? 'storage-unavailable' : 'bad-request', error.message);
      }),
  );
  const adopted = reader.adoptedOf(described);
  const value = answer && (adopted ? await adopted.valueOf(answer) : jsonIn(answer, 'output'));
  return (await reader.secretsOf(described))?.hide(value) ?? value;
}

function command(
  parts: ReaderParts,
  name: RunName,
  intent: Omit<Command, 'target'>,
  act: (handle: WorkflowHandle, run: DescribedRun) => Promise<unknown>,
): Promise<void> {
  return parts.audit.record({ ...intent, target: name.id }, async () => {
    const server = parts.temporal.server();
    const ended = { code: 'conflict', message: `the run ${JSON.stringify(name.id)} has already ended` } as const;
    const run = await new RunReader(parts).describe(name);
    if (run.closeTime) throw new CallError(ended);
    const handle = server.client.workflow.getHandle(name.id, name.runId);
    await send(server, () => act(handle, run), 'look at the run to see', ended);
  });
}

/** A run whose handler is given something that is not JSON is stuck for good. */
async function argumentsOf(parts: ReaderParts, run: DescribedRun, input: Uint8Array): Promise<Payload[]> {
  if (input.length === 0) return [];
  const isUnknown = run.taskQueue === parts.settings.service && !pluginOf(parts.registry, run.type);
  const refused = isUnknown && parts.registry.entries.find((entry) => !entry.running && isAdopted(entry));
  if (refused) {
    const cause = `the plugin "${refused.name}" is refused, and its converter or codec may be needed to write to this run`;
    refuse('plugin-unavailable', `nothing was sent, since ${cause}`);
  }
  const adopted = new RunReader(parts).adoptedOf(run);
  if (adopted) return adopted.argumentsOf(input);
  const outcome = await decode(ANY_JSON, 'input', input);
  if (isFailure(outcome)) throw new CallError(outcome);
  return [plainPayload(outcome)];
}

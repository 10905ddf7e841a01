// Decides whether a run may be retried, and starts the retry once. What a flow's retry keeps is in `flows/runs/retry/`.
import { randomUUID } from 'node:crypto';
import type { WorkflowExecutionDescription as DescribedRun } from '@temporalio/client';
import { isFailure } from '../../common/failure.ts';
import { readCall } from '../../envelope/payloads.ts';
import type { Flows } from '../../flows/flows.ts';
import { WORKFLOWS } from '../../flows/runs/recorded/protocol.ts';
import { keyPrefixOf } from '../../host/attempts/call-keys.ts';
import type { RunRetry, RunStatus } from '../../resources/runs.ts';
import { type RunStart, startOf } from '../../temporal/history.ts';
import { USED_ID_HEADER } from '../../temporal/names.ts';
import { read } from '../../temporal/requests.ts';
import { headerWith } from '../../temporal/headers.ts';
import { cannotRetry, lastRetryRequest, type PreparedRetry, startRetry } from '../../temporal/retries.ts';
import { decode } from '../../workflows/decode.ts';
import { workflowTarget } from './commands.ts';
import { statusOf } from './listings.ts';
import { type ReaderParts, type RunName, RunReader } from './reader.ts';

interface RetryParts extends ReaderParts {
  readonly flows: () => Promise<Flows | undefined>;
}

interface RetryRequest extends RunName {
  readonly latest: boolean;
  /** A repeat with the same key starts nothing, even if the retry has failed. */
  readonly key?: string;
}

/** A plan changes nothing, so it is not in the audit. */
export function planRetry(parts: RetryParts, request: RetryRequest): Promise<RunRetry> {
  return retry(parts, request, true);
}

export function retryRun(parts: RetryParts, request: RetryRequest): Promise<RunRetry> {
  const note = [request.runId, request.latest && '--latest'].filter(Boolean).join(' ') || undefined;
  return parts.audit.record(
    { action: 'workflow.retry', target: request.id, note },
    () => retry(parts, request, false),
    ({ state }) => (state === 'started' ? 'succeeded' : 'rejected'),
  );
}

async function retry(parts: RetryParts, request: RetryRequest, isDry: boolean): Promise<RunRetry> {
  const { id, key = randomUUID() } = request;
  const server = parts.temporal.server();
  const reader = new RunReader(parts);
  const run = await reader.describe(request);
  const { runId, type: workflow } = run;
  const status = statusIn(run);
  const latest = async (): Promise<NonNullable<RunRetry['retry']>> => {
    const last = await reader.describe({ id });
    return { runId: last.runId, status: statusIn(last) };
  };
  const repeated = async (): Promise<RunRetry> => {
    return { id, runId, workflow, state: 'already-retried', steps: [], notes: [], retry: await latest() };
  };

  const isLatest = (await latest()).runId === runId;
  const lastRequest = await lastRetryRequest(server, id);
  const needsNone = !isLatest || status === 'running' || status === 'completed';
  if (lastRequest !== undefined && (needsNone || lastRequest === key)) return repeated();
  if (!isLatest) cannotRetry(id, 'a later run of that id has taken over');
  if (needsNone) cannotRetry(id, status === 'running' ? 'it is still running' : 'it has completed');
  const parent = run.parentExecution?.workflowId;
  if (parent) cannotRetry(id, `it is a part of the run ${JSON.stringify(parent)}, so retry that one`);

  const start = (await read(server, () => startOf(server, id, runId))) ?? cannotRetry(id, 'its history has expired');
  const prepared =
    workflow === WORKFLOWS.run ? await ofFlow(parts, run, request.latest) : await ofWorkflow(parts, run, start);
  const { flow, steps, notes } = prepared;
  const planned = { id, runId, workflow, flow, steps, notes };
  if (isDry) return { ...planned, state: 'planned' };

  const changes = await prepared.commit();
  // Temporal knows a repeat only by the id's latest run, and preparing may have taken seconds.
  if ((await latest()).runId !== runId) return repeated();
  await startRetry(server, { id, runId }, { ...start, ...changes }, key);
  const isOwn = (await lastRetryRequest(server, id)) === key;
  return isOwn ? { ...planned, state: 'started', retry: await latest() } : repeated();
}

async function ofFlow(parts: RetryParts, run: DescribedRun, latest: boolean): Promise<PreparedRetry> {
  const flows = (await parts.flows()) ?? cannotRetry(run.workflowId, 'this host has no flows');
  const hasSecrets = async (): Promise<boolean> => (await new RunReader(parts).secretsOf(run))?.hasAny === true;
  const { workflowId: id, runId, historyLength } = run;
  return flows.prepareRetry({ id, runId, historyLength, latest, hasSecrets });
}

/** A run that was ended from outside could take nothing back, so its calls keep their keys, as in Temporal's own retry. */
async function ofWorkflow(parts: RetryParts, run: DescribedRun, start: RunStart): Promise<PreparedRetry> {
  const { workflowId: id, runId, type, taskQueue } = run;
  if (taskQueue !== parts.settings.service)
    cannotRetry(id, "it is neither a flow's run nor that of a plugin's workflow");
  const server = parts.temporal.server();
  const { activity, plugin } = workflowTarget(parts.registry, type);
  if (activity && !plugin.descriptor.temporal) {
    const [argument] = await server.unseal(start.input?.payloads ?? []);
    const input = await decode(
      activity.contract,
      'input',
      argument ? readCall(argument).call.payload : new Uint8Array(),
    );
    if (isFailure(input)) cannotRetry(id, `its input does not fit the contract of ${type}: ${input.message}`);
  }

  const keepsKeys = ['terminated', 'timed-out'].includes(statusIn(run));
  const prefix = keepsKeys ? await read(server, () => keyPrefixOf(server, id, runId)) : undefined;
  const { [USED_ID_HEADER]: _, ...fields } = start.header?.fields ?? {};
  if (prefix !== '') fields[USED_ID_HEADER] = headerWith(prefix === undefined ? {} : { prefix });
  const keys = keepsKeys ? 'keep their keys, since it could take nothing back' : 'get new keys';
  const notes = [`${type} starts again with its input, and its calls ${keys}`];
  return { steps: [], notes, commit: () => Promise.resolve({ header: { fields } }) };
}

function statusIn({ raw }: DescribedRun): RunStatus {
  return statusOf(raw.workflowExecutionInfo);
}

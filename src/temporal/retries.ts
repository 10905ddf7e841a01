// Starts an operator's retry: a later run of the same workflow id. Idempotency keys are made from that id, by Riser and
// by other workers, so only under it can a call that may have taken effect be made again with the key that it had.
import { hash } from 'node:crypto';
import { refuse } from '../common/failure.ts';
import { GRPC_STATUS } from '../common/grpc.ts';
import type { RunReference, RunRetry } from '../resources/runs.ts';
import { headerWith } from './headers.ts';
import { type RunStart, startOf } from './history.ts';
import { RETRY_HEADER, textInHeader } from './names.ts';
import { read, send } from './requests.ts';
import { grpcCauseOf, type TemporalServer } from './server.ts';

const ALLOW_DUPLICATE_FAILED_ONLY = 2;

export interface PreparedRetry extends Pick<RunRetry, 'flow' | 'steps' | 'notes'> {
  /** Stores what the retry needs, and gives what its start has in place of the failed run's, sealed. */
  commit(): Promise<Pick<RunStart, 'input' | 'memo' | 'header'>>;
}

export function cannotRetry(id: string, cause: string): never {
  return refuse('conflict', `the run ${JSON.stringify(id)} cannot be retried: ${cause}`);
}

/** The command that started the id's latest run, or the run that this one continues. Undefined unless it is a retry. */
export async function lastRetryRequest(server: TemporalServer, id: string): Promise<string | undefined> {
  const latest = await read(server, () => startOf(server, id));
  const firstRunId = latest?.continuedExecutionRunId && latest.firstExecutionRunId;
  const first = firstRunId ? await read(server, () => startOf(server, id, firstRunId)) : latest;
  return textInHeader(first?.header?.fields?.[RETRY_HEADER], 'request');
}

/**
 * Starts nothing if the id's latest run is open, has succeeded, or is a retry of this run: Temporal takes a start with
 * the request id of that run for a repeat. `lastRetryRequest` then says whose start it was.
 */
export async function startRetry(
  server: TemporalServer,
  { id, runId }: RunReference,
  start: RunStart,
  request: string,
): Promise<void> {
  const { client, namespace, identity } = server;
  const { workflowType, taskQueue, input, memo, retryPolicy, priority } = start;
  const { workflowExecutionTimeout, workflowRunTimeout, workflowTaskTimeout } = start;
  const attributes = Object.entries(start.searchAttributes?.indexedFields ?? {});
  const starting = (): Promise<unknown> =>
    client.workflowService
      .startWorkflowExecution({
        namespace,
        identity,
        workflowId: id,
        requestId: hash('sha256', `retry ${runId}`),
        workflowIdReusePolicy: ALLOW_DUPLICATE_FAILED_ONLY,
        workflowType,
        taskQueue,
        input,
        memo,
        retryPolicy,
        priority,
        workflowExecutionTimeout,
        workflowRunTimeout,
        workflowTaskTimeout,
        searchAttributes: { indexedFields: Object.fromEntries(attributes.filter(([name]) => !isTemporals(name))) },
        header: { fields: { ...start.header?.fields, [RETRY_HEADER]: headerWith({ of: runId, request }) } },
      })
      .catch((error: unknown) => grpcCauseOf(error)?.code === GRPC_STATUS.ALREADY_EXISTS || Promise.reject(error));
  await send(server, starting, `repeat it with the run id ${runId}, which starts no second retry`);
}

/** Temporal sets these anew. It would not name the schedule, which the retry belongs to as well. */
function isTemporals(attribute: string): boolean {
  return /^(?:Temporal(?!Scheduled)|BuildIds$)/.test(attribute);
}

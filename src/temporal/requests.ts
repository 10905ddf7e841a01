import type { History } from '@temporalio/common/proto-utils';
import { CallError, type Failure, type FailureCode } from '../envelope/failure.ts';
import type { Core } from '../host/core.ts';
import { GRPC_RESOURCE_EXHAUSTED, grpcCauseOf, reasonOf, type TemporalServer } from './server.ts';

const GRPC_DEADLINE_EXCEEDED = 4;

export function refuse(code: FailureCode, message: string): never {
  throw new CallError({ code, message });
}

/** The host's Temporal, if it can be reached. */
export function serverOf({ link }: Core): TemporalServer {
  if (!link) return refuse('temporal-unavailable', 'this host has no Temporal, so it has no runs and no schedules');
  if (!link.capabilities) throw new CallError(link.failure);
  return link.server;
}

/** Asks something that changes nothing. A busy server may drop a question for a worker, so silence gets a second try. */
export function read<T>(server: TemporalServer, request: () => Promise<T>, missing?: Failure): Promise<T> {
  const askAgain = (error: unknown): Promise<T> =>
    grpcCauseOf(error)?.code === GRPC_DEADLINE_EXCEEDED ? server.ask(request) : Promise.reject(error);
  return server
    .ask(request)
    .catch(askAgain)
    .catch((error: unknown) => {
      throw errorOf(server, error, missing);
    });
}

/** Sends a command. When no reply comes, Temporal may have carried it out, and `advice` says how to find out. */
export function send<T>(
  server: TemporalServer,
  request: () => Promise<T>,
  advice: string,
  missing?: Failure,
): Promise<T> {
  return server.ask(request).catch((error: unknown) => {
    const known = errorOf(server, error, missing);
    if (known === error || known.status < 500 || grpcCauseOf(error)?.code === GRPC_RESOURCE_EXHAUSTED) throw known;
    const message = `no reply came from Temporal (${reasonOf(error)}), so the command may have taken effect; ${advice}`;
    throw new CallError({ code: 'outcome-unknown', message });
  });
}

function errorOf(server: TemporalServer, error: unknown, missing: Failure | undefined): CallError {
  if (error instanceof CallError) return error;
  return new CallError(missing && isMissing(error) ? missing : server.failureOf(error));
}

// The two ends of a run's history, which a host reads without a worker.

export type HistoryEvent = NonNullable<History['events']>[number];
export type RunStart = NonNullable<HistoryEvent['workflowExecutionStartedEventAttributes']>;

const GRPC_NOT_FOUND = 5;
const CLOSE_EVENT_ONLY = 2;

/** The first event of a run, by default of the workflow's latest. Undefined if there is no such run. */
export async function startOf(
  { client, namespace }: TemporalServer,
  workflowId: string,
  runId?: string,
): Promise<RunStart | undefined> {
  const request = { namespace, execution: { workflowId, runId }, maximumPageSize: 1 };
  const page = await client.workflowService.getWorkflowExecutionHistory(request).catch(ignoringMissing);
  return page?.history?.events?.[0]?.workflowExecutionStartedEventAttributes ?? undefined;
}

/** Waits for the last event of a run, by default of the workflow's latest. Undefined if there is no such run. */
export async function closeEventOf(
  { client, namespace }: TemporalServer,
  workflowId: string,
  runId?: string,
): Promise<HistoryEvent | undefined> {
  const execution = { workflowId, runId };
  const request = { namespace, execution, waitNewEvent: true, historyEventFilterType: CLOSE_EVENT_ONLY };
  try {
    for (;;) {
      const [last] = (await client.workflowService.getWorkflowExecutionHistory(request)).history?.events ?? [];
      if (last) return last;
    }
  } catch (error) {
    return ignoringMissing(error);
  }
}

/** Whether a request failed because Temporal has no such thing, or no longer has. */
export function isMissing(error: unknown): boolean {
  return (error as Error).name === 'WorkflowNotFoundError' || grpcCauseOf(error)?.code === GRPC_NOT_FOUND;
}

export function ignoringMissing(error: unknown): undefined {
  if (!isMissing(error)) throw error;
}

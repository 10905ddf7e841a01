// Sends requests to Temporal, and turns their errors into `CallError`s.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ApplicationFailure } from '@temporalio/common';
import type { temporal } from '@temporalio/proto';
import { CallError, type Failure } from '../common/failure.ts';
import { GRPC_STATUS } from '../common/grpc.ts';
import { isAlreadyStarted } from './connection.ts';
import { grpcCauseOf, reasonOf, TASK_QUEUE_TYPES, type TemporalServer } from './server.ts';

const BUSY_MS = 50;

/** Sends a request that changes nothing. A busy server may drop a query for a worker, so a time-out is retried once. */
export function read<T>(server: TemporalServer, request: () => Promise<T>, missing?: Failure): Promise<T> {
  const askAgain = (error: unknown): Promise<T> =>
    grpcCauseOf(error)?.code === GRPC_STATUS.DEADLINE_EXCEEDED ? server.ask(request) : Promise.reject(error);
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
    const wasRefused = known.status < 500 || grpcCauseOf(error)?.code === GRPC_STATUS.RESOURCE_EXHAUSTED;
    if (known === error || wasRefused) throw known;
    const message = `no reply came from Temporal (${reasonOf(error)}), so the command may have taken effect; ${advice}`;
    throw new CallError({ code: 'outcome-unknown', message });
  });
}

/** Follows the pages of a list. `ask` sends each request, as `read` or `server.ask` does. */
export async function* pagesOf<Page extends { nextPageToken: Uint8Array }>(
  ask: (token: Uint8Array | undefined) => Promise<Page>,
): AsyncGenerator<Page> {
  let token: Uint8Array | undefined;
  do {
    const page: Page = await ask(token);
    yield page;
    token = page.nextPageToken;
  } while (token.length > 0);
}

/** What a start gives, or undefined if its id is taken. */
export function unlessStarted<Handle>(start: Promise<Handle>): Promise<Handle | undefined> {
  return start.catch((error: Error) => (isAlreadyStarted(error) ? undefined : Promise.reject(error)));
}

/**
 * Sends an update to a workflow that ends when it is idle, and starts it if it has. Without `start`, a missing one gives
 * undefined. One that is about to continue as new refuses with the type `busy`, and is asked again.
 */
export async function updateOrStart<Result>(
  update: () => Promise<Result>,
  busy: string,
  start?: () => Promise<unknown>,
): Promise<Result | undefined> {
  for (;;) {
    try {
      return await update();
    } catch (error) {
      if (((error as Error).cause as ApplicationFailure | undefined)?.type === busy) await sleep(BUSY_MS);
      else if (!isMissing(error)) throw error;
      else if (start) await unlessStarted(start());
      else return undefined;
    }
  }
}

export type TaskKind = keyof typeof TASK_QUEUE_TYPES;

/** A queue's pollers and, with `reportStats`, its backlog. */
export function describeQueue(
  server: TemporalServer,
  name: string,
  kind: TaskKind,
  reportStats = true,
): Promise<temporal.api.workflowservice.v1.DescribeTaskQueueResponse> {
  const { client, namespace } = server;
  const request = { namespace, taskQueue: { name }, taskQueueType: TASK_QUEUE_TYPES[kind], reportStats };
  return server.ask(() => client.workflowService.describeTaskQueue(request));
}

/** Whether a request failed because Temporal has no such thing, or no longer has. */
export function isMissing(error: unknown): boolean {
  return (error as Error).name === 'WorkflowNotFoundError' || grpcCauseOf(error)?.code === GRPC_STATUS.NOT_FOUND;
}

export function ignoringMissing(error: unknown): undefined {
  if (!isMissing(error)) throw error;
}

function errorOf(server: TemporalServer, error: unknown, missing: Failure | undefined): CallError {
  if (error instanceof CallError) return error;
  return new CallError(missing && isMissing(error) ? missing : server.failureOf(error));
}

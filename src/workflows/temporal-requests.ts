import { CallError } from '../envelope/call-error.ts';
import type { Failure, FailureCode } from '../envelope/failure.ts';
import type { Core } from '../host/core.ts';
import { isMissing } from '../host/temporal/histories.ts';
import { grpcCauseOf, reasonOf, type TemporalServer } from '../host/temporal/server.ts';

const GRPC_DEADLINE_EXCEEDED = 4;

/** The gRPC statuses by which Temporal says that it has not done what was asked. */
const REFUSALS: Readonly<Record<number, FailureCode>> = {
  3: 'bad-request',
  6: 'conflict',
  7: 'forbidden',
  9: 'conflict',
  16: 'forbidden',
};

export function refuse(code: FailureCode, message: string): never {
  throw new CallError({ code, message });
}

/** The host's Temporal, if it can be reached. */
export function serverOf({ link }: Core): TemporalServer {
  if (!link) return refuse('temporal-unavailable', 'this host has no Temporal, so it has no runs and no schedules');
  if (!link.capabilities) throw unavailable(link.server, link.error);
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
      throw refusalOf(error, missing) ?? unavailable(server, reasonOf(error));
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
    const message = `no reply came from Temporal (${reasonOf(error)}), so the command may have taken effect; ${advice}`;
    throw refusalOf(error, missing) ?? new CallError({ code: 'outcome-unknown', message });
  });
}

function refusalOf(error: unknown, missing: Failure | undefined): CallError | undefined {
  if (error instanceof CallError) return error;
  if (missing && isMissing(error)) return new CallError(missing);
  const status = grpcCauseOf(error)?.code;
  const code = REFUSALS[status ?? 0];
  return code && new CallError({ code, message: `Temporal refused: ${reasonOf(error)}` });
}

function unavailable({ address }: TemporalServer, reason: string | undefined): CallError {
  const message = `Temporal at ${address} cannot be reached: ${reason}`;
  return new CallError({ code: 'temporal-unavailable', message, retryAfterMs: 1000 });
}

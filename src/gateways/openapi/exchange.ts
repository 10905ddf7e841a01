import { setMaxListeners } from 'node:events';
import { createRequire } from 'node:module';
import type { Agent, Dispatcher } from 'undici';
import { answerTooLarge } from '../relay/failures.ts';

export interface Request {
  readonly origin: string;
  readonly method: string;
  /** Sent as it is, with its query. */
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string | Buffer;
}

export interface Response {
  readonly status: number;
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  readonly body: Buffer;
}

export interface Limits {
  readonly onAbort: (listener: (reason: Error) => void) => void;
  readonly maxBytes: number;
  /** `maxBytes` as the user wrote it. */
  readonly maxAnswer: string;
}

let agent: Agent | undefined;

/** One request and its whole answer, on a connection that is kept for the next. Only an abort limits its time. */
export function exchange(request: Request, limits: Limits): Promise<Response> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    let head: Omit<Response, 'body'>;
    let running: Dispatcher.DispatchController | undefined;
    let failure: Error | undefined;
    const fail = (error: Error): void => {
      reject((failure ??= error));
      running?.abort(failure);
    };
    limits.onAbort(fail);

    (agent ??= createAgent()).dispatch(request, {
      onRequestStart(controller) {
        running = controller;
        if (failure) controller.abort(failure);
      },
      onResponseStart(_controller, status, headers) {
        head = { status, headers };
      },
      onResponseData(_controller, chunk) {
        size += chunk.length;
        if (size > limits.maxBytes) fail(answerTooLarge(limits));
        else chunks.push(chunk);
      },
      onResponseEnd() {
        running = undefined;
        resolve({
          status: head.status,
          headers: head.headers,
          body: chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks),
        });
      },
      onResponseError(_controller, cause) {
        running = undefined;
        fail(new Error(`the request to ${request.origin} failed`, { cause }));
      },
    });
  });
}

export function onAbortOf(signal: AbortSignal): Limits['onAbort'] {
  // A document may be many requests, each of which listens.
  setMaxListeners(0, signal);
  return (listener) => {
    if (signal.aborted) listener(signal.reason as Error);
    else signal.addEventListener('abort', () => listener(signal.reason as Error));
  };
}

export function headerOf({ headers }: Response, name: string): string | undefined {
  const value = headers[name];
  return Array.isArray(value) ? value[0] : value;
}

export async function closeConnections(): Promise<void> {
  await agent?.destroy();
}

/** The library is loaded by the first request, which a start from a file never makes. */
function createAgent(): Agent {
  const undici = createRequire(import.meta.url)('undici') as { Agent: typeof Agent };
  return new undici.Agent({ headersTimeout: 0, bodyTimeout: 0 });
}

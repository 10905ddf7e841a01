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
  readonly signal: AbortSignal;
  readonly maxBytes: number;
  /** `maxBytes` as the user wrote it. */
  readonly maxAnswer: string;
}

let agent: Agent | undefined;

/** One request and its whole answer, on a connection that is kept for the next. Only the signal limits its time. */
export function exchange(request: Request, limits: Limits): Promise<Response> {
  const { signal } = limits;
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    let head: Omit<Response, 'body'>;
    let running: Dispatcher.DispatchController | undefined;
    const fail = (error: Error): void => {
      signal.removeEventListener('abort', abort);
      reject(error);
      running?.abort(error);
    };
    const abort = (): void => fail(signal.reason as Error);
    signal.addEventListener('abort', abort);

    (agent ??= createAgent()).dispatch(request, {
      onRequestStart(controller) {
        running = controller;
        if (signal.aborted) abort();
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
        signal.removeEventListener('abort', abort);
        resolve({ status: head.status, headers: head.headers, body: Buffer.concat(chunks, size) });
      },
      onResponseError(_controller, cause) {
        running = undefined;
        fail(new Error(`the request to ${request.origin} failed`, { cause }));
      },
    });
  });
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

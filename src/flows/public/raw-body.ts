import type { IncomingMessage } from 'node:http';
import { CallError } from '../../envelope/call-error.ts';
import { readBody } from '../../host/http-body.ts';

/** Rejects with a `CallError` as soon as the limit is passed, or the caller leaves. */
export function rawBody(request: IncomingMessage, limit: number): Promise<Buffer> {
  return new Promise((resolve, reject) =>
    readBody(request, limit, resolve, (failure) => reject(new CallError(failure))),
  );
}

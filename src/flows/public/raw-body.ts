import type { IncomingMessage } from 'node:http';
import { CallError } from '../../envelope/call-error.ts';
import type { Release } from '../../host/byte-budget.ts';
import { readBody } from '../../host/http-body.ts';

/** A body that has been read, and its room in the port's budget. */
export interface HeldBody {
  readonly bytes: Buffer;
  readonly release: Release;
}

/** Rejects with a `CallError` as soon as the limit is passed, or the caller leaves. */
export function rawBody(request: IncomingMessage, limit: number): Promise<HeldBody> {
  return new Promise((resolve, reject) =>
    readBody(
      request,
      limit,
      (bytes, release) => resolve({ bytes, release }),
      (failure) => reject(new CallError(failure)),
    ),
  );
}

import type { IncomingMessage } from 'node:http';
import { CallError } from '../../envelope/call-error.ts';
import { inputTooLarge } from '../../host/dispatcher.ts';

export const NO_BODY: Buffer = Buffer.alloc(0);

/** Throws a `CallError` for a request that announces more than the limit. False when it has no body. */
export function hasBody({ headers }: IncomingMessage, limit: number): boolean {
  const length = Number(headers['content-length'] ?? 0);
  if (length > limit) throw new CallError(inputTooLarge(length, limit));
  return length > 0 || headers['transfer-encoding'] !== undefined;
}

/** Rejects with a `CallError` as soon as the limit is passed, or the caller leaves. */
export function readBytes(request: IncomingMessage, limit: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    watchSize(request, limit, reject, (chunk) => chunks.push(chunk));
    request.on('end', () => resolve(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks)));
  });
}

/** Sets the body flowing. What comes after the limit is thrown away. */
export function watchSize(
  request: IncomingMessage,
  limit: number,
  fail: (error: CallError) => void,
  take?: (chunk: Buffer) => void,
): void {
  const onLeft = (): void => fail(new CallError({ code: 'cancelled', message: 'the caller closed the connection' }));
  if (request.destroyed) return onLeft();
  let size = 0;
  request.on('error', onLeft).on('data', (chunk: Buffer) => {
    size += chunk.length;
    if (size <= limit) take?.(chunk);
    else if (size - chunk.length <= limit) fail(new CallError(inputTooLarge(undefined, limit)));
  });
}

import { createHash } from 'node:crypto';
import type { FastifyRequest } from 'fastify';

/**
 * The same for every repeat of a command: one with the same `Idempotency-Key`, address and body. Undefined without a
 * key. It is written as a UUID, as Temporal's request ids are.
 */
export function requestIdOf({ headers, url, body }: FastifyRequest): string | undefined {
  const key = headers['idempotency-key'];
  if (!key) return undefined;
  const digest = createHash('sha256')
    .update(JSON.stringify([key, url]))
    .update((body as Buffer | undefined) ?? '');
  return digest.digest('hex').replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}

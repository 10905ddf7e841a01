import { createHash, hash } from 'node:crypto';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type * as z from 'zod';
import { readJson, writeJson } from '../../common/exact-json.ts';
import { refuse } from '../../envelope/failure.ts';
import { DIGITS, writeWithDigits } from '../../schema/digits.ts';
import type { ApiParts } from '../parts.ts';

/** One request of an operator, as its handler sees it. */
export interface Exchange {
  readonly parts: ApiParts;
  readonly params: { readonly name: string; readonly id: string };
  readonly body: Uint8Array;
  readonly reply: FastifyReply;
  /** The query string, or the body, read by a format. */
  readonly queryAs: <T>(format: z.ZodType<T>) => T;
  readonly bodyAs: <T>(format: z.ZodType<T>) => T;
}

/** Gives the body of the answer, or nothing for a 204. */
export type Handler = (exchange: Exchange) => unknown;

/** Every answer to a GET has an ETag, so a page that polls is sent only what has changed. */
export async function exchange(
  parts: ApiParts,
  request: FastifyRequest,
  reply: FastifyReply,
  handler: Handler,
): Promise<FastifyReply> {
  const body = (request.body as Buffer | undefined) ?? Buffer.alloc(0);
  const answer = await handler({
    parts,
    params: request.params as Exchange['params'],
    body,
    reply,
    queryAs: (format) => checked(format, { ...(request.query as object) }, 'the query'),
    bodyAs: (format) => checked(format, jsonOf(body), 'the body'),
  });
  if (answer === undefined) return reply.code(204).send();

  const held = writeJson(answer);
  const json = held.includes(`"${DIGITS}"`) ? writeWithDigits(answer) : held;
  reply.type('application/json').header('x-content-type-options', 'nosniff');
  if (request.method !== 'GET') return reply.send(json);
  // A handler's own ETag is a revision, which stays while times and counts move on.
  if (reply.hasHeader('etag')) return reply.header('cache-control', 'no-store').send(json);
  const etag = `"${hash('sha256', json, 'base64url').slice(0, 22)}"`;
  reply.headers({ etag, 'cache-control': 'private, no-cache' });
  return request.headers['if-none-match'] === etag ? reply.code(304).send() : reply.send(json);
}

function jsonOf(body: Buffer): unknown {
  try {
    return readJson(body.toString() || '{}');
  } catch {
    return refuse('bad-request', 'the body is not valid JSON');
  }
}

function checked<T>(format: z.ZodType<T>, value: unknown, where: string): T {
  const { data, error } = format.safeParse(value);
  const faults = error?.issues.map(({ path, message }) => `${path.join('.') || where}: ${message}`);
  return faults ? refuse('bad-request', faults.join('; ')) : (data as T);
}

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

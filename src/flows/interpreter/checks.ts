// What the compiler cannot know of a value that has no contract is checked here, when a step uses it.
import { isObject } from '../../common/json.ts';
import { parseDuration } from '../../common/quantities.ts';
import { unwrap } from '../json.ts';
import type { Loop } from '../plan.ts';
import type { ReplyHead } from './environment.ts';
import { itemsOf } from './value-refs.ts';

/** A step failed before it did anything: an expression failed, or gave what the step cannot use. */
export class ExpressionError extends Error {}

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[\t\x20-\x7e\x80-\xff]*$/;
const FRAMING_HEADER = /^(?:content-length|transfer-encoding|connection)$/i;

export function asCondition(wrapped: unknown): boolean {
  const value = unwrap(wrapped);
  if (typeof value !== 'boolean') throw new ExpressionError('when must be true or false');
  return value;
}

export function asItems(value: unknown, { maxItems }: Loop): readonly unknown[] {
  const items = itemsOf(value);
  if (!items) throw new ExpressionError('forEach must be a list or a map');
  if (items.length <= maxItems) return items;
  throw tooManyItems(items.length, maxItems);
}

export function tooManyItems(count: number, maxItems: number): ExpressionError {
  return new ExpressionError(`forEach has ${count} items, and maxItems is ${maxItems}`);
}

export function asMilliseconds(wrapped: unknown): number {
  const value = unwrap(wrapped);
  // A duration that has run out, such as the time until a past moment, is no wait.
  const ms = typeof value === 'string' ? (value.startsWith('-') ? 0 : parseDuration(value)) : undefined;
  if (ms === undefined) throw new ExpressionError('sleep must be a duration, such as 10s');
  return ms;
}

export function asReplyHead(wrapped: unknown): ReplyHead {
  const { status, headers, event, id } = unwrap(wrapped) as Record<string, unknown>;
  return {
    status: status === undefined ? undefined : asStatus(unwrap(status)),
    headers: headers === undefined ? undefined : asHeaders(unwrap(headers)),
    event: event === undefined ? undefined : asLine(event, 'reply.event'),
    id: id === undefined ? undefined : asLine(id, 'reply.id'),
  };
}

function asStatus(status: unknown): number {
  if (typeof status === 'number' && Number.isInteger(status) && status >= 200 && status <= 599) return status;
  throw new ExpressionError('reply.status must be a whole number from 200 to 599');
}

function asHeaders(headers: unknown): Record<string, string> {
  if (!isObject(headers)) throw new ExpressionError('reply.headers must be a map');
  const entries = Object.entries(headers).map(([name, value]) => {
    if (!HEADER_NAME.test(name) || FRAMING_HEADER.test(name)) {
      throw new ExpressionError(`reply.headers cannot set ${JSON.stringify(name)}`);
    }
    return [name.toLowerCase(), asLine(value, `reply.headers.${name}`)];
  });
  return Object.fromEntries(entries) as Record<string, string>;
}

function asLine(wrapped: unknown, where: string): string {
  const value = unwrap(wrapped);
  const text = typeof value === 'number' || typeof value === 'boolean' ? String(value) : value;
  if (typeof text === 'string' && HEADER_VALUE.test(text)) return text;
  throw new ExpressionError(`${where} must be one line of Latin-1 text`);
}

/** An event's key. An empty one is a field that was left out, and would match the runs of other customers. */
export function asKey(wrapped: unknown): string {
  const value = unwrap(wrapped);
  const key = typeof value === 'number' || typeof value === 'bigint' ? String(value) : value;
  if (typeof key === 'string' && key !== '') return key;
  throw new ExpressionError('key must be a number, or text that is not empty');
}

// What `reply.file` takes: a reference to an upload, or bytes, which a run holds as base64.
import { isObject } from '../../common/json.ts';
import { Raw, unwrap } from '../json.ts';
import { asReplyHead, ExpressionError } from './checks.ts';
import type { ReplyHead } from './environment.ts';
import { DeferredValue } from './value-refs.ts';

/** It has one of `id` and `base64`. */
export interface ReplyFile {
  readonly id?: string;
  readonly base64?: string;
  readonly name?: string;
  readonly type?: string;
}

/** Such text is base64url too. */
const LIKE_AN_ID = /^\d{13}-[\da-f]{8}-[\da-f-]{27}$/;

/** A larger file is checked by the host that sends it, in a helper thread. */
const MAX_CHECKED_BYTES = 256 * 1024;

/** The head of a reply that sends a file. Throws if `body` is none. */
export function fileHeadOf(head: unknown, body: unknown): ReplyHead {
  if (!(body instanceof DeferredValue || (body instanceof Raw && body.size > MAX_CHECKED_BYTES))) asReplyFile(body);
  return { ...asReplyHead(head), isFile: true };
}

export function asReplyFile(wrapped: unknown): ReplyFile {
  const value = unwrap(wrapped);
  if (typeof value === 'string') return { base64: asBase64(value) };
  const [id, base64, name, type] = ['id', 'base64', 'name', 'type'].map((key) => {
    const member = isObject(value) ? (unwrap(value[key]) ?? undefined) : undefined;
    if (member === undefined || typeof member === 'string') return member;
    throw new ExpressionError(`the ${key} of the reply's file must be text`);
  });
  if ((id === undefined) === (base64 === undefined))
    throw new ExpressionError(
      "the reply's file must be an upload, base64 text, or an object with one of id and base64",
    );
  return { id, base64: base64 && asBase64(base64), name, type };
}

/** Node would pass over what is not base64, and send other bytes than were meant. */
function asBase64(text: string): string {
  if (LIKE_AN_ID.test(text)) throw new ExpressionError("the reply's file is an upload's id; give it as { id: … }");
  const bare = text.replace(/[\r\n]/g, '').replace(/==?$/, '');
  if (/[^\w+/-]/.test(bare) || bare.length % 4 === 1) throw new ExpressionError("the reply's file is not base64");
  return text;
}

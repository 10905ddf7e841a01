// Makes the upstream's answer that a handler has attached to an error fit to leave the thread.
import { isObject } from '../../../common/json.ts';
import { formsOf, TextMasker } from '../../../common/masking.ts';
import type { Upstream } from '../../../common/upstream.ts';
import { attachedUpstream } from '../../author/errors.ts';

/** As JSON. Temporal keeps both in the history, for each failed item of a loop. */
const MAX_BODY_BYTES = 32 * 1024;
const MAX_HEADERS_BYTES = 8 * 1024;

const HALF_A_PAIR = /[\uD800-\uDBFF]$/;

interface Limits {
  readonly text: number;
  readonly items: number;
  readonly fields: number;
  readonly depth: number;
}

/** Tried in turn. A value that is too large keeps its shape, so that a caller still finds the field that it branches on. */
const LIMITS: readonly Limits[] = [
  { text: Infinity, items: Infinity, fields: Infinity, depth: 32 },
  { text: 4000, items: 100, fields: 200, depth: 16 },
  { text: 500, items: 10, fields: 100, depth: 8 },
  { text: 100, items: 2, fields: 40, depth: 4 },
  { text: 100, items: 2, fields: 10, depth: 1 },
];

export function shownUpstream(thrown: unknown, secrets: readonly string[]): Upstream | undefined {
  const attached = attachedUpstream(thrown);
  if (!attached) return undefined;
  const { status, code } = attached.upstream;
  const masker = new TextMasker(formsOf([...secrets, ...attached.secrets]));
  const headers = fitted(attached.upstream.headers, MAX_HEADERS_BYTES, masker);
  const body = fitted(attached.upstream.body, MAX_BODY_BYTES, masker);
  return {
    status,
    ...(code !== undefined && { code }),
    headers: headers.value as Upstream['headers'],
    body: body.value,
    ...((headers.isCut || body.isCut) && { truncated: true }),
  };
}

function fitted(whole: unknown, maxBytes: number, masker: TextMasker): { value: unknown; isCut: boolean } {
  for (const limits of LIMITS) {
    const copy = copyWithin(whole, limits, masker);
    if (Buffer.byteLength(JSON.stringify(copy.value)) <= maxBytes) return copy;
  }
  return { value: {}, isCut: true };
}

/** A text is masked before it is cut, or the start of a secret could stay. */
function copyWithin(whole: unknown, limits: Limits, masker: TextMasker): { value: unknown; isCut: boolean } {
  let isCut = false;
  const first = <Part>(parts: { length: number; slice(from: number, to: number): Part }, most: number): Part => {
    isCut ||= parts.length > most;
    return parts.slice(0, most);
  };
  const textOf = (text: string): string => first(masker.maskText(text), limits.text).replace(HALF_A_PAIR, '');
  const copy = (value: unknown, depth: number): unknown => {
    if (typeof value === 'string' || typeof value === 'bigint') return textOf(String(value));
    if (typeof value === 'number' || typeof value === 'boolean') return masker.maskIn(value);
    const isTooDeep = depth >= limits.depth;
    if (Array.isArray(value)) return first(value, isTooDeep ? 0 : limits.items).map((item) => copy(item, depth + 1));
    if (!isObject(value)) return null;
    const fields = first(Object.entries(value), isTooDeep ? 0 : limits.fields);
    return Object.fromEntries(fields.map(([name, member]) => [textOf(name), copy(member, depth + 1)]));
  };
  return { value: copy(whole, 0), isCut };
}

// Resolves the value references of large-values.ts, in a helper thread.
import { hash } from 'node:crypto';
import type { Payload } from '@temporalio/common';
import { canonical, isObject, mapMembers } from '../../common/json.ts';
import type { StoreAccess } from '../../store/open.ts';
import { evaluate } from '../cel/evaluate.ts';
import { asReplyFile, type ReplyFile } from '../interpreter/reply-file.ts';
import { itemsOf, type Metadata, type ValueRef, writeInput, type WrittenInput } from '../interpreter/value-refs.ts';
import { packed, partsOf } from '../json-parts.ts';
import { asText, bytesOf, jsonOf, parseValue, plainCopy, Raw, textOf, unwrap } from '../json.ts';
import type { Target } from '../plan.ts';
import { idAt } from '../triggers/event-schema.ts';
import { toPayload } from './recorded/protocol.ts';
import { withReleasedValues } from './released/references.ts';

/** A value reference whose values in memory are JSON. One with a `key` is kept for a while, and may then come without its JSON. */
export type SentRef = ValueRef<{ readonly json: Uint8Array | string | undefined; readonly key?: string }>;

export interface Source {
  readonly ref: SentRef;
  /** Set if it holds a `ReleasedRef`. */
  readonly store?: StoreAccess;
}

/** How much JSON the thread keeps for later requests. */
const KEPT_BYTES = 4 * 1024 * 1024;
const FORGOTTEN_KEYS = 100;

/** More than any plan has. */
const MAX_MESSAGE_LENGTH = 2 * 1024 * 1024;

interface Held {
  readonly value: Raw;
  /** The last reference that read it. */
  usedBy: Source;
}

/** By key, the least recently used first. */
const held = new Map<string, Held>();
let forgotten: string[] = [];

export async function workOut(source: Source): Promise<Uint8Array> {
  return bytesOf(jsonOf(await valueOf(source)));
}

/** The large `value`s in some JSON are what `readPayload` is not to parse. Undefined if too much would be left. */
export function withSpans(json: Uint8Array): Payload | undefined {
  const pack = (part: unknown): unknown =>
    isObject(part) && 'value' in part ? { ...part, value: packed(part.value) } : mapMembers(part, pack);
  const message = pack(parseValue(asText(json)));
  return partsOf(message).texts.join('').length > MAX_MESSAGE_LENGTH ? undefined : toPayload(message);
}

export async function inputFor(source: Source, target: Target, given?: Metadata): Promise<WrittenInput<Uint8Array>> {
  const { json, metadata } = writeInput(target, await valueOf(source), given);
  return { json: bytesOf(json), metadata };
}

export async function itemsIn(source: Source, most: number): Promise<{ count?: number; texts?: string[] }> {
  const items = itemsOf(await valueOf(source));
  return { count: items?.length, texts: items && items.length <= most ? items.map(textOf) : undefined };
}

export async function identify(source: Source): Promise<string[]> {
  return identitiesOf(await valueOf(source));
}

/** The digest of each item. Equal items are numbered. */
export function identitiesOf(list: unknown): string[] {
  const seen = new Map<string, number>();
  return (itemsOf(list) ?? []).map((item) => {
    const digest = hash('sha256', canonical(plainCopy(item)), 'base64url').slice(0, 16);
    seen.set(digest, (seen.get(digest) ?? 0) + 1);
    return `${digest}${seen.get(digest)}`;
  });
}

export async function idsAt(source: Source, paths: readonly string[]): Promise<(string | undefined)[]> {
  const value = unwrap(await valueOf(source));
  return paths.map((path) => idAt(value, path));
}

export async function fileIn(source: Source): Promise<ReplyFile & { bytes: Uint8Array | undefined }> {
  const { base64, ...file } = asReplyFile(await valueOf(source));
  return { ...file, bytes: base64 === undefined ? undefined : Buffer.from(base64, 'base64') };
}

export async function valueOf(source: Source): Promise<unknown> {
  const open = (part: SentRef | ValueRef): unknown => {
    if ('value' in part) return part.value;
    if ('list' in part) return part.list.map(open);
    if ('tree' in part) return evaluate(part.tree, new Map(part.variables.map(([name, each]) => [name, open(each)])));
    if (!('json' in part)) throw new Error('a stored value cannot be read here');
    return part.key === undefined ? new Raw(part.json!) : hold(part.key, part.json, source);
  };
  const { ref, store } = source;
  try {
    return open(store ? ((await withReleasedValues(ref, store)) as SentRef) : ref);
  } finally {
    forgetAllBut(source);
  }
}

function hold(key: string, json: Uint8Array | string | undefined, usedBy: Source): Raw {
  const value = held.get(key)?.value ?? (json === undefined ? undefined : new Raw(json));
  if (!value) throw Object.assign(new Error('the value must be sent again'), { name: 'ValueNotHeld' });
  held.delete(key);
  held.set(key, { value, usedBy });
  return value;
}

/** A very large value is kept only once it has been asked for twice, as by the items of a loop. */
function forgetAllBut(source: Source): void {
  let bytes = 0;
  for (const [key, { value, usedBy }] of [...held].reverse()) {
    bytes += value.json.length;
    if (bytes <= KEPT_BYTES || (usedBy === source && forgotten.includes(key))) continue;
    held.delete(key);
    forgotten = [key, ...forgotten.slice(0, FORGOTTEN_KEYS)];
  }
}

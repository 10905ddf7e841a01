// Resolves the value references of large-values.ts, in a helper thread.
import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { canonical } from '../../common/json.ts';
import { lazy } from '../../common/memo.ts';
import { storedPath } from '../../store/paths.ts';
import { evaluate } from '../cel/evaluate.ts';
import { asReplyFile, type ReplyFile } from '../interpreter/reply-file.ts';
import { itemsOf, type Metadata, type ValueRef, writeInput, type WrittenInput } from '../interpreter/value-refs.ts';
import { bytesOf, jsonOf, parseValue, plainCopy, Raw, textOf, unwrap } from '../json.ts';
import type { Target } from '../plan.ts';
import { idAt } from '../triggers/event-schema.ts';

/** A value reference whose values in memory are JSON. One with a `key` is kept for a while, and may then come without its JSON. */
export type SentRef = ValueRef<{ readonly json: Uint8Array | string | undefined; readonly key?: string }>;

export interface Source {
  readonly ref: SentRef;
  /** The folder of the stored values. */
  readonly dir: string | undefined;
}

/** How much JSON the thread keeps for later requests. */
const KEPT_BYTES = 4 * 1024 * 1024;
const FORGOTTEN_KEYS = 100;

interface Held {
  readonly value: Raw;
  readonly items: () => readonly unknown[] | undefined;
  /** The last reference that read it. */
  usedBy: Source;
}

/** By key or id, the least recently used first. */
const held = new Map<string, Held>();
let forgotten: string[] = [];

export function workOut(source: Source): { json: Uint8Array; items: number | undefined } {
  const value = valueOf(source);
  return { json: bytesOf(jsonOf(value)), items: itemsOf(value)?.length };
}

export function inputFor(source: Source, target: Target, given?: Metadata): WrittenInput<Uint8Array> {
  const { json, metadata } = writeInput(target, valueOf(source), given);
  return { json: bytesOf(json), metadata };
}

export function itemsIn(source: Source, most: number): { count?: number; texts?: string[] } {
  const items = itemsOf(valueOf(source));
  return { count: items?.length, texts: items && items.length <= most ? items.map(textOf) : undefined };
}

/** The digest of each item. Equal items are numbered. */
export function identify(source: Source): string[] {
  const seen = new Map<string, number>();
  return (itemsOf(valueOf(source)) ?? []).map((item) => {
    const digest = hash('sha256', canonical(plainCopy(item)), 'base64url').slice(0, 16);
    seen.set(digest, (seen.get(digest) ?? 0) + 1);
    return `${digest}${seen.get(digest)}`;
  });
}

export function idsAt(source: Source, paths: readonly string[]): (string | undefined)[] {
  const value = unwrap(valueOf(source));
  return paths.map((path) => idAt(value, path));
}

export function fileIn(source: Source): ReplyFile & { bytes: Uint8Array | undefined } {
  const { base64, ...file } = asReplyFile(valueOf(source));
  return { ...file, bytes: base64 === undefined ? undefined : Buffer.from(base64, 'base64') };
}

function valueOf(source: Source): unknown {
  const read = (id: string): Buffer => readFileSync(storedPath(source.dir ?? '', id) ?? '');
  const open = (part: SentRef | ValueRef): unknown => {
    if ('value' in part) return part.value;
    if ('list' in part) return part.list.map(open);
    if ('tree' in part) return evaluate(part.tree, new Map(part.variables.map(([name, each]) => [name, open(each)])));
    if ('pieces' in part) return open(parseValue(Buffer.concat(part.pieces.map(read)).toString()) as ValueRef);
    if ('json' in part)
      return part.key === undefined ? new Raw(part.json!) : hold(part.key, () => part.json, source).value;
    const { value, items } = hold(part.stored, () => read(part.stored), source);
    return part.item === undefined ? value : items()?.[part.item];
  };
  try {
    return open(source.ref);
  } finally {
    forgetAllBut(source);
  }
}

function hold(key: string, load: () => Uint8Array | string | undefined, usedBy: Source): Held {
  let entry = held.get(key);
  if (!entry) {
    const json = load();
    if (json === undefined) throw Object.assign(new Error('the value must be sent again'), { name: 'ValueNotHeld' });
    const value = new Raw(json);
    entry = { value, items: lazy(() => itemsOf(value)), usedBy };
  }
  held.delete(key);
  held.set(key, Object.assign(entry, { usedBy }));
  return entry;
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

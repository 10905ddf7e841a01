// The main thread neither parses a large value nor evaluates an expression over one. It holds the value as `Raw` JSON,
// passes it on as bytes, and has a helper thread do all that looks into it. To and from a recorded run it travels in an
// ordinary payload, which says where its large parts are.
import type { Payload } from '@temporalio/common';
import { helperFor, type HelperPool, poolForBytes } from '../../common/helper-threads.ts';
import type { Settings } from '../../settings/settings.ts';
import { fileIdsIn } from '../../store/file-ids.ts';
import { type FileStore } from '../../store/files.ts';
import { storeAccessOf } from '../../store/open.ts';
import type { Metadata, ValueRef } from '../interpreter/value-refs.ts';
import { jsonAround, partsOf } from '../json-parts.ts';
import { asText, bytesOf, jsonOf, LARGE_BYTES, parseValue, Raw } from '../json.ts';
import type { Target } from '../plan.ts';
import type * as Thread from './large-values-thread.ts';
import { fromPayload, hasSpans } from './recorded/protocol.ts';

/** A caller can write any number of ids into an event. The sweeper finds the rest in the run's history. */
const MAX_CLAIMS = 20;

const inThread = helperFor<typeof Thread>(new URL('./large-values-thread.js', import.meta.url));

/** Values never change, so what is known of one can be kept. */
const sizes = new WeakMap<object, number>();
const keys = new WeakMap<object, string>();
let lastKey = 0;

type Written = Awaited<ReturnType<typeof Thread.inputFor>>;

/** About the size of a value's JSON. */
export function sizeOf(value: unknown): number {
  if (value instanceof Raw) return value.size;
  if (typeof value === 'string') return value.length;
  if (typeof value !== 'object' || value === null) return 4;
  let size = sizes.get(value);
  if (size !== undefined) return size;
  size = Object.entries(value).reduce((total, [key, member]) => total + key.length + sizeOf(member), 2);
  if (size > LARGE_BYTES / 16) sizes.set(value, size);
  return size;
}

export function isLarge(value: unknown): boolean {
  return sizeOf(value) > LARGE_BYTES;
}

/** `jsonOf`, which copies the `Raw` parts of a large value in as they are. */
export function joinedJson(value: unknown): Uint8Array {
  return bytesOf(isLarge(value) ? jsonAround(value, 0) : jsonOf(value));
}

/** The value of JSON from a thread: parsed if it is small, and else `Raw`. */
export function heldAs(json: Uint8Array): unknown {
  return json.length > LARGE_BYTES ? new Raw(json) : parseValue(asText(json));
}

/**
 * `fromPayload`, also for a large payload that does not say where its large parts are, as a hook's argument does not.
 * One that is a large value itself is given as a `Raw`.
 */
export async function readPayload<T>(payload: Payload): Promise<T> {
  const json = payload.data;
  if (!json || json.length <= LARGE_BYTES || hasSpans(payload)) return fromPayload(payload);
  const rewritten = await inThread(poolForBytes(json.length), 'withSpans', json);
  return rewritten ? fromPayload(rewritten) : (new Raw(json) as T);
}

/** `readPayload`, for a payload that any client may have written. Undefined if it is not JSON. */
export async function messageIn(payload: Payload | undefined): Promise<unknown> {
  if (!payload) return undefined;
  return readPayload(payload).catch((error: Error) =>
    error.name === 'DecodeError' ? undefined : Promise.reject(error),
  );
}

/** The value of a reference. This and the next two need `settings` if it may hold a `ReleasedRef`. */
export async function valueOf(ref: ValueRef, settings?: Settings): Promise<unknown> {
  if ('value' in ref) return ref.value;
  return heldAs(await send(ref, settings, (pool, source) => inThread(pool, 'workOut', source)));
}

/** `writeInput`, of a reference. */
export function inputFor(target: Target, ref: ValueRef, metadata?: Metadata, settings?: Settings): Promise<Written> {
  return send(ref, settings, (pool, source) => inThread(pool, 'inputFor', source, target, metadata));
}

/** As `RunEnvironment.identify`. */
export function identify(list: ValueRef, settings: Settings): Promise<string[]> {
  return send(list, settings, (pool, source) => inThread(pool, 'identify', source));
}

/** What a loop would go through: how many items, and unless they are more than `most`, each of them. */
export async function itemsIn(value: unknown, most: number): Promise<{ count?: number; items?: Raw[] }> {
  const { count, texts } = await send({ value }, undefined, (pool, source) => inThread(pool, 'itemsIn', source, most));
  return { count, items: texts?.map((text) => new Raw(text)) };
}

/** The fields at some paths of a value, as `idAt` gives them. */
export function idsAt(value: unknown, paths: readonly string[]): Promise<(string | undefined)[]> {
  return send({ value }, undefined, (pool, source) => inThread(pool, 'idsAt', source, paths));
}

/** `asReplyFile`, with its base64 decoded. */
export function fileIn(value: unknown): ReturnType<typeof Thread.fileIn> {
  return send({ value }, undefined, (pool, source) => inThread(pool, 'fileIn', source));
}

/** Names a run in the claims on the files in a value's small parts, so that a sweep finds it before Temporal lists it. */
export async function claimFilesIn(value: unknown, run: string, files: FileStore): Promise<void> {
  for (const id of partsOf(value).texts.flatMap(fileIdsIn).slice(0, MAX_CLAIMS)) await files.claim(id, run);
}

/** The items of a loop all read one value, so a value that has been sent goes by its key, unless the thread lacks it. */
async function send<Result>(
  ref: ValueRef,
  settings: Settings | undefined,
  call: (pool: HelperPool, source: Thread.Source) => Promise<Result>,
): Promise<Result> {
  const bytes = bytesRead(ref);
  const store = bytes === Infinity ? settings && storeAccessOf(settings) : undefined;
  const attempt = (isWhole: boolean): Promise<Result> =>
    call(poolForBytes(bytes), { ref: sentRefOf(ref, isWhole), store });
  return attempt(false).catch((error: Error) =>
    error.name === 'ValueNotHeld' ? attempt(true) : Promise.reject(error),
  );
}

function sentRefOf(ref: ValueRef, isWhole: boolean): Thread.SentRef {
  if ('list' in ref) return { list: ref.list.map((item) => sentRefOf(item, isWhole)) };
  if ('tree' in ref)
    return { tree: ref.tree, variables: ref.variables.map(([name, each]) => [name, sentRefOf(each, isWhole)]) };
  if (!('value' in ref)) return ref;
  const { value = null } = ref;
  if (typeof value !== 'object' || value === null || !isLarge(value)) return { json: jsonOf(value) };
  const wasSent = keys.has(value);
  if (!wasSent) keys.set(value, String(++lastKey));
  return { key: keys.get(value), json: wasSent && !isWhole ? undefined : joinedJson(value) };
}

/** The size of what a `ReleasedRef` reads is not known. */
function bytesRead(ref: ValueRef): number {
  if ('value' in ref) return sizeOf(ref.value);
  const inner = 'list' in ref ? ref.list : 'tree' in ref ? ref.variables.map(([, variable]) => variable) : undefined;
  return inner?.reduce((total, part) => total + bytesRead(part), 0) ?? Infinity;
}

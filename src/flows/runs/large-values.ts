// The main thread neither parses a large value nor evaluates an expression over one. It holds the value as `Raw` JSON,
// passes it on as bytes, and has a helper thread do all that looks into it. A recorded run keeps it in a `ValueStore`.
import { helperFor, type HelperPool, poolForBytes } from '../../common/helper-threads.ts';
import { isObject } from '../../common/json.ts';
import { fileIdsIn, type FileStore } from '../../store/files.ts';
import { itemsOf, type Metadata, type ValueRef } from '../interpreter/value-refs.ts';
import { asText, bytesOf, jsonOf, parseValue, Raw, textOf } from '../json.ts';
import type { Target } from '../plan.ts';
import type * as Thread from './large-values-thread.ts';

/** Parsing this much takes a few milliseconds. */
export const LARGE_BYTES = 256 * 1024;

/** A larger value stays out of a history. */
const MAX_INLINE_BYTES = 256 * 1024;

/** A caller can write any number of ids into an event. The sweeper finds the rest in the run's history. */
const MAX_CLAIMS = 20;

const inThread = helperFor<typeof Thread>(new URL('./large-values-thread.js', import.meta.url));

/** Values never change, so what is known of one can be kept. */
const sizes = new WeakMap<object, number>();
const keys = new WeakMap<object, string>();
let lastKey = 0;

type Written = ReturnType<typeof Thread.inputFor>;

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
  if (value instanceof Raw || !isLarge(value)) return bytesOf(jsonOf(value));
  const parts: Uint8Array[] = [];
  let text = '';
  const write = (part: unknown): void => {
    if (part instanceof Raw) {
      parts.push(Buffer.from(text), bytesOf(part.json));
      text = '';
    } else if (Array.isArray(part)) writeAll('[]', part, (item) => write(item ?? null));
    else if (!isObject(part)) text += String(jsonOf(part));
    else {
      const members = Object.entries(part).filter(([, member]) => member !== undefined);
      writeAll('{}', members, ([key, member]) => {
        text += `${JSON.stringify(key)}:`;
        write(member);
      });
    }
  };
  const writeAll = <Item>(brackets: string, items: readonly Item[], writeOne: (item: Item) => void): void => {
    text += brackets[0];
    for (const [index, item] of items.entries()) {
      if (index > 0) text += ',';
      writeOne(item);
    }
    text += brackets[1];
  };
  write(value);
  return Buffer.concat([...parts, Buffer.from(text)]);
}

/** The value of JSON from a thread: parsed if it is small, and else `Raw`. */
export function heldAs(json: Uint8Array): unknown {
  return json.length > LARGE_BYTES ? new Raw(json) : parseValue(asText(json));
}

/** The value of a reference, which needs `files` if it reads stored values. `items` counts what a loop would go through. */
export function workOut(ref: ValueRef, files?: FileStore): Promise<{ json: Uint8Array; items: number | undefined }> {
  return send(ref, files, (pool, source) => inThread(pool, 'workOut', source));
}

/** `writeInput`, of a reference. */
export function inputFor(target: Target, ref: ValueRef, metadata?: Metadata, files?: FileStore): Promise<Written> {
  return send(ref, files, (pool, source) => inThread(pool, 'inputFor', source, target, metadata));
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
export function fileIn(value: unknown): Promise<ReturnType<typeof Thread.fileIn>> {
  return send({ value }, undefined, (pool, source) => inThread(pool, 'fileIn', source));
}

/** Stores large values, and resolves the references that read them. */
export class ValueStore {
  readonly #files: FileStore;

  constructor(files: FileStore) {
    this.#files = files;
  }

  /** Stores the value if it is large. `isOwed` is set for what an open run has made, and not for a new run's event. */
  async pack(value: unknown, isOwed = false): Promise<ValueRef> {
    const json = joinedJson(value);
    if (json.length <= MAX_INLINE_BYTES) return { value };
    const items = value instanceof Raw ? (await itemsIn(value, 0)).count : itemsOf(value)?.length;
    return { stored: await this.#files.write(json, isOwed), items };
  }

  /** Removes what was stored for a run that has not started. */
  async discard(variables: Readonly<Record<string, ValueRef>>): Promise<void> {
    for (const ref of Object.values(variables)) if ('stored' in ref) await this.#files.remove(ref.stored);
  }

  /** Gives the id of the piece. */
  keep(piece: Uint8Array): Promise<string> {
    return this.#files.write(piece, true);
  }

  read(piece: string): Promise<Uint8Array> {
    return this.#files.read(piece);
  }

  /** As `RunEnvironment.identify`. */
  identify(list: ValueRef): Promise<string[]> {
    return send(list, this.#files, (pool, source) => inThread(pool, 'identify', source));
  }

  /** Names a run in the claims on its files, so that a sweep finds it before Temporal lists it. */
  async claim(variables: Readonly<Record<string, ValueRef>>, run: string): Promise<void> {
    const ids = Object.values(variables).flatMap((ref) => fileIdsIn(textOf('value' in ref ? ref.value : ref)));
    for (const id of ids.slice(0, MAX_CLAIMS)) await this.#files.claim(id, run);
  }

  async open(ref: ValueRef): Promise<unknown> {
    if ('value' in ref) return ref.value;
    if ('stored' in ref && ref.item === undefined) return new Raw(await this.#files.read(ref.stored));
    return heldAs((await workOut(ref, this.#files)).json);
  }

  /** The value of a reference, which is stored if it is large itself. */
  async resolve(ref: ValueRef): Promise<ValueRef> {
    const { json, items } = await workOut(ref, this.#files);
    if (json.length <= MAX_INLINE_BYTES) return { value: new Raw(json) };
    return { stored: await this.#files.write(json, true), items };
  }

  inputFor(target: Target, ref: ValueRef, metadata: Metadata | undefined): Promise<Written> {
    return inputFor(target, ref, metadata, this.#files);
  }
}

/** The items of a loop all read one value, so a value that has been sent goes by its key, unless the thread lacks it. */
async function send<Result>(
  ref: ValueRef,
  files: FileStore | undefined,
  call: (pool: HelperPool, source: Thread.Source) => Promise<Result>,
): Promise<Result> {
  const bytes = await bytesRead(ref, files);
  const attempt = (isWhole: boolean): Promise<Result> =>
    call(poolForBytes(bytes), { ref: sentRefOf(ref, isWhole), dir: files?.dir });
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

async function bytesRead(ref: ValueRef, files: FileStore | undefined): Promise<number> {
  const ids = new Set<string>();
  const inMemory = (each: ValueRef): number => {
    if ('value' in each) return sizeOf(each.value);
    for (const id of 'stored' in each ? [each.stored] : 'pieces' in each ? each.pieces : []) ids.add(id);
    const inner = 'list' in each ? each.list : 'tree' in each ? each.variables.map(([, variable]) => variable) : [];
    return inner.reduce((total, part) => total + inMemory(part), 0);
  };
  let bytes = inMemory(ref);
  for (const id of ids) bytes += (await files!.sizeOf(id)) ?? 0;
  return bytes;
}

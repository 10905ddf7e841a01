/*
 * Earlier releases kept a flow's large values in files of their own, and gave its run a `ReleasedRef` to each. A run that
 * holds one goes on, and can be listed and retried. No new run gets one, so this folder can go with the last such run.
 *
 * This file reads them, in a helper thread.
 */
import { lazy } from '../../../common/memo.ts';
import { openStore, type StoreAccess } from '../../../store/open.ts';
import { isStoredId } from '../../../schema/upload.ts';
import { fileKeyOf } from '../../../store/paths.ts';
import { readObject, type Store } from '../../../store/store.ts';
import { itemsOf, type ReleasedRef, type ValueRef } from '../../interpreter/value-refs.ts';
import { parseValue, Raw } from '../../json.ts';

class ValueExpired extends Error {
  override readonly name = 'ValueExpired';
}

/** By the JSON of their `StoreAccess`. */
const stores = new Map<string, Store>();

/** The items of a loop all read one value. */
let last: { id: string; value: Raw; items: () => readonly unknown[] | undefined } | undefined;

/** The same reference, with the value of each `ReleasedRef` in its place. */
export async function withReleasedValues<InMemory extends object>(
  ref: ValueRef<InMemory>,
  access: StoreAccess,
): Promise<ValueRef<InMemory | { value: unknown }>> {
  const read = new Map<string, Raw>();
  const replace = async (part: ValueRef<InMemory>): Promise<ValueRef<InMemory | { value: unknown }>> => {
    if ('list' in part) {
      const list = [];
      for (const item of part.list) list.push(await replace(item));
      return { list };
    }
    if ('tree' in part) {
      const variables = [];
      for (const [name, each] of part.variables) variables.push([name, await replace(each)] as const);
      return { tree: part.tree, variables };
    }
    if ('pieces' in part) {
      const pieces = await Promise.all(part.pieces.map((id) => readFile(id, access)));
      return replace(parseValue(Buffer.concat(pieces).toString()) as ValueRef<InMemory>);
    }
    if (!('stored' in part)) return part;
    const { stored: id, item } = part as Extract<ReleasedRef, { stored: string }>;
    const value = read.get(id) ?? (last?.id === id ? last.value : new Raw(await readFile(id, access)));
    read.set(id, value);
    if (item === undefined) return { value };
    if (last?.id !== id) last = { id, value, items: lazy(() => itemsOf(value)) };
    return { value: last.items()?.[item] };
  };
  return replace(ref);
}

async function readFile(id: string, access: StoreAccess): Promise<Buffer> {
  const key = JSON.stringify(access);
  if (!stores.has(key)) stores.set(key, openStore(access));
  const store = stores.get(key)!;
  const bytes = isStoredId(id) ? await readObject(store, fileKeyOf(id)) : undefined;
  if (!bytes) throw new ValueExpired(`a stored value has expired, or is not in the store ${store.name}`);
  return bytes;
}

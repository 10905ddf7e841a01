// A call's keys, read where that does not hold up the main thread.
import { helperFor, poolForBytes } from '../../common/helper-threads.ts';
import type * as Thread from './key-reader.ts';
import { type KeyedContract, keysIn } from './key-reader.ts';

export { digestOf } from './key-reader.ts';

/** Parsing this much takes the main thread less than handing it to another does. */
const INLINE_BYTES = 8192;

const inThread = helperFor<typeof Thread>(new URL('./key-reader.js', import.meta.url));

export async function keysOf(input: Uint8Array, contract: KeyedContract, pointers: string[]): Promise<string[]> {
  if (input.length <= INLINE_BYTES) return keysIn(input, contract, pointers);
  const { input: schema, calling } = contract;
  // A copy, since a view would take the whole of its buffer along.
  return inThread(poolForBytes(input.length), 'keysIn', new Uint8Array(input), { input: schema, calling }, pointers);
}

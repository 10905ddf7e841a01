import type { Payload } from '@temporalio/common';
import { helperFor } from '../../common/helper-threads.ts';
import type { Schema } from '../../schema/contract.ts';
import type * as Thread from './same-input-thread.ts';

const inThread = helperFor<typeof Thread>(new URL('./same-input-thread.js', import.meta.url));

/** Whether two arguments carry the same input. Most repeats are the same bytes; the rest are parsed in a thread. */
export async function haveSameInput(first: Payload, second: Payload, schema: Schema | undefined): Promise<boolean> {
  if (first.data && second.data && Buffer.compare(first.data, second.data) === 0) return true;
  return inThread('payloads', 'compare', { first, second, schema });
}

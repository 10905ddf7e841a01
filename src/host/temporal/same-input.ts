import { fileURLToPath } from 'node:url';
import { Piscina } from 'piscina';
import type { Payload } from '@temporalio/common';
import type { Schema } from '../../schema/contract.ts';
import type { Comparison } from './same-input-thread.ts';

/** Its thread starts on demand, leaves when idle, and keeps no process alive. */
const thread = new Piscina<Comparison, boolean>({
  filename: fileURLToPath(new URL('./same-input-thread.js', import.meta.url)),
  minThreads: 0,
  maxThreads: 1,
  idleTimeout: 60_000,
  execArgv: [],
  recordTiming: false,
});

/** Whether two arguments carry the same input. Most repeats are the same bytes; the rest are parsed in a thread. */
export async function haveSameInput(first: Payload, second: Payload, schema: Schema | undefined): Promise<boolean> {
  if (first.data && second.data && Buffer.compare(first.data, second.data) === 0) return true;
  return thread.run({ first, second, schema });
}

import { setTimeout as sleep } from 'node:timers/promises';

export interface SteadyInput {
  id: number;
  ms: number;
}

// The soak rewrites this number for each reload.
const VERSION = 0;

export async function Steady({ id, ms }: SteadyInput): Promise<{ id: number; version: number }> {
  await sleep(ms);
  return { id, version: VERSION };
}

import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/** Takes two seconds, until the soak writes the file `hurry`. */
export async function Slow({ id, hurry }: { id: number; hurry: string }): Promise<{ id: number }> {
  if (!existsSync(hurry)) await sleep(2000);
  return { id };
}

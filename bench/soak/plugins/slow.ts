import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/** Takes five seconds, until the soak writes the file `hurry`. */
export async function Slow({ id, hurry }: { id: number; hurry: string }): Promise<{ id: number }> {
  if (!existsSync(hurry)) await sleep(5000);
  return { id };
}

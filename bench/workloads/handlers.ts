// The handlers of every benchmark. Riser loads this file as a plugin, and the baselines import it.
import { setTimeout as sleep } from 'node:timers/promises';

export function Echo(input: unknown): unknown {
  return input;
}

/** A fixed amount of work, so that sharing a core makes it slower, which a loop on the clock would hide. */
export function Compute({ steps }: { steps: number }): { checksum: number } {
  let state = 1;
  for (let step = 0; step < steps; step++) {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
  }
  return { checksum: state };
}

export async function Wait(input: { ms: number }): Promise<{ ms: number }> {
  await sleep(input.ms);
  return input;
}

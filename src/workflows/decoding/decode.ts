// The payloads of workflows and hooks are decoded in threads of their own. The main thread must stay free, and a plugin's
// threads may all be taken by handlers that wait for the very workflow or hook in question.
import { fileURLToPath } from 'node:url';
import { Piscina } from 'piscina';
import type { Outcome } from '../../envelope/failure.ts';
import { type Contract, type Role, roleOf } from '../../schema/contract.ts';
import type { Decoded, DecodingTask, Reading } from './decoding-thread.ts';

/** Only a pattern with look-arounds can take this long. */
const DECODING_MS = 20_000;

/** Its threads start on demand, leave when idle, and keep no process alive. */
const threads = new Piscina<DecodingTask, Decoded>({
  filename: fileURLToPath(new URL('./decoding-thread.js', import.meta.url)),
  minThreads: 0,
  maxThreads: 2,
  idleTimeout: 60_000,
  execArgv: [],
  recordTiming: false,
});

/** A payload as its contract reads it: pruned, checked and filled. A raw one keeps integers of any size. */
export async function decode(contract: Contract, part: Role, payload: Uint8Array, critical?: string): Promise<Outcome> {
  const { relay, raw } = contract;
  const reading: Reading = { schema: contract[part], role: roleOf(contract, part), relay, widensIntegers: raw };
  const signal = AbortSignal.timeout(DECODING_MS);
  let decoded: Decoded;
  try {
    // A copy, since a view would take the whole of its buffer along.
    decoded = await threads.run(
      { reading: JSON.stringify(reading), payload: new Uint8Array(payload), critical },
      { signal },
    );
  } catch (error) {
    if (!signal.aborted) throw error;
    return { code: 'deadline', message: `the ${part} took too long to check against its schema` };
  }
  if ('json' in decoded) return decoded.json;
  if ('code' in decoded) return decoded;
  if (part === 'input') return { code: 'bad-input', ...decoded };
  return { code: 'bad-output', ...decoded, message: `the output breaks its contract: ${decoded.message}` };
}

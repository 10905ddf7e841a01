// V8 lets each thread's heap grow to several times what is alive in it, as if it were the only one in the process. A few
// large payloads would so leave hundreds of megabytes in every thread that they pass through.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** `collectIfGrown` is worth calling only after a payload of this size. */
export const HEAVY_BYTES = 2 * 1024 * 1024;

const GROWTH_BYTES = 48 * 1024 * 1024;

let collect: (() => void) | undefined;
let least = 0;

/** Collects this thread's garbage if its memory has grown much. */
export function collectIfGrown(): void {
  const inUse = bytesInUse();
  least = Math.min(least, inUse);
  if (inUse - least < GROWTH_BYTES) return;
  (collect ??= collector())?.();
  least = bytesInUse();
}

/** This thread's heap and buffers. */
export function bytesInUse(): number {
  const { used_heap_size: heap, external_memory: buffers } = getHeapStatistics();
  return heap + buffers;
}

/**
 * `--expose-gc` cannot be passed in `execArgv`: an embedded host does not start its process, and the flag would give `gc`
 * to every plugin. It holds for the whole process, so another thread may unset it first. The next call then tries again.
 */
export function collector(): (() => void) | undefined {
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('globalThis.gc') as (() => void) | undefined;
  setFlagsFromString('--no-expose-gc');
  return gc;
}

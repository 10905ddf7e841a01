// What keeps V8 from slowing a busy host down.
import { executionAsyncResource } from 'node:async_hooks';

const kept: object[] = [];

/**
 * Keeps `process.nextTick` quick. A full collection that finds no tick waiting makes V8 forget the shape of Node's tick
 * objects, and from then on each is built the slow way, in five times the time. A request takes about ten ticks. One
 * object that stays alive keeps the shape.
 */
export function keepTicksQuick(): void {
  process.nextTick(() => (kept[0] ??= executionAsyncResource()));
}

/**
 * After a burst, V8 may decide that what some line makes is long-lived, and from then on make it among the old objects.
 * There it keeps each finished request alive until a full collection, which costs a sixth of the host's speed.
 *
 * The flag holds for the whole process, so only a host that has its own sets it. It waits for the end of the start,
 * because any change of flags voids the code that Node has compiled in advance.
 */
export async function keepObjectsYoung(): Promise<void> {
  const { setFlagsFromString } = await import('node:v8');
  setFlagsFromString('--no-allocation-site-pretenuring');
}

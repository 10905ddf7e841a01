import { executionAsyncResource } from 'node:async_hooks';
import { setFlagsFromString } from 'node:v8';

const kept: object[] = [];

/**
 * Keeps `process.nextTick` quick. A full collection that finds no tick waiting makes V8 forget the shape of Node's tick
 * objects, and from then on each is built the slow way, in five times the time. A request takes about ten ticks. One
 * object that stays alive keeps the shape. That is worth a seventh of an unrecorded route on Node 20, and nothing on 24.
 */
export function keepTicksQuick(): void {
  process.nextTick(() => (kept[0] ??= executionAsyncResource()));
}

/**
 * After a burst, V8 may decide that the objects made at some line are long-lived, and allocate them in the old generation.
 * There they keep each finished request alive until a full collection, which costs a sixth of the host's speed.
 *
 * Once any of V8's flags is changed, Node compiles its own modules anew, in every thread. So call this after the start.
 */
export function stopPretenuring(): void {
  setFlagsFromString('--no-allocation-site-pretenuring');
}

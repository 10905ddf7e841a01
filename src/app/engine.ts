import { executionAsyncResource } from 'node:async_hooks';

const kept: object[] = [];

/**
 * Keeps `process.nextTick` quick. A full collection that finds no tick waiting makes V8 forget the shape of Node's tick
 * objects, and from then on each is built the slow way, in five times the time. A request takes about ten ticks. One
 * object that stays alive keeps the shape. That is worth a seventh of an unrecorded route on Node 20, and nothing on 24.
 */
export function keepTicksQuick(): void {
  process.nextTick(() => (kept[0] ??= executionAsyncResource()));
}

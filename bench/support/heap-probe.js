// Loaded into a host with `--expose-gc --import`. On SIGUSR2 it logs what the main thread's heap holds after a collection.
import { isMainThread } from 'node:worker_threads';

if (isMainThread) {
  process.on('SIGUSR2', () => {
    globalThis.gc?.();
    console.log(JSON.stringify({ msg: 'heap', bytes: process.memoryUsage().heapUsed }));
  });
}

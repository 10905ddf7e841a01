// In a host that exports spans, most plugins make none, and the SDK would double the cost of starting their threads.
//
// Every copy of @opentelemetry/api looks for its providers in one global, so a plugin's own copy works as well as the
// host's. The first look loads the SDK. That may be in the middle of a call, so the calls are followed from the start.
import { AsyncLocalStorage } from 'node:async_hooks';
import { createRequire } from 'node:module';
import type { Program } from '../protocol.ts';
import type { RunningCall } from './call.ts';
import type { Outbox } from './outbox.ts';

const PROVIDERS = Symbol.for('opentelemetry.js.api.1');

/** Gives the storage in which each handler must run. */
export function traceOnDemand(program: Program, outbox: Outbox): AsyncLocalStorage<RunningCall> {
  const calls = new AsyncLocalStorage<RunningCall>();
  Object.defineProperty(globalThis, PROVIDERS, {
    configurable: true,
    get(): unknown {
      Reflect.deleteProperty(globalThis, PROVIDERS);
      const { startTracing } = createRequire(import.meta.url)('./tracing.js') as typeof import('./tracing.ts');
      startTracing(program, outbox, calls);
      return Reflect.get(globalThis, PROVIDERS);
    },
  });
  return calls;
}

import { setMaxListeners } from 'node:events';
import type { Outcome } from '../../envelope/failure.ts';
import type { HookRequest } from '../../plugins/runtime/protocol.ts';
import type { Task } from './task.ts';

/**
 * The tasks of a pool whose handlers are waiting for a hook. They take none of the plugin's `concurrency`, since the
 * hook's binding may call the same plugin, and would otherwise wait for the very call that waits for it.
 */
export class HookWaits {
  readonly #waits = new Map<Task, { count: number; left: AbortController }>();

  /** The task has been told to stop, or has ended. */
  giveUp(task: Task): void {
    if (this.#waits.size === 0) return;
    this.#waits.get(task)?.left.abort();
    this.#waits.delete(task);
  }

  get size(): number {
    return this.#waits.size;
  }

  async wait(task: Task, request: HookRequest): Promise<Outcome> {
    const waits = this.#waits.get(task) ?? { count: 0, left: new AbortController() };
    setMaxListeners(0, waits.left.signal);
    this.#waits.set(task, waits);
    waits.count += 1;
    const outcome = await task.job.callHook(request, waits.left.signal);
    waits.count -= 1;
    if (waits.count === 0 && this.#waits.get(task) === waits) this.#waits.delete(task);
    return outcome;
  }
}

/*
 * The interpreter. It is deterministic and does nothing but through its `World`, so the same code is a Temporal
 * workflow and a run in the host's memory.
 *
 * A failure never travels as an exception past its step: it stops the step's domain, in which nothing new starts.
 * Calls in flight finish, so that each took no effect, can be undone, or is named as of unknown outcome.
 * Then the undos run, newest first.
 *
 * Calls, replies and loops make no promise: Temporal's SDK makes each one costly, in the host and more so in its sandbox.
 */
import type { Block } from '../plan.ts';
import { runBlock } from './blocks.ts';
import { Domain, type Stop } from './domain.ts';
import type { World } from './environment.ts';
import type { Mark } from './run-path.ts';
import { Budget, type Doubt, doubtsText, type RunState, Scope } from './scope.ts';

export type Ending = { readonly result: unknown; readonly stop?: undefined } | { readonly stop: Stop };

const MAX_UNDOS_NAMED = 10;

export class Run implements RunState {
  readonly world: World;
  readonly domain = new Domain();
  readonly budget = new Budget();
  readonly trail: Mark[] = [];
  readonly failedUndos: Mark[] = [];
  readonly doubts: Doubt[] = [];
  finishedCalls = 0;
  blanks: RunState['blanks'];

  constructor(world: World) {
    this.world = world;
  }

  /** `variables` holds the trigger and what is frozen, and gains each step's value. It may end before it returns. */
  start(block: Block, variables: Map<string, unknown>, onEnd: (ending: Ending) => void): void {
    const scope = new Scope(this, variables, '', this.domain, []);
    runBlock(block, scope, (result) => {
      const stop = this.domain.failure;
      if (stop) void this.#unwind(stop, scope).then(onEnd);
      else onEnd({ result });
    });
  }

  /** Starts nothing more. Ending the calls in flight is the world's part. */
  cancel(): void {
    this.domain.fail({ kind: 'cancelled', message: 'the run was cancelled' });
  }

  async #unwind(stop: Stop, scope: Scope): Promise<Ending> {
    await scope.undo();
    const undos = this.failedUndos.slice(0, MAX_UNDOS_NAMED).map(({ label, error }) => ` [undo ${label}: ${error}]`);
    return { stop: { ...stop, message: stop.message + doubtsText(this.doubts) + undos.join('') } };
  }
}

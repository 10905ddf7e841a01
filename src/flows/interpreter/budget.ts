import { ExpressionError } from './checks.ts';
import type { World } from './world.ts';

/** For all the loops of a run together, since nested ones multiply. */
const MAX_LOOP_STEPS = 100_000;

/** In the units of an expression's cost. A slice is some milliseconds of work. */
const SLICE_COST = 200_000;
const STEP_COST = 100;

/**
 * Bounds a run's work, and has its loops give way to other runs now and then. It counts work and never reads a clock, so
 * a replay pauses at the same places.
 */
export class Budget {
  /** The steps that loops have set out to run. */
  loopSteps = 0;
  #spent = 0;
  #pause: Promise<void> | undefined;

  spend(cost = STEP_COST): void {
    this.#spent += cost;
  }

  reserve(steps: number): void {
    if (this.loopSteps + steps > MAX_LOOP_STEPS) {
      throw new ExpressionError(
        `the run's loops come to more than ${MAX_LOOP_STEPS} steps; move the inner work into an activity`,
      );
    }
    this.loopSteps += steps;
  }

  /** What every loop must wait for before its next item, once a slice is used up. */
  pause(world: World): Promise<void> | undefined {
    if (this.#spent < SLICE_COST) return undefined;
    return (this.#pause ??= world.pause().finally(() => {
      this.#spent = 0;
      this.#pause = undefined;
    }));
  }
}

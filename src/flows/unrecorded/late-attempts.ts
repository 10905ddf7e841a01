import type { AttemptEnd } from '../../host/attempt-end.ts';
import { AttemptEnds } from '../interpreter/undoing.ts';

/** What a run in memory knows of the attempts at its calls with an undo. A pool reports each within `LATE_MS`. */
export class LateAttempts {
  readonly #calls = new Map<string, AttemptEnds>();
  readonly #waiting = new Map<string, () => void>();
  #isPatient = true;

  note(label: string, attempt: number, end: AttemptEnd): void {
    const ends = this.#calls.get(label) ?? new AttemptEnds();
    this.#calls.set(label, ends);
    ends.note(attempt, end);
    if (!ends.isRunning) this.#waiting.get(label)?.();
  }

  /** Leaves a stopping host the time to undo the other steps. */
  stopWaiting(): void {
    this.#isPatient = false;
    for (const resolve of this.#waiting.values()) resolve();
  }

  /** As `World.lateAttempts`. */
  endsOf(label: string): Promise<AttemptEnd[]> | undefined {
    const ends = this.#calls.get(label);
    if (!ends || ends.haveAllFailed) return undefined;
    if (!ends.isRunning || !this.#isPatient) return Promise.resolve(ends.all);
    return new Promise((resolve) => this.#waiting.set(label, () => resolve(ends.all)));
  }
}

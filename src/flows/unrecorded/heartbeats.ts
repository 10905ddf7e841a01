import type { Failure } from '../../envelope/failure.ts';
import { formatDuration } from '../../plugins/quantities.ts';

/** Holds the attempts of one call to their heartbeat limit, as Temporal does for a recorded run. */
export class Heartbeats {
  readonly #limitMs: number;
  #timer: NodeJS.Timeout | undefined;

  constructor(limitMs: number) {
    this.#limitMs = limitMs;
  }

  /** Gives the function that hears the attempt's heartbeats. */
  watch(onSilence: (failure: Failure) => void): () => void {
    const message = `no heartbeat came for ${formatDuration(this.#limitMs)}; call ctx.heartbeat() more often`;
    this.#timer = setTimeout(onSilence, this.#limitMs, { code: 'deadline', message });
    return () => this.#timer?.refresh();
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}

import { setMaxListeners } from 'node:events';

const STATES = ['loading', 'serving', 'draining', 'stopped'] as const;

/**
 * - `loading`: the first load has not ended, and calls are refused.
 * - `serving`: calls are taken, also during a reload.
 * - `draining`: new calls are refused. Those in progress, and tasks that Temporal has handed over, go on.
 * - `stopped`: the plugins are torn down.
 */
export type HostState = (typeof STATES)[number];

/** The state of a host. `app/` moves it forward, and the other parts read it. */
export class LifeCycle {
  readonly #stopping = new AbortController();
  #state: HostState = 'loading';

  constructor() {
    setMaxListeners(0, this.#stopping.signal);
  }

  get state(): HostState {
    return this.#state;
  }

  /** Aborts when the host begins to drain. */
  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  /** Does nothing if the host is in that state or past it. */
  advanceTo(state: HostState): void {
    if (STATES.indexOf(state) > STATES.indexOf(this.#state)) this.#state = state;
    if (state === 'draining' || state === 'stopped') this.#stopping.abort();
  }
}

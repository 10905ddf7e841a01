import type { Context } from './context.ts';

export interface Emitted {
  readonly runId: string;
  /** The key had been used, so no run was started. */
  readonly isRepeat: boolean;
}

/** What the listener of a plugin's trigger receives. Its `signal` aborts when it must stop listening. */
export interface ListenerContext<Event = unknown, Config = Record<string, unknown>> extends Context<Config> {
  /**
   * Starts a run, once for each `key`. Resolves when the run is safely started, and rejects when it is not, or when the
   * event breaks the trigger's schema.
   */
  readonly emit: (event: Event, options?: { readonly key?: string }) => Promise<Emitted>;
}

/** It listens until `ctx.signal` aborts. When it ends sooner, the host calls it again, with back-off. */
export type Listener<With = unknown, Event = unknown> = (given: With, ctx: ListenerContext<Event>) => Promise<void>;

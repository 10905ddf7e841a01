import type { StartOptions } from '../host.ts';

/** What the host's process is started with, as JSON in its one argument. Tokens stay in the environment. */
export interface Assignment {
  readonly options: StartOptions;
  /** The plugins to run in processes of their own, whatever their descriptors say. */
  readonly suspects: readonly string[] | 'all';
  /** How the last host ended, when this one replaces it. */
  readonly afterCrash?: string;
}

export type ToHost = 'reload' | 'stop';

export type FromHost =
  | { readonly type: 'busy'; readonly plugin: string; readonly isBusy: boolean }
  | { readonly type: 'started'; readonly url: string | undefined }
  /** Whether the main thread's own heap is near its limit. */
  | { readonly type: 'heap'; readonly isFull: boolean }
  | { readonly type: 'ready' | 'stopping' };

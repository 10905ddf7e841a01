import type { PluginContext } from './context.ts';

/** What `describe` receives. */
export interface DescribeContext<Config = Record<string, unknown>, Memo = unknown> extends PluginContext<Config> {
  /** Aborts when `startTimeout` has passed. */
  readonly signal: AbortSignal;
  /** The `memo` of the last description that was served. */
  readonly memo: Memo | undefined;
  /** The `etag` of a description that the host holds, made by this very code with this config. */
  readonly etag: string | undefined;
}

/** An activity, with the keys that it has in a descriptor. */
export interface DescribedActivity {
  description?: string;
  input?: unknown;
  output?: unknown;
  startToClose?: string;
  heartbeat?: string;
  retry?: { attempts?: number };
  raw?: boolean;
  relay?: boolean;
  private?: boolean;
}

/** An operation of the source that is not served, and why. */
export interface Skipped {
  readonly operation: string;
  readonly reason: string;
}

/** What `describe` returns. */
export interface Description<Memo = unknown> {
  activities: Record<string, DescribedActivity>;
  skipped?: Skipped[];
  /** JSON that handlers get as `ctx.memo`, even while the source is down. It is stored, so it must hold no secret. */
  memo?: Memo;
  /** Identifies the source's content. When it equals `ctx.etag`, `describe` may return `{ unchanged: true }`. */
  etag?: string;
}

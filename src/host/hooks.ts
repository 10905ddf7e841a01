import type { Outcome } from '../common/failure.ts';
import type { TraceContext } from '../envelope/trace.ts';

/** A plugin's call of a hook, once its input has passed the hook's contract. */
export interface HookCall {
  readonly hook: string;
  /** JSON bytes. */
  readonly input: Uint8Array;
  readonly timeoutMs: number;
  readonly metadata: Readonly<Record<string, string>>;
  readonly trace?: TraceContext;
  /** For a handler's call: the id of the handler's workflow, or else its key if it is a flow's step. */
  readonly calledBy?: string;
}

/** A workflow that answers a hook. It takes one `json/plain` argument, and returns the output in the same way. */
export interface WorkflowRoute {
  readonly workflowType: string;
  readonly taskQueue: string;
  /** JSON text. */
  readonly argument: string;
  /** Set for the platform, which may write any integer of its answer as a string. */
  readonly quotesIntegers?: boolean;
}

/** Where a call goes, unless its outcome is known at once. */
export type HookRoute = WorkflowRoute | { readonly outcome: Outcome };

/** A source of bindings. A workflow's history keeps the route that it was given, so a replay asks nobody. */
export interface HookBinder {
  /** Undefined when the hook is not bound here. Rejects when that cannot be told yet. */
  route(call: HookCall): Promise<HookRoute | undefined>;
  /** Answers a handler's call in memory, or leaves it to `route`. */
  answer?(call: HookCall, signal: AbortSignal): Promise<Outcome | undefined>;
}

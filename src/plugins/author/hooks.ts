import { type Failure, type FailureCode, FAILURES } from '../../common/failure.ts';

/** The hooks of a project, as `{ Name: { input; output } }`. `riser types` fills it in. */
export interface Hooks {}

// oxlint-disable-next-line typescript/no-explicit-any -- without generated types, an author's own must fit
type Untyped = any;

/** A name that the table has, or any other. */
export type NameIn<Table> = (keyof Table & string) | (string & {});

export type InputIn<Table, Name> = Name extends keyof Table ? PartOf<Table[Name], 'input'> : unknown;
export type OutputIn<Table, Name> = Name extends keyof Table ? PartOf<Table[Name], 'output'> : Untyped;

type PartOf<Operation, Role> = Role extends keyof Operation ? Operation[Role] : never;

export interface HookOptions {
  /** Default: the hook's `timeout`. */
  readonly timeoutMs?: number;
  /** Strings that the binding hands to each of its steps, as `ctx.info.metadata`. */
  readonly metadata?: Readonly<Record<string, string>>;
}

export interface HandlerHookOptions extends HookOptions {
  /** A repeat with the same key gets the first call's result, unless that call failed. Try `ctx.info.key`. */
  readonly key?: string;
}

export const NO_BINDING = 'backplane.NoBinding';
export const HOOK_FAILED = 'backplane.HookFailed';
export const HOOK_TIMEOUT = 'backplane.Timeout';

const TYPES: Partial<Record<FailureCode, string>> = { 'no-binding': NO_BINDING, deadline: HOOK_TIMEOUT };

/** Whether `callHook` failed because nothing is bound to a required hook. */
export function isNoBinding(error: unknown): boolean {
  return (error as { type?: unknown } | null | undefined)?.type === NO_BINDING;
}

/** A hook's failure as its caller sees it: the fields of an `ApplicationFailure`, with the platform's types. */
export function hookErrorOf(
  hook: string,
  { code, message }: Failure,
): { message: string; type: string; nonRetryable: boolean } {
  return {
    message: `hook ${hook}: ${message}`,
    type: TYPES[code] ?? HOOK_FAILED,
    nonRetryable: !FAILURES[code].retryable,
  };
}

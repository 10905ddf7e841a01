// What the compiler makes and the interpreter runs. All of it is plain JSON: a recorded run carries its plan, and
// Temporal holds the plans of active flows, so a change here that an older host would misread needs a new FORMAT.
import type { Schema } from '../schema/contract.ts';

export const FORMAT = 1;

/** A value as it was written. A `path` is an expression that only selects fields, and needs no CEL to run. */
export type Tree =
  | { readonly literal: unknown }
  | { readonly path: readonly string[] }
  | { readonly cel: string }
  | { readonly list: readonly Tree[] }
  | { readonly fields: readonly (readonly [string, Tree])[] };

export interface Value {
  readonly tree: Tree;
  /** The variables that it reads. */
  readonly reads: readonly string[];
}

export interface Target {
  readonly activity: string;
  /** Set when it belongs to another service. */
  readonly queue?: string;
  readonly isWorkflow?: true;
  /** The input's schema, if it has critical or renamed fields, which a caller must attend to. */
  readonly writeBy?: Schema;
}

export interface Attempts {
  readonly startToCloseMs: number;
  readonly heartbeatMs?: number;
  readonly count: number;
  readonly initialMs: number;
  readonly maxMs: number;
  readonly backoff: number;
}

export interface ActivityAction {
  readonly kind: 'activity';
  readonly target: Target;
  readonly input: Value;
  readonly attempts: Attempts;
  /** Its input reads the step's own name as the output of the one call that it undoes. */
  readonly undo?: { readonly target: Target; readonly input: Value };
}

export type StreamKind = 'sse' | 'ndjson';

export interface ReplyAction {
  readonly kind: 'reply';
  /** The status, the headers and an event's name and id. */
  readonly head: Value;
  readonly body?: Value;
  readonly stream?: StreamKind;
}

export interface FormAction {
  readonly kind: 'form';
  readonly schema: Schema;
  /** The title and the description. */
  readonly text: Value;
  readonly timeoutMs?: number;
  /** Its input reads the step's own name as `{ url }`. */
  readonly notify?: ActivityAction;
}

export type Action =
  | FormAction
  | ActivityAction
  | ReplyAction
  | { readonly kind: 'sleep'; readonly input: Value }
  /** In a plan, the first candidate is never closed. */
  | { readonly kind: 'firstOf'; readonly candidates: readonly Value[] }
  | { readonly kind: 'steps'; readonly block: Block };

export interface Loop {
  readonly items: Value;
  readonly as: string;
  readonly concurrency: number;
  readonly maxItems: number;
  readonly tolerant: boolean;
  /** Its items are a socket's messages, which it takes as they come. */
  readonly isConversation?: true;
}

export interface Step {
  readonly name: string;
  readonly after: readonly string[];
  readonly when?: Value;
  readonly loop?: Loop;
  readonly action: Action;
}

/** Steps in name order, and what they come to. */
export interface Block {
  readonly steps: readonly Step[];
  readonly result?: Value;
}

/** All that one run covers. */
export interface Plan extends Block {
  readonly format: number;
  readonly flow: string;
  /** The version of the flow that it was cut from. */
  readonly version: string;
  /** Unset for a bake. */
  readonly trigger?: string;
  /** The schema of the trigger's event, if it has secret fields, which a listing of the run must mask. */
  readonly event?: Schema;
  /** Likewise that of the result, which a hook declares. */
  readonly resultSchema?: Schema;
}

const STATUS_PREFIX = '_steps_';

/** The variable that `steps.<name>` stands for. */
export function statusVariable(step: string): string {
  return STATUS_PREFIX + step;
}

/** The step, trigger or loop variable that a variable belongs to. */
export function ownerOf(variable: string): string {
  return variable.startsWith(STATUS_PREFIX) ? variable.slice(STATUS_PREFIX.length) : variable;
}

import type { Plan, Step, Value } from '../plan.ts';
import type { WrittenFlow } from './format.ts';
import type { Names } from './names.ts';
import type { Shape } from './shapes.ts';
import type { DeclaredTrigger } from './triggers.ts';
import type { Typed } from './values.ts';

/** A flow with its expressions compiled, before it is cut into plans. */
export interface Checked {
  readonly written: WrittenFlow;
  readonly triggers: readonly DeclaredTrigger[];
  readonly inputs: ReadonlyMap<string, Typed>;
  readonly steps: readonly Step[];
  readonly infra: ReadonlySet<string>;
  readonly result: Value | undefined;
  readonly names: Names;
  readonly replies: Program['replies'];
}

export interface CompiledTrigger extends DeclaredTrigger {
  readonly plan: Plan;
  /** The steps that its input reads. */
  readonly needs: readonly string[];
}

/** A flow that has passed every check. */
export interface Program {
  readonly name: string;
  /** Changes with all that it does, and not with its layout, comments or descriptions. */
  readonly version: string;
  readonly written: WrittenFlow;
  readonly steps: readonly Step[];
  readonly triggers: readonly CompiledTrigger[];
  /** Its result is each trigger's input, by the trigger's name. */
  readonly bake: Plan;
  /** The infra steps whose values runs read. */
  readonly frozen: ReadonlyMap<string, Shape>;
  /** The shape of each reply's body, by its value in `steps` and in the plans. */
  readonly replies: ReadonlyMap<Value, Shape>;
  /** What is legal and probably not meant. */
  readonly notes: readonly string[];
}

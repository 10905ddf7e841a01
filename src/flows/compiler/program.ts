import type { Plan, Step, Value } from '../plan.ts';
import type { WrittenFlow } from './format.ts';
import type { Shape } from './shapes.ts';
import type { DeclaredTrigger } from './triggers.ts';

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
  /** The plan that runs at activation. Its result is each trigger's input, by the trigger's name. */
  readonly bake: Plan;
  /** The infra steps whose values runs read. */
  readonly frozen: ReadonlyMap<string, Shape>;
  /** The shape of each reply's body, by its value in `steps` and in the plans. */
  readonly replies: ReadonlyMap<Value, Shape>;
  /** Warnings about what is legal and probably not meant. */
  readonly notes: readonly string[];
}

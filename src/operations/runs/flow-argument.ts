// Where a flow's run keeps its values, and which schema each follows.
import { isObject } from '../../common/json.ts';
import type { Role, Schema } from '../../schema/contract.ts';

/** The workflows that run a flow, and one step of an unrecorded one. */
export const FLOW_WORKFLOWS = ['RiserFlow', 'RiserFlowStep'];

export interface ValueRef {
  readonly value?: unknown;
  readonly stored?: string;
}

interface Target {
  readonly activity: string;
}

interface Action {
  readonly target?: Target;
  readonly undo?: Action;
  readonly notify?: Action;
  /** A form's. */
  readonly schema?: Schema;
  readonly block?: { readonly steps: readonly Step[] };
}

interface Step {
  readonly name: string;
  readonly action: Action;
}

export type Mark = { readonly label: string; readonly heard?: unknown } & Partial<Record<Role, unknown>>;

export interface FlowArgument {
  readonly plan: {
    readonly trigger?: string;
    readonly event?: Schema;
    readonly resultSchema?: Schema;
    readonly steps: readonly Step[];
  };
  readonly variables: Readonly<Record<string, ValueRef>>;
  readonly answer: string;
  readonly failed?: { readonly trail: readonly Mark[]; readonly whole?: ValueRef };
}

/** One call that a run has a host make, or an unrecorded run a workflow. */
export interface CallArgument {
  readonly target: Target;
  readonly input: ValueRef;
}

export function isFlowArgument(value: unknown): value is FlowArgument {
  return isObject(value) && isObject(value.plan) && Array.isArray(value.plan.steps) && isObject(value.variables);
}

export function isCallArgument(value: unknown): value is CallArgument {
  return isObject(value) && isObject(value.target) && isObject(value.input);
}

/** These steps and those of their bodies, at any depth. */
export function stepsIn(steps: readonly Step[]): Step[] {
  return steps.flatMap((step) => [step, ...stepsIn(step.action.block?.steps ?? [])]);
}

/** Every action at any depth, with undos and notifications. */
export function actionsIn(steps: readonly Step[]): Action[] {
  return stepsIn(steps).flatMap(({ action }) => [action, action.undo ?? [], action.notify ?? []].flat());
}

/** A label is such as `send` or `outer[2].inner`. */
export function activityAt(label: string, steps: readonly Step[]): string {
  let action: Action | undefined = { block: { steps } };
  for (const name of label.replaceAll(/\[\d+\]/g, '').split('.')) {
    action = action?.block?.steps.find((step) => step.name === name)?.action;
  }
  return action?.target?.activity ?? '';
}

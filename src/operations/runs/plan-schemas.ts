// Finds the places in a plan whose schemas may mark secrets.
import {
  type Action,
  callsOf,
  type FormAction,
  type NestedStep,
  type Plan,
  type StepsAction,
  stepsIn,
  type Target,
  waitsIn,
} from '../../flows/plan.ts';
import type { Schema } from '../../schema/contract.ts';
import { maskSchema } from '../../schema/secrets.ts';

export function formsIn(steps: readonly NestedStep[]): { name: string; action: FormAction }[] {
  return steps.flatMap(({ name, action }) => (action.kind === 'form' ? { name, action } : []));
}

export function flowCallsIn(steps: readonly NestedStep[]): NonNullable<StepsAction['call']>[] {
  return steps.flatMap(({ action }) => (action.kind === 'steps' && action.call) || []);
}

/** Those that mark the secrets of the event which a step waits for or sends. */
export function eventSchemasOf(action: Action | undefined): readonly (Schema | undefined)[] {
  return action?.kind === 'wait' ? [action.schema] : action?.kind === 'send' ? (action.secretsBy ?? []) : [];
}

export function targetsIn(steps: readonly NestedStep[]): Target[] {
  return steps.flatMap(({ action }) => callsOf(action).map(({ target }) => target));
}

/** A label is such as `send` or `outer[2].inner`. */
export function stepOf(label: string): string {
  return label.replaceAll(/^.*\.|\[\d+\]/g, '');
}

/** A plan has the schemas of its forms, waits and called flows, and of some inputs, whole. */
export function withMaskedSchemas(plan: Plan): Plan {
  const copy = structuredClone(plan);
  const steps = stepsIn(copy.steps);
  for (const { action } of formsIn(steps)) Object.assign(action, { schema: maskSchema(action.schema) });
  for (const wait of waitsIn(copy.steps)) if (wait.schema) Object.assign(wait, { schema: maskSchema(wait.schema) });
  for (const call of flowCallsIn(steps)) if (call.schema) Object.assign(call, { schema: maskSchema(call.schema) });
  for (const target of targetsIn(steps))
    if (target.writeBy) Object.assign(target, { writeBy: maskSchema(target.writeBy) });
  return copy;
}

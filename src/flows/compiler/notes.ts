// What is legal in a flow and probably not meant.
import type { Block, Step } from '../plan.ts';
import type { DeclaredTrigger } from './triggers.ts';

/** `covered` holds the bake and every trigger's run. */
export function idleNotes(steps: readonly Step[], covered: readonly Block[]): string[] {
  const used = new Set(covered.flatMap((block) => block.steps.map(({ name }) => name)));
  return steps
    .filter(({ name }) => !used.has(name))
    .map(({ name }) => `the step ${name} never runs: it must need exactly one trigger, by a read or by after`);
}

export function runNotes({ name, kind, isRecorded }: DeclaredTrigger, run: Block): string[] {
  const steps = stepsIn(run);
  const parking = isRecorded ? [] : steps.filter(({ action }) => action.kind === 'sleep' || action.kind === 'form');
  const notes = parking.map(
    (step) =>
      `the step ${step.name} fails when ${name} fires: a run with recorded: false cannot wait for a ${step.action.kind}`,
  );
  if (kind !== 'route' || steps.some(({ action }) => action.kind === 'reply')) return notes;
  return [...notes, `the route ${name} answers every call with 500: add a reply that needs it, by a read or by after`];
}

function stepsIn({ steps }: Block): Step[] {
  return steps.flatMap((step) => (step.action.kind === 'steps' ? [step, ...stepsIn(step.action.block)] : step));
}

// What is legal in a flow and probably not meant.
import { type Block, type Step, stepsIn } from '../plan.ts';
import { repliesIn } from '../replies.ts';
import { skippedWith } from './skips.ts';
import type { DeclaredTrigger } from './triggers.ts';

/** `covered` holds the bake and every trigger's run. */
export function idleNotes(steps: readonly Step[], covered: readonly Block[]): string[] {
  const used = new Set(covered.flatMap((block) => block.steps.map(({ name }) => name)));
  return steps
    .filter(({ name }) => !used.has(name))
    .map(({ name }) => `the step ${name} never runs: it must need exactly one trigger, by a read or by after`);
}

export function runNotes({ name, kind, isRecorded }: DeclaredTrigger, run: Block): string[] {
  const steps = stepsIn(run.steps);
  const parking = isRecorded ? [] : steps.filter(({ action }) => action.kind === 'sleep' || action.kind === 'form');
  const notes = parking.map(
    (step) =>
      `the step ${step.name} fails when ${name} fires: a run with recorded: false cannot wait for a ${step.action.kind}`,
  );
  if (kind !== 'route') return notes;
  if (steps.some(({ action }) => action.kind === 'reply')) return [...notes, ...silenceNotes(name, run)];
  return [...notes, `the route ${name} answers every call with 500: add a reply that needs it, by a read or by after`];
}

/** Names the first step whose skip leaves a route with no reply. A stream may be empty. */
function silenceNotes(route: string, { steps }: Block): string[] {
  const replies = repliesIn(steps);
  if (replies.some(({ stream }) => stream)) return [];
  const replying = steps.filter((step) => repliesIn([step]).length > 0);
  const followed = new Set(steps.flatMap(({ skipsWith = [] }) => skipsWith));
  const cause = steps.find(({ name, when }) => {
    const skipped = when && followed.has(name) && skippedWith(name, steps);
    return skipped && replying.every((step) => skipped.has(step.name));
  })?.name;
  if (cause === undefined) return [];
  const remedy = `add a reply with when: steps.${cause}.skipped, or give one evenIfSkipped: true`;
  return [`the route ${route} answers 500 when ${cause} is skipped, since every reply is skipped with it: ${remedy}`];
}

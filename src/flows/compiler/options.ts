import type { Path } from '../../plugins/descriptor/document.ts';
import type { WrittenStep } from './format.ts';
import type { Problems } from './problems.ts';

type Key = keyof WrittenStep;

/** A step does exactly one of these. */
const ACTIONS: readonly Key[] = ['activity', 'reply', 'firstOf', 'sleep', 'form', 'steps'];

/** Each key means something only beside another. */
const GOES_WITH: Partial<Record<Key, Key>> = {
  input: 'activity',
  undo: 'activity',
  undoInput: 'undo',
  retry: 'activity',
  startToClose: 'activity',
  heartbeat: 'activity',
  as: 'forEach',
  concurrency: 'forEach',
  maxItems: 'forEach',
  onError: 'forEach',
  steps: 'forEach',
  result: 'steps',
};

/** Reports the keys of a step that do not go together. */
export function checkOptions(step: WrittenStep, path: Path, problems: Problems): void {
  const refuse = (key: Key | undefined, message: string, remedy: string): void =>
    problems.add(key ? [...path, key] : path, { code: 'invalid-option', message, remedy });
  const name = String(path.at(-1));

  const [first, second] = ACTIONS.filter((key) => step[key] !== undefined);
  if (!first) return refuse(undefined, `the step ${name} does nothing`, `Give it one of ${ACTIONS.join(', ')}.`);
  if (second) refuse(second, `the step ${name} has both ${first} and ${second}`, 'Make them two steps.');
  for (const [key, needed] of Object.entries(GOES_WITH) as [Key, Key][]) {
    if (step[key] === undefined || step[needed] !== undefined) continue;
    refuse(key, `${key} means nothing without ${needed}`, `Add ${needed}, or remove ${key}.`);
  }
  if (step.infra && path.length > 2) refuse('infra', 'a step inside a loop cannot be infra', 'Mark the loop instead.');
  if (step.infra && step.form) refuse('infra', 'a bake cannot wait for a form', 'Remove infra.');
  if (step.infra && step.reply) refuse('infra', 'a bake has no caller to reply to', 'Remove infra.');
  if ((step.reply?.event ?? step.reply?.id) !== undefined && step.reply?.stream !== 'sse') {
    refuse('reply', 'only a server-sent event has an event or an id', 'Add stream: sse.');
  }
}

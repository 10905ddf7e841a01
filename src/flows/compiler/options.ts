// Which keys of a step go together.
import type { Path } from '../../plugins/descriptor/document.ts';
import type { Problems } from '../problems.ts';
import type { WrittenStep } from './format.ts';

type Key = keyof WrittenStep;

/** A step does exactly one of these. */
const ACTIONS: readonly Key[] = ['activity', 'reply', 'firstOf', 'sleep', 'form', 'wait', 'send', 'flow', 'steps'];

/** Each key means something only beside one of some others. */
const GOES_WITH: Partial<Record<Key, readonly Key[]>> = {
  input: ['activity', 'flow'],
  queue: ['activity', 'undo'],
  calling: ['activity', 'undo'],
  kind: ['activity'],
  undo: ['activity', 'steps', 'flow'],
  undoInput: ['undo'],
  retry: ['activity', 'undo'],
  startToClose: ['activity', 'undo'],
  heartbeat: ['activity', 'undo'],
  priority: ['activity', 'undo'],
  as: ['forEach'],
  concurrency: ['forEach'],
  maxItems: ['forEach'],
  result: ['steps'],
};

/** Reports the keys of a step that do not go together. */
export function checkOptions(step: WrittenStep, path: Path, problems: Problems): void {
  const refuse = (key: Key | undefined, message: string, remedy: string): void =>
    problems.add(key ? [...path, key] : path, { code: 'invalid-option', message, remedy });
  const name = String(path.at(-1));

  const [first, second] = ACTIONS.filter((key) => step[key] !== undefined);
  if (!first) return refuse(undefined, `the step ${name} does nothing`, `Give it one of ${ACTIONS.join(', ')}.`);
  if (second) refuse(second, `the step ${name} has both ${first} and ${second}`, 'Make them two steps.');
  for (const [key, others] of Object.entries(GOES_WITH) as [Key, Key[]][]) {
    if (step[key] === undefined || others.some((other) => step[other] !== undefined)) continue;
    refuse(key, `${key} means nothing without ${others[0]}`, `Add ${others[0]}, or remove ${key}.`);
  }
  if (step.infra && !isAtTop(path))
    refuse(
      'infra',
      'a step inside a loop, a group or onFailure cannot be infra',
      'Mark the loop or the group instead.',
    );
  if (step.infra && step.wait) refuse('infra', 'a bake cannot wait for an event', 'Remove infra.');
  if (step.infra && step.form) refuse('infra', 'a bake cannot wait for a form', 'Remove infra.');
  if (step.infra && step.reply) refuse('infra', 'a bake has no caller to reply to', 'Remove infra.');
  if ((step.reply?.event ?? step.reply?.id) !== undefined && step.reply?.stream !== 'sse') {
    refuse('reply', 'only a server-sent event has an event or an id', 'Add stream: sse.');
  }
}

export function isAtTop(path: Path): boolean {
  return path.length === 2 && path[0] === 'steps';
}

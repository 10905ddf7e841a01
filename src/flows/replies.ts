// What a plan's steps show of its replies.
import { needsOf, reach } from './needs.ts';
import { type Block, type ReplyAction, type Step, stepsIn } from './plan.ts';

export function repliesIn(steps: readonly Step[]): ReplyAction[] {
  return stepsIn(steps).flatMap(({ action }) => (action.kind === 'reply' ? action : []));
}

/** Whether nothing is left to do once a reply is made. It can then travel with the result, which is the quickest way. */
export function repliesLast({ steps }: Block): boolean {
  const isPlainReply = ({ action, loop }: Step): boolean => action.kind === 'reply' && !loop;
  const needs = new Map(steps.map((step) => [step.name, needsOf(step)]));
  const others = steps.filter((step) => !isPlainReply(step));
  if (repliesIn(others).length > 0) return false;
  return steps.filter(isPlainReply).every(({ name }) => {
    const before = reach([name], (each) => needs.get(each) ?? []);
    return others.every((other) => before.has(other.name));
  });
}

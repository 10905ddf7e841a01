import type { Problem } from '../../plugins/problem.ts';
import type { Verdict } from '../../schema/evolution/finding.ts';
import type { Declared } from './candidate.ts';
import type { Revision } from './revision.ts';

export interface Judgement {
  readonly verdict: Verdict;
  readonly problems: Problem[];
  readonly notes: string[];
}

/** Judges a contract that is new to an activity's history. What is not proven safe is breaking. */
export function judgeChange({ name, revisions }: Declared): Judgement {
  const message = `${name} differs from revision ${revisions.length}, and the change is not proven safe (unproven).`;
  return { verdict: 'breaking', problems: [{ message, remedy: 'Go back to a recorded contract.' }], notes: [] };
}

export function describeRollback(target: Revision, newest: Revision): string {
  return `${target.activity} is rolled back from revision ${newest.revision} to ${target.revision}.`;
}

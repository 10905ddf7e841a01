import { writeWithDigits } from '../digits.ts';
import type { Finding } from './finding.ts';

const LONGEST_WITNESS = 160;

/** `input /to: The field was removed. (field-removed)` */
export function describeFinding(finding: Finding): string {
  const { message, rule } = finding;
  const subject = subjectOf(finding);
  return `${subject && `${subject}: `}${message} (${rule})`;
}

/** The role and path that a finding is about. Empty for a whole activity or a whole schema. */
export function subjectOf({ role, path }: Finding): string {
  return [role, path].filter(Boolean).join(' ');
}

/** A witness and what became of it, a line each. A long run of one character is shown by its length. */
export function describeEvidence({ witness, outcomes }: Finding): string[] {
  if (!outcomes) return [];
  const text = writeWithDigits(witness).replace(/(.)\1{19,}/g, (run, first: string) => `<${first} × ${run.length}>`);
  const shown = text.length > LONGEST_WITNESS ? `${text.slice(0, LONGEST_WITNESS)}…` : text;
  return [`witness  ${shown}`, `before   ${outcomes.before}`, `after    ${outcomes.after}`];
}

import type { Role } from '../contract.ts';
import { writeWithDigits } from '../digits.ts';

/** What a change means for callers. */
export type Verdict = 'additive' | 'ordered' | 'breaking';

/** One difference between two versions of a schema or contract. */
export interface Finding {
  /** The side of a contract that changed. Absent when two schemas are compared, or the whole activity is meant. */
  readonly role?: Role;
  /** A JSON Pointer into the payload, in which `*` stands for any item of a list or any key of a map. */
  readonly path: string;
  readonly rule: string;
  readonly verdict: Verdict;
  readonly message: string;
  readonly remedy: string;
  /** A payload that one version accepts and the other refuses or reads differently. */
  readonly witness?: unknown;
  /** What the two versions' decoders made of the witness, in words. */
  readonly outcomes?: { readonly before: string; readonly after: string };
  /** Only when the comparison was asked for places. */
  readonly written?: WrittenPlace;
}

/** Where a change was made, in JSON Pointers into the newer schema. */
export interface WrittenPlace {
  /** The subschema that changed. */
  readonly subject: string;
  /** The very keyword, which for `required` stands in the object around the subject. */
  readonly keyword?: string;
  /** The change is to the field that has the subschema, and not to the type that the field names. */
  readonly isOfField?: boolean;
}

export interface Comparison {
  /** The worst verdict among the findings. */
  readonly verdict: Verdict;
  /** Worst first. */
  readonly findings: readonly Finding[];
}

const WORST_FIRST: readonly Verdict[] = ['breaking', 'ordered', 'additive'];

/** The verdict on each effect that a change can have, by the way that the payload travels. */
const VERDICTS = {
  /** Either version reads what the other writes. */
  safe: { input: 'additive', output: 'additive' },
  /** A sender can rely on it only once every reader knows of it; a host's own output never does. */
  'needs-reader': { input: 'ordered', output: 'additive' },
  /** Follows from a widening or narrowing that has a finding of its own. */
  incidental: { input: 'ordered', output: 'ordered' },
  wider: { input: 'ordered', output: 'breaking' },
  narrower: { input: 'breaking', output: 'ordered' },
  incompatible: { input: 'breaking', output: 'breaking' },
} as const satisfies Record<string, Record<Role, Verdict>>;

export type Effect = keyof typeof VERDICTS;

const NEW_FIELD = 'Keep this field as it was, and add a new one with the new rule.';
const NEW_ACTIVITY = 'Keep this activity as it was, and add a new one beside it.';

/** Every rule that a finding can name, with the way out when the finding is breaking. */
const REMEDIES = {
  'field-added': 'Keep the new field out of this object, or add it in a new object beside it.',
  'field-removed': 'Keep it, marked `deprecated: true`. To rename it, add the new name with `x-renamed-from`.',
  'field-renamed': 'Put `x-renamed-from` only on a new field, have it name the newest name so far, and leave it there.',
  'field-critical': NEW_FIELD,
  'reserved-name': 'Choose another name: callers from before the break may still use this one with its old meaning.',
  required: 'Leave it as it was. A field that is new to an input must be optional or have a `default`.',
  default: 'Keep the old default, and add a new field if callers need another.',
  absence: 'Undo what changed it: `relay`, `raw`, `x-presence`, or a condition or branch that names the field.',
  zero: NEW_FIELD,
  type: NEW_FIELD,
  nullable: NEW_FIELD,
  enum: `${NEW_FIELD} An enum that will grow needs \`x-open-enum: true\` from its first version.`,
  bound: NEW_FIELD,
  arguments: 'Keep the arguments as they were. A new one must come last, and be optional.',
  'multiple-of': NEW_FIELD,
  'big-integers': NEW_FIELD,
  pattern: NEW_FIELD,
  format: NEW_FIELD,
  'unique-items': NEW_FIELD,
  'object-kind': NEW_FIELD,
  keys: NEW_FIELD,
  'tagged-branch': 'Keep the branches as they were, and carry the new set in a new field.',
  union: 'Keep the branches as they were, and carry the new set in a new field.',
  condition: 'Keep the condition as it was, and check the new one in the handler.',
  schema: NEW_ACTIVITY,
  private: NEW_ACTIVITY,
  kind: 'Keep it as it was, and declare the new one under another name.',
  calling: 'Keep `calling` as it was, or serve the new form under another name.',
  unproven: 'Leave this part as it was and add a new field. A union can be checked if it has a constant tag field.',
} as const;

export type Rule = keyof typeof REMEDIES;

/** For a schema that was made from code, whose author writes no keywords. */
const CODE_REMEDIES: Partial<Record<Rule, string>> = {
  'field-removed': 'Keep the field, and mark it as deprecated. For a new name, add an optional field beside it.',
  required: 'Leave it as it was. A field that is new to an input must be optional or have a default.',
  absence:
    'A field that code calls optional stays missing. To keep what it read as, give it that value as its default.',
  enum: 'Keep these values as they were, and carry the new set in a new field. A set that will grow is a string.',
};

export const RULES = Object.keys(REMEDIES) as readonly Rule[];

const LONGEST_WITNESS = 160;

export function summarize<Found extends Finding>(found: readonly Found[]): { verdict: Verdict; findings: Found[] } {
  const findings = WORST_FIRST.flatMap((verdict) => found.filter((finding) => finding.verdict === verdict));
  return { verdict: findings[0]?.verdict ?? 'additive', findings };
}

export function verdictOf(effect: Effect, role: Role): Verdict {
  return VERDICTS[effect][role];
}

/** A finding, with the remedy that goes with its rule and its verdict. */
export function findingOf(path: string, rule: Rule, verdict: Verdict, message: string): Finding {
  return { path, rule, verdict, message, remedy: remedyFor(rule, verdict) };
}

export function unproven(path: string, reason: string): Finding {
  return findingOf(path, 'unproven', 'breaking', `Not proven safe. ${reason}`);
}

/** The remedy of a breaking finding, for the author of a type. */
export function remedyInCode({ rule, remedy }: Finding): string {
  return CODE_REMEDIES[rule as Rule] ?? remedy;
}

function remedyFor(rule: Rule, verdict: Verdict): string {
  if (verdict === 'breaking') return REMEDIES[rule];
  return verdict === 'ordered' ? 'Update every host before any caller relies on this.' : 'Nothing to do.';
}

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

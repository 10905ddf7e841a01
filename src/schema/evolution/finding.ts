import type { Role } from '../contract.ts';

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
}

export interface Comparison {
  /** The worst verdict among the findings. */
  readonly verdict: Verdict;
  /** Worst first. */
  readonly findings: readonly Finding[];
}

const WORST_FIRST: readonly Verdict[] = ['breaking', 'ordered', 'additive'];

export function summarize<Found extends Finding>(found: readonly Found[]): { verdict: Verdict; findings: Found[] } {
  const findings = WORST_FIRST.flatMap((verdict) => found.filter((finding) => finding.verdict === verdict));
  return { verdict: findings[0]?.verdict ?? 'additive', findings };
}

// The part of the gate that needs the checker. It is loaded only when a contract differs from its newest revision.
import type { Problem } from '../common/problem.ts';
import type { Contract } from '../schema/contract.ts';
import { addsField, hasField } from '../schema/evolution/compare.ts';
import {
  describeEvidence,
  describeFinding,
  type Finding,
  remedyFor,
  summarize,
  type Verdict,
} from '../schema/evolution/finding.ts';
import { compareRecorded } from './compare-recorded.ts';
import { asDeclared } from './recorded-form.ts';
import { type Revision, splitAtLastBreak } from './revision.ts';

/** A finding, with the newest revision that it holds for. */
export interface RevisionFinding extends Finding {
  readonly revision: number;
}

export interface Judgement {
  readonly verdict: Verdict;
  readonly findings: readonly RevisionFinding[];
}

const FINDINGS_SHOWN = 10;

/** What the gate says of a contract that is not an activity's newest. A rollback has no verdict. */
export interface Review {
  readonly verdict?: Verdict;
  readonly problems: readonly Problem[];
  readonly notes: readonly string[];
}

/** `rolledBackTo` is the number of the revision that has this very contract. */
export function judgeChange(
  contract: Contract,
  revisions: readonly Revision[],
  rolledBackTo: number | undefined,
): Review {
  const newest = revisions.at(-1)!;
  const target = revisions.find(({ revision }) => revision === rolledBackTo);
  if (target) return { problems: [], notes: [describeRollback(target, contract, newest)] };
  const judgement = judgeContract(contract, revisions);
  const { activity } = newest;
  return {
    verdict: judgement.verdict,
    problems: problemsWith(activity, judgement),
    notes: notesOn(activity, judgement),
  };
}

/** Compares a contract with every revision since the last accepted break. */
export function judgeContract(contract: Contract, revisions: readonly Revision[]): Judgement {
  const { superseded, binding } = splitAtLastBreak(revisions);
  const distinct = [...new Map(binding.map((revision) => [revision.checksum, revision])).values()];
  const [newest, ...older] = distinct.sort((a, b) => b.revision - a.revision);
  if (!newest) return { verdict: 'ordered', findings: [] };

  const found = compareRecorded(newest, asDeclared(contract)).findings.map((finding) => ({
    ...(asReserved(finding, newest.contract, superseded) ?? finding),
    revision: newest.revision,
  }));
  // What is merely ordered against an older revision was said when its successor was recorded.
  const breaks = new Set(found.filter(isBreak).map(identityOf));
  for (const recorded of older) {
    for (const finding of compareRecorded(recorded, asDeclared(contract)).findings.filter(isBreak)) {
      if (!breaks.has(identityOf(finding))) found.push({ ...finding, revision: recorded.revision });
      breaks.add(identityOf(finding));
    }
  }
  return summarize(found);
}

/** Why a breaking version is refused, with the command that would let it through. */
export function problemsWith(activity: string, { findings }: Judgement): Problem[] {
  const breaks = findings.filter(isBreak);
  const shown = breaks.slice(0, FINDINGS_SHOWN);
  const accept = `If callers may break: riser contracts accept ${activity} --reason "..."`;
  const more = breaks.length > shown.length ? `\`riser contracts diff ${activity}\` shows all ${breaks.length}. ` : '';
  return shown.map((finding, index) => ({
    message: [
      `${activity} breaks callers of revision ${finding.revision}: ${describeFinding(finding)}`,
      ...describeEvidence(finding),
    ].join('\n  '),
    remedy: index < shown.length - 1 ? finding.remedy : `${finding.remedy}\n  ${more}${accept}`,
  }));
}

export function notesOn(activity: string, { verdict, findings }: Judgement): string[] {
  if (verdict !== 'ordered') return [];
  const ordered = findings.filter((finding) => finding.verdict === 'ordered');
  return [`${activity} has ordered changes: update every host before callers rely on them. ${listed(ordered)}`];
}

/** Says what callers lose. Nothing here may stand in the way of a rollback, not even a fault in the checker. */
export function describeRollback(target: Revision, contract: Contract, newest: Revision): string {
  const headline = `${target.activity} is rolled back from revision ${newest.revision} to ${target.revision}.`;
  try {
    const { findings } = compareRecorded(newest, asDeclared(contract), { witnesses: false });
    const losses = findings.filter(isBreak);
    return `${headline} Callers of revision ${newest.revision} ${losses.length > 0 ? `lose: ${listed(losses)}` : 'lose nothing.'}`;
  } catch (error) {
    return `${headline} What callers lose could not be worked out: ${String(error)}`;
  }
}

function listed(findings: readonly Finding[]): string {
  const shown = findings.slice(0, FINDINGS_SHOWN).map(describeFinding).join(' ');
  return findings.length > FINDINGS_SHOWN ? `${shown} And ${findings.length - FINDINGS_SHOWN} more.` : shown;
}

function isBreak({ verdict }: Finding): boolean {
  return verdict === 'breaking';
}

function identityOf({ role, path, rule }: Finding): string {
  return `${role} ${path} ${rule}`;
}

/** A field that an accepted break removed may not come back under its old name. */
function asReserved(finding: Finding, newest: Contract, superseded: readonly Revision[]): Finding | undefined {
  const { role, path } = finding;
  if (role === undefined || superseded.length === 0 || !addsField(finding, newest[role])) return undefined;
  const former = superseded.findLast(({ contract }) => hasField(contract[role], path));
  if (!former) return undefined;
  const message = `The name is reserved: revision ${former.revision} had this field, which was then removed.`;
  return {
    role,
    path,
    rule: 'reserved-name',
    verdict: 'breaking',
    message,
    remedy: remedyFor('reserved-name', 'breaking'),
  };
}

// Runs in a helper thread: one comparison may be long, and a contract is compared with each of its revisions.

/** The contract and the revisions are JSON. */
export function review(contract: string, revisions: readonly string[], rolledBackTo: number | undefined): Review {
  return judgeChange(
    JSON.parse(contract) as Contract,
    revisions.map((revision) => JSON.parse(revision) as Revision),
    rolledBackTo,
  );
}

// What only an operator's command puts in a history: a retirement or a deliberate break, each with a reason, and the
// learned revisions that Temporal holds.
import { remember } from '../common/memo.ts';
import { likelyMeant } from '../common/nearest.ts';
import { Refusal } from '../common/problem.ts';
import type { Settings } from '../settings/settings.ts';
import { codeOf } from './folder.ts';
import { type Candidate, declaredBy, nextRevision, originOf, releaseOfAll } from './gate.ts';
import type { History } from './history.ts';
import { judgeContract, type RevisionFinding } from './judge.ts';
import { isRepeatOf, recordedForm, type Revision } from './revision.ts';

/** An activity's revisions, of which there is at least one. Throws a Refusal when it has none, or they are damaged. */
export function recordedRevisions(history: History, name: string): Revision[] {
  refuseIfDamaged(history, name);
  const revisions = history.revisionsOf(name);
  if (revisions.length > 0) return revisions;
  const similar = likelyMeant(name, history.activities());
  const remedy = similar ? `Did you mean ${similar}?` : '`riser contracts` lists what is.';
  throw new Refusal([{ message: `${name} is not recorded in contracts/.`, remedy }]);
}

export function refuseIfDamaged(history: History, name: string): void {
  const damage = history.damage({ activities: [name] });
  if (damage.length > 0) throw new Refusal(damage);
}

/** The revision that lets a plugin drop an activity. */
export function retirementOf(history: History, name: string, reason: string): Revision {
  const newest = recordedRevisions(history, name).at(-1)!;
  if (newest.retired !== undefined) throw new Refusal([{ message: `${name} is already retired: ${newest.retired}` }]);
  return history.successorOf(name, { retired: reason });
}

/**
 * The revision that makes a candidate's contract the new starting point, and the breaks that it lets through. A
 * contract that is learned may break revisions which only Temporal holds, so it is accepted whatever the files show.
 */
export function acceptanceOf(
  history: History,
  candidate: Candidate & { readonly learns: boolean },
  name: string,
  reason: string,
): { revision: Revision; findings: RevisionFinding[] } {
  refuseIfDamaged(history, name);
  const declared = declaredBy(candidate, history);
  const activity = declared.find((each) => each.name === name)!;
  const findings = judgeContract(activity.contract, activity.revisions).findings.filter(
    ({ verdict }) => verdict === 'breaking',
  );
  if (findings.length === 0 && !candidate.learns) {
    const remedy = 'A contract that breaks nobody is recorded by `riser check --write`.';
    throw new Refusal([{ message: `${name} breaks no caller, so there is nothing to accept.`, remedy }]);
  }
  const judgement = { verdict: 'breaking', acceptedBreak: reason } as const;
  return { revision: nextRevision(activity, originOf(candidate, declared), judgement), findings };
}

export async function recordDecision(history: History, revision: Revision): Promise<void> {
  const isRecorded = await history.append(revision).catch((error: unknown) => {
    const remedy = 'Run this where the project is writable, then commit and deploy contracts/ with it.';
    throw new Refusal([{ file: history.dir, message: `The folder cannot be written (${codeOf(error)}).`, remedy }]);
  });
  if (isRecorded) return;
  const message = `Another process has just recorded revision ${revision.revision} of ${revision.activity}.`;
  throw new Refusal([{ message, remedy: 'Look at it with `riser contracts history`, and run this again.' }]);
}

/** Appends to contracts/ the revisions of a plugin that only Temporal has, unless a later one is recorded already. */
export async function pullLearned(history: History, settings: Settings, plugin: string): Promise<Revision[]> {
  const { sharedRevisions } = await import('./shared-history.ts');
  const pulled: Revision[] = [];
  const releases = new Map<string | undefined, string>();
  const all = await sharedRevisions(settings, plugin);
  for (const shared of all) {
    refuseIfDamaged(history, shared.activity);
    const recorded = history.revisionsOf(shared.activity);
    if (recorded.some((each) => each.recordedAt > shared.recordedAt || isRepeatOf(each, shared))) continue;
    const verdict = recorded.length === 0 ? 'ordered' : judgeContract(shared.contract, recorded).verdict;
    const release = remember(releases, shared.release, () => recordedRelease(history, all, shared));
    const form = recordedForm(shared, history.dir, recorded);
    const revision = { ...shared, revision: recorded.length + 1, release, verdict, ...form };
    await recordDecision(history, revision);
    pulled.push(revision);
  }
  return pulled;
}

/** The release of a shared revision by the checksums that contracts/ has, which tell nothing of a secret value. */
function recordedRelease(history: History, all: readonly Revision[], { plugin, release }: Revision): string {
  const contracts = new Map(
    all.filter((each) => each.release === release).map((each) => [each.activity, each.contract]),
  );
  return releaseOfAll(declaredBy({ plugin, contracts }, history));
}

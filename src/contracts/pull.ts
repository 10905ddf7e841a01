import { remember } from '../common/memo.ts';
import { Refusal } from '../common/problem.ts';
import type { Settings } from '../settings/settings.ts';
import { reasonOf } from '../temporal/server.ts';
import { recordDecision, refuseIfDamaged } from './decisions.ts';
import { declaredBy, releaseOfAll } from './gate.ts';
import type { History, Revision } from './history.ts';
import { judgeContract } from './judge.ts';
import { isRepeatOf, recordedForm } from './revision.ts';
import { SharedHistory } from './shared-history.ts';

/** Appends to contracts/ the revisions of a plugin that only Temporal has, unless a later one is recorded already. */
export async function pullLearned(history: History, settings: Settings, plugin: string): Promise<Revision[]> {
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

async function sharedRevisions(settings: Settings, plugin: string): Promise<Revision[]> {
  const sharedHistory = new SharedHistory(settings, plugin);
  try {
    await sharedHistory.catchUp();
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal([
      { message: `The history in Temporal cannot be read: ${reasonOf(error)}`, remedy: 'Check --temporal.' },
    ]);
  } finally {
    await sharedHistory.close();
  }
  const { revisions } = sharedHistory;
  if (revisions.length > 0) return revisions;
  const message = `Temporal has no learned contracts of the plugin "${plugin}" in the service ${settings.service}.`;
  throw new Refusal([{ message, remedy: "Check the plugin's name and --service." }]);
}

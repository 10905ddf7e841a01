import { Refusal } from '../../plugins/problem.ts';
import { recordDecision, refuseIfDamaged } from '../contracts/decisions.ts';
import type { History, Revision } from '../contracts/history.ts';
import { judgeContract } from '../contracts/judge.ts';
import type { Settings } from '../settings.ts';
import { reasonOf } from '../temporal/server.ts';
import { Ledger } from './ledger.ts';

/** Appends to contracts/ the revisions of a plugin that only Temporal has, unless a later one is recorded already. */
export async function pullLearned(history: History, settings: Settings, plugin: string): Promise<Revision[]> {
  const pulled: Revision[] = [];
  for (const shared of await sharedRevisions(settings, plugin)) {
    refuseIfDamaged(history, shared.activity);
    const recorded = history.revisionsOf(shared.activity);
    if (recorded.some(({ checksum, recordedAt }) => checksum === shared.checksum || recordedAt > shared.recordedAt))
      continue;
    const verdict = recorded.length === 0 ? 'ordered' : judgeContract(shared.contract, recorded).verdict;
    const revision = { ...shared, revision: recorded.length + 1, verdict };
    await recordDecision(history, revision);
    pulled.push(revision);
  }
  return pulled;
}

async function sharedRevisions(settings: Settings, plugin: string): Promise<Revision[]> {
  const ledger = new Ledger(settings, plugin);
  try {
    await ledger.catchUp();
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal([{ message: `Temporal cannot be reached: ${reasonOf(error)}`, remedy: 'Check --temporal.' }]);
  } finally {
    await ledger.close();
  }
  const { revisions } = ledger;
  if (revisions.length > 0) return revisions;
  const message = `Temporal has no learned contracts of the plugin "${plugin}" in the service ${settings.service}.`;
  throw new Refusal([{ message, remedy: "Check the plugin's name and --service." }]);
}

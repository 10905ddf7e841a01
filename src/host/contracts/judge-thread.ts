// Runs in a helper thread: one comparison may be long, and a contract is compared with each of its revisions.
import type { Contract } from '../../schema/contract.ts';
import { judgeChange, type Review } from './judge.ts';
import type { Revision } from './revision.ts';

/** The contract and the revisions are JSON. */
export function review(contract: string, revisions: readonly string[], rolledBackTo: number | undefined): Review {
  return judgeChange(
    JSON.parse(contract) as Contract,
    revisions.map((revision) => JSON.parse(revision) as Revision),
    rolledBackTo,
  );
}

// A revision may hold less than its contract: digests for secret values and, in format 1, large integers rounded. So a
// contract is matched with a revision by putting it in the same form.
import { randomBytes } from 'node:crypto';
import type { Contract } from '../../schema/contract.ts';
import { isLarge, withoutDigits } from '../../schema/digits.ts';
import { someLeaf } from '../../schema/json.ts';
import { remember } from '../../schema/memo.ts';
import { checksumOf } from './checksum.ts';
import type { Recorded, Revision } from './revision.ts';
import { concealed } from './secret-values.ts';

/** The checksums that a contract has in each form that it was matched in. Every load asks again. */
const checksums = new WeakMap<Contract, Map<string, string>>();

/** By folder. The activities that are recorded together share a salt, so a value that they share is digested once. */
const newSalts = new Map<string, string>();

/** A contract as its plugin declares it. */
export function asDeclared(contract: Contract): Recorded {
  return { exact: true, contract };
}

export function holds({ checksum, salt, exact }: Revision, contract: Contract): boolean {
  if (checksum === checksumOf(contract)) return true;
  const known = checksums.get(contract) ?? new Map<string, string>();
  checksums.set(contract, known);
  const inThatForm = remember(known, `${salt} ${exact}`, () => {
    const held = exact ? contract : withoutDigits(contract);
    return checksumOf(salt === undefined ? held : concealed(held, salt));
  });
  return checksum === inThatForm;
}

/** Whether a revision from the history in Temporal, whose contracts are whole, has the contract of `recorded`. */
export function isRepeatOf(recorded: Revision, shared: Revision): boolean {
  const mayHoldLess = recorded.salt !== undefined || (shared.exact === true && !recorded.exact);
  return recorded.checksum === shared.checksum || (mayHoldLess && holds(recorded, shared.contract));
}

/** What is written to the folder `dir` for a contract, after these revisions. They keep one salt, so that they compare. */
export function recordedForm(
  { contract, salt: given, exact }: Recorded,
  dir: string,
  revisions: readonly Revision[],
): Recorded & Pick<Revision, 'checksum'> {
  if (given !== undefined) return { salt: given, exact, checksum: checksumOf(contract), contract };
  const salt =
    revisions.findLast((each) => each.salt !== undefined)?.salt ??
    remember(newSalts, dir, () => randomBytes(12).toString('hex'));
  const hidden = concealed(contract, salt);
  const checksum = checksumOf(hidden);
  return {
    salt: checksum === checksumOf(contract) ? undefined : salt,
    exact: exact && someLeaf(contract, isLarge) ? true : undefined,
    checksum,
    contract: hidden,
  };
}

import { canonical } from '../common/json.ts';
import { compareRecorded } from '../contracts/judge.ts';
import type { Recorded } from '../contracts/revision.ts';
import type { ContractDiff } from '../resources/listings.ts';
import { compareContracts } from '../schema/evolution/compare.ts';
import type { Finding } from '../schema/evolution/finding.ts';
import { maskContract } from '../schema/secrets.ts';

/**
 * A finding may quote a default or an example, and those of a secret field are secret. So where masking changes a
 * contract, the verdicts come from the real contracts, and the words and witnesses from the masked ones.
 */
export function contractDiff(older: Recorded, newer: Recorded): ContractDiff {
  const [before, after] = [maskContract(older.contract), maskContract(newer.contract)];
  const real = compareRecorded(older, newer);
  if (canonical([before, after]) === canonical([older.contract, newer.contract])) return { before, after, ...real };

  const worded = new Map(compareContracts(before, after).findings.map((finding) => [identityOf(finding), finding]));
  const findings = real.findings.map((finding) => {
    const { role, path, rule, verdict, remedy } = finding;
    const message = 'It changed in a way that cannot be shown without a secret.';
    return worded.get(identityOf(finding)) ?? { role, path, rule, verdict, remedy, message };
  });
  return { before, after, verdict: real.verdict, findings };
}

function identityOf({ role, path, rule, verdict }: Finding): string {
  return `${role} ${path} ${rule} ${verdict}`;
}

// What a host says over HTTP of how a contract has changed.
import type { Contract } from '../schema/contract.ts';
import type { Finding, Verdict } from '../schema/evolution/finding.ts';

export type FindingListing = Finding;

/** Two versions of a contract, and what the step from one to the other means for callers. Secrets are masked. */
export interface ContractDiff {
  before: Contract;
  after: Contract;
  verdict: Verdict;
  /** Worst first. */
  findings: readonly FindingListing[];
}

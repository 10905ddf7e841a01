import { hash } from 'node:crypto';
import type { Contract } from '../schema/contract.ts';
import { withDigits } from '../schema/digits.ts';
import type { Verdict } from '../schema/evolution/finding.ts';

/** Checksums by contract, since every load needs those of the contracts that are serving. */
const known = new WeakMap<Contract, string>();

/** One step in an activity's history: a new contract, a new owner, or its retirement. Plain JSON. */
export interface Revision {
  readonly activity: string;
  /** Counts from 1, without gaps. */
  readonly revision: number;
  /** An ISO 8601 time in UTC. */
  readonly recordedAt: string;
  /** The activity's owner from this revision on. */
  readonly plugin: string;
  readonly version?: string;
  /** Shared by the revisions that one version of a plugin brought. Absent on a retirement. */
  readonly release?: string;
  /** How the contract compares with those before it. Absent on a change of owner and on a retirement. */
  readonly verdict?: Verdict;
  /** Why a break was made on purpose. Later contracts are compared with this revision and those after it. */
  readonly acceptedBreak?: string;
  /** Why the activity was withdrawn. */
  readonly retired?: string;
  /** Set when the contract has digests in the place of secret values. */
  readonly salt?: string;
  /** Its large integers have all their digits. Without this, any that it has may be rounded. */
  readonly exact?: boolean;
  readonly checksum: string;
  readonly contract: Contract;
}

/** A contract, with how it is held. */
export type Recorded = Pick<Revision, 'salt' | 'exact' | 'contract'>;

/** Splits a history at its last accepted break: callers of the `binding` revisions must keep working. */
export function splitAtLastBreak(revisions: readonly Revision[]): { superseded: Revision[]; binding: Revision[] } {
  const lastBreak = revisions.findLastIndex((revision) => revision.acceptedBreak !== undefined);
  const start = Math.max(lastBreak, 0);
  return { superseded: revisions.slice(0, start), binding: revisions.slice(start) };
}

/**
 * Identifies a contract by its content, whatever the order of its keys. Recorded files hold the result, so it is
 * part of their format and never changes.
 */
export function checksumOf(contract: Contract): string {
  const checksum = known.get(contract) ?? digest(sortedJson(withDigits(contract)));
  known.set(contract, checksum);
  return checksum;
}

/** Identifies the set of contracts that one version of a plugin declares, given each activity's checksum. */
export function releaseOf(checksums: ReadonlyMap<string, string>): string {
  return digest(sortedJson(Object.fromEntries(checksums)));
}

function digest(text: string): string {
  return hash('sha256', text).slice(0, 16);
}

function sortedJson(value: unknown): string {
  if (typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(sortedJson).join(',')}]`;
  let members = '';
  for (const key of Object.keys(value).sort()) {
    const member: unknown = Reflect.get(value, key);
    if (member !== undefined) members += `${members && ','}${JSON.stringify(key)}:${sortedJson(member)}`;
  }
  return `{${members}}`;
}

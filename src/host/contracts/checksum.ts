import { hash } from 'node:crypto';
import type { Contract } from '../../schema/contract.ts';
import { withDigits } from '../../schema/digits.ts';

/** Every load asks again for the contracts that are serving. */
const known = new WeakMap<Contract, string>();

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

import type { Contract } from '../../schema/contract.ts';
import { checksumOf, releaseOf } from './checksum.ts';
import type { History } from './history.ts';
import type { Revision } from './revision.ts';

/** All the activities of one version of a plugin. */
export interface Candidate {
  readonly plugin: string;
  readonly version?: string;
  readonly contracts: ReadonlyMap<string, Contract>;
}

/** Every activity that the other plugins of a load declare, with the plugin that declares it. */
export type Others = ReadonlyMap<string, string>;

/** One activity of a candidate, beside its history. */
export interface Declared {
  readonly name: string;
  readonly contract: Contract;
  readonly checksum: string;
  readonly revisions: readonly Revision[];
  /** The newest revision that has this very contract, retirements aside. */
  readonly recordedAs: Revision | undefined;
}

export function declaredBy(candidate: Candidate, history: History): Declared[] {
  return Array.from(candidate.contracts, ([name, contract]) => {
    const checksum = checksumOf(contract);
    const revisions = history.revisionsOf(name);
    const recordedAs = revisions.findLast((each) => each.checksum === checksum && each.retired === undefined);
    return { name, contract, checksum, revisions, recordedAs };
  });
}

export function releaseOfAll(declared: readonly Declared[]): string {
  return releaseOf(new Map(declared.map(({ name, checksum }) => [name, checksum])));
}

/** What the revisions that a candidate brings have in common. */
export type Origin = Pick<Revision, 'recordedAt' | 'plugin' | 'version' | 'release'>;

export function originOf({ plugin, version }: Candidate, declared: readonly Declared[]): Origin {
  return { recordedAt: new Date().toISOString(), plugin, version, release: releaseOfAll(declared) };
}

/** The revision that would record an activity's new contract. */
export function nextRevision(
  { name, contract, checksum, revisions }: Declared,
  origin: Origin,
  judgement: Pick<Revision, 'verdict' | 'acceptedBreak'>,
): Revision {
  return { activity: name, revision: revisions.length + 1, ...origin, ...judgement, checksum, contract };
}

import { lazy } from '../common/memo.ts';
import type { Problem } from '../common/problem.ts';
import { atOnce, type Steps } from '../common/turns.ts';
import type { Contract } from '../schema/contract.ts';
import type { History } from './history.ts';
import { asDeclared, holds, recordedForm } from './recorded-form.ts';
import { releaseOf, type Revision } from './revision.ts';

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
  /** What a new revision would hold. */
  readonly toRecord: () => ReturnType<typeof recordedForm>;
  readonly revisions: readonly Revision[];
  /** The newest revision that has this very contract, retirements aside. */
  readonly recordedAs: Revision | undefined;
}

export function declaredBy(candidate: Candidate, history: History): Declared[] {
  return atOnce(declaring(candidate, history));
}

export function* declaring(candidate: Candidate, history: History): Steps<Declared[]> {
  const declared: Declared[] = [];
  for (const [name, contract] of candidate.contracts) {
    const revisions = history.revisionsOf(name);
    const recordedAs = revisions.findLast((each) => each.retired === undefined && holds(each, contract));
    const toRecord = lazy(() => recordedForm(asDeclared(contract), history.dir, revisions));
    declared.push({ name, contract, toRecord, revisions, recordedAs });
    yield;
  }
  return declared;
}

/** It is made of the checksums that are recorded, so it tells nothing of a secret value. */
export function releaseOfAll(declared: readonly Declared[]): string {
  return releaseOf(
    new Map(declared.map(({ name, recordedAs, toRecord }) => [name, (recordedAs ?? toRecord()).checksum])),
  );
}

/** What the revisions that a candidate brings have in common. */
export type Origin = Pick<Revision, 'recordedAt' | 'plugin' | 'version' | 'release'>;

export function originOf({ plugin, version }: Candidate, declared: readonly Declared[]): Origin {
  return { recordedAt: new Date().toISOString(), plugin, version, release: releaseOfAll(declared) };
}

/** The revision that would record an activity's new contract. */
export function nextRevision(
  { name, toRecord, revisions }: Declared,
  origin: Origin,
  judgement: Pick<Revision, 'verdict' | 'acceptedBreak'>,
): Revision {
  return { activity: name, revision: revisions.length + 1, ...origin, ...judgement, ...toRecord() };
}

/** Why a plugin may not have the names that it declares. */
export function claimProblems(
  history: History,
  plugin: string,
  declared: readonly Declared[],
  others: Others,
): Problem[] {
  const contested = declared.flatMap(({ name }) => {
    const rival = others.get(name);
    if (rival === undefined || rival === plugin || history.ownerOf(name) === plugin) return [];
    return {
      message: `${name} is also declared by ${rival}, and contracts/ does not show ${plugin} as its owner.`,
      remedy: 'Rename the activity, or give one of the plugins a `prefix`.',
    };
  });
  return [...contested, ...caseClashes(history, declared, others)];
}

/** Refused on every disk, so that a history recorded on Linux can be checked out on macOS and Windows. */
function caseClashes(history: History, declared: readonly Declared[], others: Others): Problem[] {
  const fresh = declared.filter(({ revisions }) => revisions.length === 0).map(({ name }) => name);
  if (fresh.length === 0) return [];
  const spellings = new Map(fresh.map((name) => [name.toLowerCase(), new Set<string>()]));
  for (const name of [...history.activities(), ...others.keys(), ...fresh]) {
    spellings.get(name.toLowerCase())?.add(name);
  }
  return fresh.flatMap((name) => {
    const twin = [...(spellings.get(name.toLowerCase()) ?? [])].find((spelling) => spelling !== name);
    if (twin === undefined) return [];
    return {
      message: `${name} differs from ${twin} only by case, so some disks would give them one folder in contracts/.`,
      remedy: `Give ${name} another name.`,
    };
  });
}

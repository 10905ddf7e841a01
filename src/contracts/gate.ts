// The contract gate: compares a version of a plugin with the history in contracts/, and records what it adds.
import { helperFor } from '../common/helper-threads.ts';
import { lazy } from '../common/memo.ts';
import type { Problem } from '../common/problem.ts';
import { giveWay, mapInTurns, textsOf } from '../common/turns.ts';
import type { Contract } from '../schema/contract.ts';
import { reviewExportedZeros } from './exported.ts';
import type { Whereabouts } from './finding-lines.ts';
import { codeOf } from './folder.ts';
import type { History } from './history.ts';
import type * as Thread from './judge.ts';
import { asDeclared, holds, notesOnSecrets, recordedForm, releaseOf, type Revision } from './revision.ts';

/** All the activities of one version of a plugin. */
export interface Candidate {
  readonly plugin: string;
  readonly version?: string;
  readonly contracts: ReadonlyMap<string, Contract>;
  /** By activity, for the lines of findings. */
  readonly whereabouts?: ReadonlyMap<string, Whereabouts>;
}

/** Every activity that the other plugins of a load declare, with the plugin that declares it. */
type Others = ReadonlyMap<string, string>;

/** One activity of a candidate, beside its history. */
interface Declared {
  readonly name: string;
  readonly contract: Contract;
  /** What a new revision would hold. */
  readonly toRecord: () => ReturnType<typeof recordedForm>;
  readonly revisions: readonly Revision[];
  /** The newest revision that has this very contract, retirements aside. */
  readonly recordedAs: Revision | undefined;
}

/** What the revisions that a candidate brings have in common. */
type Origin = Pick<Revision, 'recordedAt' | 'plugin' | 'version' | 'release'>;

export interface Admission {
  /** Why the plugin is refused. Empty when it is admitted. */
  readonly problems: Problem[];
  /** What an operator should know: ordered changes, rollbacks, changes of owner. */
  readonly notes: string[];
  /** Activities that are accepted but not in contracts/. */
  readonly unrecorded: string[];
  /** The recorded revision that each contract equals. */
  readonly revisions: ReadonlyMap<string, number>;
}

export interface AdmitOptions {
  /** Record new contracts, and refuse the plugin when that fails. */
  readonly record: boolean;
  readonly others: Others;
  /** Activities that may be served even when contracts/ cannot be written. */
  readonly learned?: ReadonlySet<string>;
  /** By default it judges in this thread. */
  readonly judge?: Judge;
}

type Judge = (...change: Parameters<typeof Thread.judgeChange>) => Promise<Thread.Review>;

/** What the gate makes of a candidate, before anything is written. */
interface Assessment {
  readonly problems: Problem[];
  readonly notes: string[];
  readonly revisions: Map<string, number>;
  readonly newContracts: Revision[];
  readonly newOwners: Revision[];
}

const judgeHere: Judge = async (...change) => (await import('./judge.ts')).judgeChange(...change);

const inThread = helperFor<typeof Thread>(new URL('./judge.js', import.meta.url));

export const judgeInThread: Judge = async (contract, revisions, rolledBackTo, whereabouts) =>
  inThread('project', 'review', JSON.stringify(contract), await textsOf(revisions), rolledBackTo, whereabouts);

/** Decides whether a version of a plugin may be served. Nothing is recorded for one that breaks a caller. */
export async function admit(history: History, candidate: Candidate, options: AdmitOptions): Promise<Admission> {
  const { problems, notes, revisions, newContracts, newOwners } = await assess(history, candidate, options);
  if (problems.length > 0) return refusal(problems);
  if (!options.record) {
    return { problems, notes, revisions, unrecorded: [...newContracts, ...newOwners].map((each) => each.activity) };
  }

  const unrecorded: string[] = [];
  for (const revision of [...newContracts, ...newOwners]) {
    const isNewContract = !revisions.has(revision.activity);
    try {
      // Another host got there first. The history now shows what it recorded, which this plugin must also respect.
      if (!(await history.append(revision))) return await admit(history, candidate, options);
      if (isNewContract) revisions.set(revision.activity, revision.revision);
    } catch (error) {
      // A rollback across a move must work on a read-only folder, and a learned contract cannot be committed ahead.
      const mustRecord = isNewContract && !options.learned?.has(revision.activity);
      if (mustRecord) return refusal([cannotRecord(history, revision, error)]);
      unrecorded.push(revision.activity);
    }
  }
  return { problems, notes, revisions, unrecorded };
}

async function assess(
  history: History,
  candidate: Candidate,
  { others, judge = judgeHere }: AdmitOptions,
): Promise<Assessment> {
  const problems = history.damage({ plugin: candidate.plugin, activities: [...candidate.contracts.keys()] });
  const assessment: Assessment = { problems, notes: [], revisions: new Map(), newContracts: [], newOwners: [] };
  if (problems.length > 0) return assessment;

  const declared = await mapInTurns(candidate.contracts, ([name, contract]) => declaredAs(name, contract, history));
  problems.push(...claimProblems(history, candidate.plugin, declared, others));
  if (problems.length > 0) return assessment;

  assessDropped(assessment, history, candidate, declared, others);

  // What a new revision holds is worked out here, in turns, and not all at once for the release's id.
  await mapInTurns(declared, ({ recordedAs, toRecord }) => recordedAs ?? toRecord());
  const origin = lazy(() => originOf(candidate, declared));
  for (const activity of declared) {
    const { recordedAs, revisions } = activity;
    if (recordedAs) assessment.revisions.set(activity.name, recordedAs.revision);
    if (recordedAs?.revision === revisions.length && recordedAs.plugin === candidate.plugin) continue;
    await giveWay();
    await assessChange(assessment, history, activity, origin(), judge, candidate.whereabouts?.get(activity.name));
  }
  assessment.notes.push(...assessment.newContracts.flatMap(notesOnSecrets));
  return assessment;
}

async function assessChange(
  assessment: Assessment,
  history: History,
  activity: Declared,
  origin: Origin,
  judge: Judge,
  whereabouts: Whereabouts | undefined,
): Promise<void> {
  const { name, recordedAs, revisions } = activity;
  const newest = revisions.at(-1);
  if (newest === undefined) {
    assessment.newContracts.push(nextRevision(activity, origin, { verdict: 'ordered' }));
    const { problem, note } = await reviewExportedZeros(name, activity.contract, whereabouts);
    if (problem) assessment.problems.push(problem);
    if (note) assessment.notes.push(note);
    return;
  }

  const isMoving = newest.retired === undefined && newest.plugin !== origin.plugin;
  if (isMoving) assessment.notes.push(`${name} moves from ${newest.plugin} to ${origin.plugin}.`);
  if (recordedAs && isMoving) assessment.newOwners.push(history.successorOf(name, origin));
  if (recordedAs && newest.retired !== undefined)
    assessment.notes.push(`${name} is still declared, though retired: ${newest.retired}`);
  if (recordedAs && holds(newest, activity.contract)) return;

  const { verdict, problems, notes } = await judge(activity.contract, revisions, recordedAs?.revision, whereabouts);
  assessment.problems.push(...problems);
  assessment.notes.push(...notes);
  if (!recordedAs) assessment.newContracts.push(nextRevision(activity, origin, { verdict }));
}

export function refusal(problems: Problem[]): Admission {
  return { problems, notes: [], unrecorded: [], revisions: new Map() };
}

function cannotRecord(history: History, { activity }: Revision, error: unknown): Problem {
  return {
    message: `The contract of ${activity} is not recorded, and contracts/ cannot be written (${codeOf(error)}).`,
    remedy: 'Run `riser check --write` where the project is writable, then commit and deploy contracts/ with it.',
    file: history.folderOf(activity),
  };
}

/**
 * A plugin that stops declaring a live activity breaks its callers, unless the activity has moved to another plugin or
 * the whole plugin has gone back to a state from before the activity was added.
 *
 * Going back and dropping can look alike, so the history decides. Every contract of the candidate must be recorded,
 * and either they are exactly a recorded release, or the missing activity came in a later release than all of them.
 * A version number that has not gone back with them gives the change away as a removal.
 */
function assessDropped(
  { problems, notes }: Assessment,
  history: History,
  candidate: Candidate,
  declared: readonly Declared[],
  others: Others,
): void {
  const { plugin, contracts } = candidate;
  const missing = expectedOf(history, candidate, others).filter((name) => !contracts.has(name) && !others.has(name));
  if (missing.length === 0) return;

  const predates = rollbackTest(candidate, declared);
  for (const name of missing) {
    if (predates(arrivalOf(history.revisionsOf(name)))) {
      notes.push(`${plugin} is rolled back to before ${name} was added: calls to ${name} fail.`);
    } else {
      problems.push({
        message: `${name} is recorded in contracts/ but ${plugin} no longer declares it, which breaks its callers.`,
        remedy: `Declare it again, or withdraw it on purpose: riser contracts retire ${name} --reason "..."`,
      });
    }
  }
}

/** The candidate's live activities, and those of a plugin that it replaces, as after the renaming of a folder. */
function expectedOf(history: History, candidate: Candidate, others: Others): string[] {
  const owners = new Set([candidate.plugin]);
  const present = lazy(() => new Set(others.values()));
  for (const name of candidate.contracts.keys()) {
    const owner = history.ownerOf(name);
    if (owner !== undefined && !owners.has(owner) && !present().has(owner)) owners.add(owner);
  }
  return [...owners].flatMap((owner) => history.activitiesOf(owner));
}

/** The revision with which an activity came to its present owner. */
function arrivalOf(revisions: readonly Revision[]): Revision | undefined {
  const owner = revisions.at(-1)?.plugin;
  return revisions[revisions.findLastIndex((each) => each.plugin !== owner || each.retired !== undefined) + 1];
}

/** Gives a test of whether the candidate is the plugin as it was before some revision arrived. */
function rollbackTest(candidate: Candidate, declared: readonly Declared[]): (arrival?: Revision) => boolean {
  const own = declared.map(({ revisions }) => revisions.filter((each) => each.plugin === candidate.plugin));
  const firstSeen = declared.flatMap(({ contract }, at) => own[at]?.find((each) => holds(each, contract)) ?? []);
  if (declared.length === 0 || firstSeen.length < declared.length) return () => false;

  const release = releaseOfAll(declared);
  const isRecordedRelease = own.flat().some((each) => each.release === release);
  const hasItsOldVersion = firstSeen.some((each) => each.version === candidate.version);
  return (arrival) => {
    if (arrival === undefined) return false;
    if (!hasItsOldVersion && isAtLeast(candidate.version, arrival.version)) return false;
    const isEarlier = (each: Revision): boolean =>
      each.release !== arrival.release && each.recordedAt < arrival.recordedAt;
    return isRecordedRelease || firstSeen.every(isEarlier);
  };
}

/** False when either version is not of the dotted, numeric kind that has an order. */
function isAtLeast(version: string | undefined, other: string | undefined): boolean {
  const [mine, theirs] = [version, other].map((text) => /^v?(\d+(?:\.\d+)*)$/.exec(text ?? '')?.[1]);
  return mine !== undefined && theirs !== undefined && mine.localeCompare(theirs, 'en', { numeric: true }) >= 0;
}

export function declaredBy({ contracts }: Candidate, history: History): Declared[] {
  return [...contracts].map(([name, contract]) => declaredAs(name, contract, history));
}

function declaredAs(name: string, contract: Contract, history: History): Declared {
  const revisions = history.revisionsOf(name);
  const recordedAs = revisions.findLast((each) => each.retired === undefined && holds(each, contract));
  const toRecord = lazy(() => recordedForm(asDeclared(contract), history.dir, revisions));
  return { name, contract, toRecord, revisions, recordedAs };
}

/** It is made of the checksums that are recorded, so it tells nothing of a secret value. */
export function releaseOfAll(declared: readonly Declared[]): string {
  return releaseOf(declared.map(({ name, recordedAs, toRecord }) => [name, (recordedAs ?? toRecord()).checksum]));
}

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
function claimProblems(history: History, plugin: string, declared: readonly Declared[], others: Others): Problem[] {
  return declared.flatMap(({ name }) => {
    const rival = others.get(name);
    if (rival === undefined || rival === plugin || history.ownerOf(name) === plugin) return [];
    return {
      message: `${name} is also declared by ${rival}, and contracts/ does not show ${plugin} as its owner.`,
      remedy: 'Rename the activity, or give one of the plugins a `prefix`.',
    };
  });
}

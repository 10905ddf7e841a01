// A plugin that stops declaring a live activity breaks its callers, unless the activity has moved to another plugin or
// the whole plugin has gone back to a state from before the activity was added.
//
// Going back and dropping can look alike, so the history decides. Every contract of the candidate must be recorded,
// and either they are exactly a recorded release, or the missing activity came in a later release than all of them.
// A version number that has not gone back with them gives the change away as a removal.

import type { Problem } from '../../plugins/problem.ts';
import { type Candidate, type Declared, type Others, releaseOfAll } from './candidate.ts';
import type { History } from './history.ts';
import { holds } from './recorded-form.ts';
import type { Revision } from './revision.ts';

export function reviewDropped(
  history: History,
  candidate: Candidate,
  declared: readonly Declared[],
  others: Others,
): { problems: Problem[]; notes: string[] } {
  const problems: Problem[] = [];
  const notes: string[] = [];
  const missing = expectedOf(history, candidate, others).filter((name) => !candidate.contracts.has(name));
  if (missing.length === 0) return { problems, notes };

  const predates = rollbackTest(candidate, declared);
  for (const name of missing) {
    if (others.has(name)) continue;
    if (predates(arrivalOf(history.revisionsOf(name)))) {
      notes.push(`${candidate.plugin} is rolled back to before ${name} was added: calls to ${name} fail.`);
    } else {
      problems.push(droppedProblem(name, candidate.plugin));
    }
  }
  return { problems, notes };
}

export function droppedProblem(name: string, plugin: string): Problem {
  return {
    message: `${name} is recorded in contracts/ but ${plugin} no longer declares it, which breaks its callers.`,
    remedy: `Declare it again, or withdraw it on purpose: riser contracts retire ${name} --reason "..."`,
  };
}

/** The candidate's live activities, and those of a plugin that it replaces, as after the renaming of a folder. */
function expectedOf(history: History, candidate: Candidate, others: Others): string[] {
  const owners = new Set([candidate.plugin]);
  let present: Set<string> | undefined;
  for (const name of candidate.contracts.keys()) {
    const owner = history.ownerOf(name);
    if (owner === undefined || owners.has(owner)) continue;
    present ??= new Set(others.values());
    if (!present.has(owner)) owners.add(owner);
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

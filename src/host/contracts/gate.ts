import { join } from 'node:path';
import type { Problem } from '../../plugins/problem.ts';
import { helperFor } from '../helper-threads.ts';
import { giveWay, inTurns, mapInTurns, textsOf } from '../turns.ts';
import type { Candidate, Declared, Origin, Others } from './candidate.ts';
import { declaring, nextRevision, originOf } from './candidate.ts';
import { claimProblems } from './claims.ts';
import { reviewDropped } from './dropped.ts';
import type { History } from './history.ts';
import type * as Thread from './judge-thread.ts';
import type { judgeChange, Review } from './judge.ts';
import { holds } from './recorded-form.ts';
import type { Revision } from './revision.ts';
import { notesOnSecrets } from './secret-values.ts';
import { codeOf } from './store.ts';

export type { Candidate } from './candidate.ts';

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

type Judge = (...change: Parameters<typeof judgeChange>) => Promise<Review>;

const judgeHere: Judge = async (...change) => (await import('./judge.ts')).judgeChange(...change);

const inThread = helperFor<typeof Thread>(new URL('./judge-thread.js', import.meta.url));

export const judgeInThread: Judge = async (contract, revisions, rolledBackTo) =>
  inThread('project', 'review', JSON.stringify(contract), await textsOf(revisions), rolledBackTo);

/** What the gate makes of a candidate, before anything is written. */
interface Plan {
  readonly problems: Problem[];
  readonly notes: string[];
  readonly revisions: Map<string, number>;
  readonly newContracts: Revision[];
  readonly newOwners: Revision[];
}

/** Decides whether a version of a plugin may be served. Nothing is recorded for one that breaks a caller. */
export async function admit(history: History, candidate: Candidate, options: AdmitOptions): Promise<Admission> {
  const plan = await planFor(history, candidate, options);
  const { problems, notes, revisions, newContracts, newOwners } = plan;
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

async function planFor(
  history: History,
  candidate: Candidate,
  { others, judge = judgeHere }: AdmitOptions,
): Promise<Plan> {
  const problems = history.damage({ plugin: candidate.plugin, activities: [...candidate.contracts.keys()] });
  const plan: Plan = { problems, notes: [], revisions: new Map(), newContracts: [], newOwners: [] };
  if (problems.length > 0) return plan;

  const declared = await inTurns(declaring(candidate, history));
  problems.push(...claimProblems(history, candidate.plugin, declared, others));
  if (problems.length > 0) return plan;

  const dropped = reviewDropped(history, candidate, declared, others);
  problems.push(...dropped.problems);
  plan.notes.push(...dropped.notes);

  // What a new revision holds is worked out here, in turns, and not all at once for the release's id.
  await mapInTurns(declared, ({ recordedAs, toRecord }) => recordedAs ?? toRecord());
  let origin: Origin | undefined;
  for (const activity of declared) {
    const { recordedAs, revisions } = activity;
    if (recordedAs) plan.revisions.set(activity.name, recordedAs.revision);
    if (recordedAs?.revision === revisions.length && recordedAs.plugin === candidate.plugin) continue;
    origin ??= originOf(candidate, declared);
    await giveWay();
    await planChange(plan, history, activity, origin, judge);
  }
  plan.notes.push(...plan.newContracts.flatMap(notesOnSecrets));
  return plan;
}

async function planChange(
  plan: Plan,
  history: History,
  activity: Declared,
  origin: Origin,
  judge: Judge,
): Promise<void> {
  const { name, recordedAs, revisions } = activity;
  const newest = revisions.at(-1);
  if (newest === undefined) {
    plan.newContracts.push(nextRevision(activity, origin, { verdict: 'ordered' }));
    return;
  }

  const isMoving = newest.retired === undefined && newest.plugin !== origin.plugin;
  if (isMoving) plan.notes.push(`${name} moves from ${newest.plugin} to ${origin.plugin}.`);
  if (recordedAs && isMoving) plan.newOwners.push(history.successorOf(name, origin));
  if (recordedAs && newest.retired !== undefined)
    plan.notes.push(`${name} is still declared, though retired: ${newest.retired}`);
  if (recordedAs && holds(newest, activity.contract)) return;

  const { verdict, problems, notes } = await judge(activity.contract, revisions, recordedAs?.revision);
  plan.problems.push(...problems);
  plan.notes.push(...notes);
  if (!recordedAs) plan.newContracts.push(nextRevision(activity, origin, { verdict }));
}

function refusal(problems: Problem[]): Admission {
  return { problems, notes: [], unrecorded: [], revisions: new Map() };
}

function cannotRecord(history: History, { activity }: Revision, error: unknown): Problem {
  return {
    message: `The contract of ${activity} is not recorded, and contracts/ cannot be written (${codeOf(error)}).`,
    remedy: 'Run `riser check --write` where the project is writable, then commit and deploy contracts/ with it.',
    file: join(history.dir, activity),
  };
}

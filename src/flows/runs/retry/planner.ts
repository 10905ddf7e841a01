// Works out a retry's progress in a helper thread, since it goes through every value of the failed run.
import { existsSync } from 'node:fs';
import type { RunRetry } from '../../../resources/runs.ts';
import type { Contract, Schema } from '../../../schema/contract.ts';
import { fileIdsIn } from '../../../store/files.ts';
import { storedPath } from '../../../store/paths.ts';
import { type Outcome, outcomeOf } from '../../interpreter/outcomes.ts';
import { type KeptValue, NO_PROGRESS, type Progress } from '../../interpreter/resumption.ts';
import type { StepRecord } from '../../interpreter/scope.ts';
import type { ValueRef } from '../../interpreter/value-refs.ts';
import { asText, bytesOf, parseValue, textOf } from '../../json.ts';
import type { Plan } from '../../plan.ts';
import { identify, type SentRef, workOut } from '../large-values-thread.ts';
import type { RunArgument } from '../recorded/protocol.ts';
import { decoded, fitProgress } from './fit.ts';
import { CannotRetry, reckon } from './progress.ts';
import { StepPaths } from './step-paths.ts';

export interface FailedRun {
  /** The JSON of its `RunArgument`. */
  readonly argument: Uint8Array;
  /** The JSON of its `Outcome`s. An unrecorded run has its records in the argument instead. */
  readonly outcomes: Uint8Array | undefined;
  /** The folder of the stored values. */
  readonly dir: string;
}

/** The flow as it is now. */
export interface Latest {
  readonly plan: Plan;
  readonly event: Schema | undefined;
  readonly contracts: ReadonlyMap<string, Contract>;
}

export interface PlannedRetry extends Pick<RunRetry, 'steps' | 'notes'> {
  /** The JSON of its `Progress`. */
  readonly progress: Uint8Array;
  /** With `Latest`, the JSON of the event as the trigger now reads it. */
  readonly event?: Uint8Array;
  /** The stored files that it names. */
  readonly files: string[];
}

/** A larger output of an unrecorded run stays in the state folder. */
const MAX_INLINE_LENGTH = 256 * 1024;

const EXPIRED = 'a large value of it has expired, or is in another state folder';

export function planRetry(run: FailedRun, latest?: Latest): PlannedRetry {
  try {
    return planOrThrow(run, latest);
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === 'ENOENT' ? new CannotRetry(EXPIRED) : error;
  }
}

function planOrThrow({ argument, outcomes, dir }: FailedRun, latest: Latest | undefined): PlannedRetry {
  const { plan, variables, failed, retry, isScheduled } = parseValue(asText(argument)) as RunArgument;
  const open = (value: KeptValue): string =>
    'json' in value ? value.json : asText(workOut({ ref: value as SentRef, dir }).json);
  const earlier = retry ? (parseValue(open(retry.progress)) as Progress) : NO_PROGRESS;
  const ended = failed ? writtenOutcomes(failed, open) : (parseValue(asText(outcomes ?? '[]')) as Outcome[]);
  const before = new StepPaths(plan);
  const reckoning = reckon(before, earlier, ended, (list) => identify({ ref: list as SentRef, dir }));
  const fitted =
    latest && fitProgress(reckoning.progress, { ...latest, before, now: new StepPaths(latest.plan), open });
  // A schedule's event is made by the run itself.
  const schema = isScheduled ? undefined : latest?.event;
  const event = latest && decoded(open(variables[plan.trigger!]!), { schema }, 'its event');

  const progress = textOf((fitted ?? reckoning).progress);
  const named = progress + textOf(variables);
  const isThere = (id: string): boolean => existsSync(storedPath(dir, id) ?? '');
  for (const [, id] of named.matchAll(/"stored":"([\da-f-]{38,53})"/g))
    if (!isThere(id!)) throw new CannotRetry(EXPIRED);
  const files = [...new Set(fileIdsIn(named))];
  const notes = [...reckoning.notes, ...(fitted?.notes ?? [])];
  if (!files.every(isThere)) notes.push('an upload of it has expired, so a step that reads the file will fail');
  const planned = { steps: reckoning.steps, notes, files: files.filter(isThere), progress: bytesOf(progress) };
  return event === undefined ? planned : { ...planned, event: bytesOf(event) };
}

function writtenOutcomes(
  { trail, whole }: NonNullable<RunArgument['failed']>,
  open: (ref: ValueRef) => string,
): Outcome[] {
  const records = whole ? (parseValue(open(whole)) as StepRecord[]) : trail;
  return records.map((record, item) => {
    const outcome = outcomeOf(record);
    if (!whole || !('stored' in whole) || textOf(record.output ?? null).length <= MAX_INLINE_LENGTH) return outcome;
    const variables = [['record', { stored: whole.stored, item }]] as const;
    return { ...outcome, output: { tree: { path: ['record', 'output'] }, variables } };
  });
}

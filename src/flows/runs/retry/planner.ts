// Works out a retry's progress in a helper thread, since it goes through every value of the failed run.
import type { RunRetry } from '../../../resources/runs.ts';
import type { Contract, Schema } from '../../../schema/contract.ts';
import { fileIdsIn } from '../../../store/file-ids.ts';
import { type Outcome, outcomeOf } from '../../interpreter/outcomes.ts';
import { NO_PROGRESS, type Progress } from '../../interpreter/resumption.ts';
import type { StepRecord } from '../../interpreter/scope.ts';
import { valueIn } from '../../interpreter/value-refs.ts';
import { asText, bytesOf, parseValue, textOf } from '../../json.ts';
import type { Plan } from '../../plan.ts';
import { identitiesOf } from '../large-values-thread.ts';
import type { RunArgument } from '../recorded/protocol.ts';
import { decoded, fitProgress } from './fit.ts';
import { reckon } from './progress.ts';
import { StepPaths } from './step-paths.ts';

export interface FailedRun {
  /** The JSON of its `RunArgument`. */
  readonly argument: Uint8Array;
  /** The JSON of its `Outcome`s. An unrecorded run has its records in the argument instead. */
  readonly outcomes: Uint8Array | undefined;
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
  /** The JSON of each variable that the run started with. With `Latest`, only the event, as the trigger now reads it. */
  readonly variables: ReadonlyMap<string, Uint8Array>;
  /** The ids of files that stand in either. */
  readonly files: string[];
}

/** Every reference of the run must hold its value. */
export function planRetry({ argument, outcomes }: FailedRun, latest?: Latest): PlannedRetry {
  const { plan, variables: given, failed, retry, isScheduled } = parseValue(asText(argument)) as RunArgument;
  const earlier = retry ? (valueIn(retry.progress) as Progress) : NO_PROGRESS;
  const records = failed?.whole ? (valueIn(failed.whole) as StepRecord[]) : failed?.trail;
  const ended = records?.map(outcomeOf) ?? (parseValue(asText(outcomes ?? '[]')) as Outcome[]);
  const before = new StepPaths(plan);
  const reckoning = reckon(before, earlier, ended, (list) => identitiesOf(valueIn(list)));
  const fitted = latest && fitProgress(reckoning.progress, { ...latest, before, now: new StepPaths(latest.plan) });
  // A schedule's event is made by the run itself.
  const schema = isScheduled ? undefined : latest?.event;
  const variables = (latest ? [plan.trigger!] : Object.keys(given)).map(
    (name) => [name, decoded(textOf(valueIn(given[name]!)), { schema }, 'its event')] as const,
  );
  const progress = textOf((fitted ?? reckoning).progress);
  return {
    steps: reckoning.steps,
    notes: [...reckoning.notes, ...(fitted?.notes ?? [])],
    files: [...new Set([progress, ...variables.map(([, json]) => json)].flatMap(fileIdsIn))],
    progress: bytesOf(progress),
    variables: new Map(variables.map(([name, json]) => [name, bytesOf(json)])),
  };
}

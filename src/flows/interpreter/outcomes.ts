// What a run that has ended tells a retry of each step.
import { asText, Raw } from '../json.ts';
import type { KeptValue } from './resumption.ts';
import type { StepRecord } from './scope.ts';
import { refOf } from './value-refs.ts';

export interface Outcome extends Pick<StepRecord, 'label' | 'status' | 'error' | 'isKept' | 'forRetry'> {
  readonly wasCalled: boolean;
  readonly output?: KeptValue;
}

export function outcomeOf({ label, status, error, isKept, forRetry, input, output }: StepRecord): Outcome {
  const outcome = { label, status, error, isKept, forRetry, wasCalled: input !== undefined };
  if (output === undefined || isKept) return outcome;
  return { ...outcome, output: output instanceof Raw ? { json: asText(output.json) } : refOf(output) };
}

// What workflow code asks of its host. Each request is a local activity, so its answer is in the run's history: a replay
// gets what the contract and the bindings said then, whatever they say now. The names and shapes here are therefore a
// stored format, and may only grow.
import { ActivityFailure, CancellationScope, scheduleLocalActivity } from '@temporalio/workflow';
import type { Encoding } from '../../envelope/payloads.ts';

export const STEPS = {
  /** From the run's argument to a `ReadInput`. */
  readInput: 'riser.ReadInput',
  /** From the encoding and the output to the run's result, or to null if that is the output as it stands. */
  writeOutput: 'riser.WriteOutput',
  /** From the hook's name, its options and the input to a `HookPlan`. */
  planHook: 'riser.PlanHook',
  /** From the hook's name, what its binding returned and the plan's `quotesIntegers` to the output. */
  readHookOutput: 'riser.ReadHookOutput',
  /** In the retry of a run that timed out, from nothing to the prefix of that run's activity ids. */
  findKeyPrefix: 'riser.FindKeyPrefix',
} as const;

export interface ReadInput {
  /** The encoding of the caller's argument, which the result must have too. */
  readonly encoding: Encoding;
  /** Absent when decoding changed nothing, which spares the history a second copy. */
  readonly input?: unknown;
}

export type HookPlan =
  | { readonly output: unknown }
  | {
      readonly workflowType: string;
      readonly taskQueue: string;
      readonly argument: string;
      readonly idPrefix: string;
      readonly timeoutMs: number;
      readonly quotesIntegers?: boolean;
    };

const OPTIONS = { startToCloseTimeout: '1 minute', retry: { maximumAttempts: 5 } } as const;

/** A step is short, and a run that is being cancelled still needs its answer. */
export async function askHost<Answer>(
  step: string,
  args: unknown[],
  typeInfo?: Parameters<typeof scheduleLocalActivity>[3],
): Promise<Answer> {
  try {
    return await CancellationScope.nonCancellable(() => scheduleLocalActivity<Answer>(step, args, OPTIONS, typeInfo));
  } catch (error) {
    throw error instanceof ActivityFailure ? error.cause : error;
  }
}

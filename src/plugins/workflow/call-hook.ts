import { rawValueTypeInfo } from '@temporalio/common';
import { ApplicationFailure, executeChild, isCancellation, TimeoutFailure, uuid4 } from '@temporalio/workflow';
import type { FailureCode } from '../../envelope/failure.ts';
import { withGettersRead } from '../../schema/getters.ts';
import type { HookOptions, Hooks, InputIn, NameIn, OutputIn } from '../author/hooks.ts';
import { HOOK_TIMEOUT, NO_BINDING } from '../author/hooks.ts';
import { hookErrorOf } from '../hook-error.ts';
import { fullName, hookInputOf } from './catalog.ts';
import { plainJson } from './converter.ts';
import { askHost, type HookPlan, STEPS } from './host-steps.ts';

/**
 * Calls whatever is bound to one of the plugin's hooks. With nothing bound, an optional hook gives `{}`, and a required
 * one fails in a way that `isNoBinding` recognises.
 */
export async function callHook<Name extends NameIn<Hooks>>(
  name: Name,
  input?: InputIn<Hooks, Name>,
  options: HookOptions = {},
): Promise<OutputIn<Hooks, Name>> {
  const given = withGettersRead(hookInputOf(name), input ?? {});
  const plan = await askHost<HookPlan>(STEPS.planHook, [{ ...options, hook: name }, given]);
  if ('output' in plan) return plan.output as OutputIn<Hooks, Name>;

  const answer: unknown = await executeChild(plan.workflowType, {
    taskQueue: plan.taskQueue,
    args: [plainJson(plan.argument)],
    workflowId: plan.idPrefix + uuid4(),
    workflowExecutionTimeout: plan.timeoutMs,
    typeInfo: { outputType: rawValueTypeInfo },
  }).catch((error: Error) => {
    if (isCancellation(error)) throw error;
    const { message } = error.cause instanceof Error ? error.cause : error;
    throw ApplicationFailure.create(hookErrorOf(fullName(name), { code: codeOf(error.cause), message }));
  });
  return askHost(STEPS.readHookOutput, [name, answer]);
}

/** Only the platform can tell whether it has a binding, so that may come as the child's failure. */
function codeOf(cause: unknown): FailureCode {
  const type = cause instanceof ApplicationFailure ? cause.type : undefined;
  if (type === NO_BINDING) return 'no-binding';
  return type === HOOK_TIMEOUT || cause instanceof TimeoutFailure ? 'deadline' : 'hook-failed';
}

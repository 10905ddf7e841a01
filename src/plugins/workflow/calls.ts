// `activity()` and `callHook()`, which `riser-host/workflow` adds to Temporal's API.
import { rawValueTypeInfo } from '@temporalio/common';
import {
  type ActivityOptions,
  ApplicationFailure,
  executeChild,
  isCancellation,
  patched,
  scheduleActivity,
  TimeoutFailure,
  uuid4,
  workflowInfo,
} from '@temporalio/workflow';
import { readJson, writeJson } from '../../common/exact-json.ts';
import type { FailureCode } from '../../common/failure.ts';
import type { Schema } from '../../schema/contract.ts';
import { prepareInput, withGettersRead } from '../../schema/prepare-input.ts';
import { childIdOf, fitsLimit, SHORT_ID_LIMIT } from '../../temporal/id-limit.ts';
import { idPart } from '../../temporal/names.ts';
import {
  HOOK_TIMEOUT,
  hookErrorOf,
  type HookOptions,
  type Hooks,
  type InputIn,
  type NameIn,
  NO_BINDING,
  type OutputIn,
} from '../author/hooks.ts';
import { type Callee, calleeOf, fullName, hookInputOf } from './catalog.ts';
import { enveloped, plainJson } from './converter.ts';
import { askHost, type HookPlan, STEPS } from './host-steps.ts';

/** The activities of a project, private ones included, as `{ Name: { input; output } }`. `riser types` fills it in. */
export interface Activities {}

/** An adopted worker's activity has a list as its `input`. One that the project lacks may take anything. */
type ArgumentsOf<Name> = Name extends keyof Activities
  ? Activities[Name] extends { calling: 'temporal' }
    ? InputIn<Activities, Name> extends infer List extends unknown[]
      ? List
      : unknown[]
    : [input: InputIn<Activities, Name>]
  : unknown[];

/** For an activity that this host lacks: another host on the queue, or another service, may have it. */
const UNKNOWN: Callee = { isWorkflow: false, startToCloseMs: 30_000, attempts: 3 };

/**
 * A function that calls an activity of the host. What the options leave out comes from the activity's descriptor.
 * One of kind workflow runs as a child, whose run time is `startToCloseTimeout`. One of an adopted worker, or on
 * another queue, gets the arguments as they are given.
 */
export function activity<Name extends NameIn<Activities>>(
  name: Name,
  given: ActivityOptions = {},
): (...args: ArgumentsOf<Name>) => Promise<OutputIn<Activities, Name>> {
  return async (...values: unknown[]) => {
    const isOnOwnQueue = (given.taskQueue ?? workflowInfo().taskQueue) === workflowInfo().taskQueue;
    const callee = (isOnOwnQueue && calleeOf(fullName(name))) || UNKNOWN;
    const options = withDefaults(given, callee);
    if (!isOnOwnQueue || callee.isPositional) return scheduleActivity(name, values, options);
    const input = withGettersRead(callee.input, values[0] ?? {});
    const args = [callee.input && callee.isGuarded ? guarded(fullName(name), callee.input, input) : input];
    if (!callee.isWorkflow) return scheduleActivity(name, args, options);
    return executeChild(name as string, {
      args,
      workflowId: newChildId(name),
      workflowRunTimeout: options.startToCloseTimeout,
      workflowExecutionTimeout: options.scheduleToCloseTimeout,
      retry: options.retry,
      priority: options.priority,
    });
  };
}

/** A workflow cannot ask for the server's limit, and no caller knows this id, so it is made to fit the smallest. */
function newChildId(name: string): string {
  const [parent, end] = [`${workflowInfo().workflowId}/${idPart(name)}`, uuid4()];
  const id = `${parent}/${end}`;
  return fitsLimit(id, SHORT_ID_LIMIT) || !patched('riser-short-child-id')
    ? id
    : childIdOf(parent, end, SHORT_ID_LIMIT);
}

/** An older host may take the task, so it gets a renamed field under both names, and is told which fields are critical. */
function guarded(name: string, schema: Schema, input: unknown): unknown {
  const copy = readJson(writeJson(input));
  const critical = prepareInput(schema, copy);
  return critical.length > 0 ? enveloped(name, copy, { 'must-understand': critical.join(',') }) : copy;
}

function withDefaults(options: ActivityOptions, { startToCloseMs, heartbeatMs, attempts }: Callee): ActivityOptions {
  return {
    startToCloseTimeout: options.scheduleToCloseTimeout === undefined ? startToCloseMs : undefined,
    heartbeatTimeout: heartbeatMs,
    ...options,
    retry: { maximumAttempts: attempts, ...options.retry },
  };
}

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
  return askHost(STEPS.readHookOutput, [name, answer, plan.quotesIntegers === true]);
}

/** Only the platform can tell whether it has a binding, so that may come as the child's failure. */
function codeOf(cause: unknown): FailureCode {
  const type = cause instanceof ApplicationFailure ? cause.type : undefined;
  if (type === NO_BINDING) return 'no-binding';
  return type === HOOK_TIMEOUT || cause instanceof TimeoutFailure ? 'deadline' : 'hook-failed';
}

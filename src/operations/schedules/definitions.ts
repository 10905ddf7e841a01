// Between an operator's definition of a schedule and what Temporal stores.
import { writeJson } from '../../common/exact-json.ts';
import { formatDuration, parseDuration } from '../../common/quantities.ts';
import { CallError, refuse } from '../../envelope/failure.ts';
import { plainPayload } from '../../envelope/payloads.ts';
import type { Dispatcher } from '../../host/dispatcher.ts';
import type { CallPlan } from '../../host/durable/call-workflow.ts';
import { callPlanOf } from '../../host/durable/calls.ts';
import { jsonIn } from '../../host/shown-payloads.ts';
import type { ScheduleDefinition } from '../../resources/schedules.ts';
import { callQueueOf } from '../../temporal/queues.ts';
import type { Action, ScheduleSettings } from '../../temporal/schedules/schedules.ts';
import type { Timing } from '../../temporal/schedules/timing.ts';
import type { ReaderParts } from '../runs/reader.ts';
import { checkInput, workflowNamed } from '../startable.ts';

export interface ScheduleParts extends ReaderParts {
  readonly dispatcher: Dispatcher;
}

const MAX_INPUT_BYTES = 1024 * 1024;

/** Its input is not masked. */
export function definitionOf(
  { action, timing: { cron, timezone, everyMs, at } }: ScheduleSettings,
  service: string,
): ScheduleDefinition {
  const [first, second] = action.args.map((argument) => jsonIn(argument));
  const isCall = action.taskQueue === callQueueOf(service);
  const target = isCall
    ? { activity: (first as CallPlan).activity, input: second }
    : { workflow: action.workflowType, input: first };
  return {
    ...target,
    cron: cron && [...cron],
    timezone,
    every: everyMs === undefined ? undefined : formatDuration(everyMs),
    at,
  };
}

/** A moment that has passed would never fire, so it is taken only from a schedule that has it already. */
export function timingFor({ cron, timezone, every, at }: ScheduleDefinition, stored?: ScheduleDefinition): Timing {
  if (at !== undefined && at !== stored?.at && Date.parse(at) < Date.now())
    refuse('bad-request', `${at} has passed, so the schedule would never fire; give a later moment`);
  const everyMs = every === undefined ? undefined : parseDuration(every);
  if (every !== undefined && everyMs === undefined)
    refuse('bad-request', 'every must be a time with its unit, such as 1h or 90s');
  return { cron, timezone, everyMs, at };
}

/** The input is stored as it was given, so each run decodes it by the contract of its own day. */
export async function actionFor(
  parts: ScheduleParts,
  { workflow, activity, input = {} }: ScheduleDefinition,
): Promise<Action> {
  const { service } = parts.settings;
  if ((workflow === undefined) === (activity === undefined))
    refuse('bad-request', 'a schedule starts either a workflow or an activity');
  const found =
    workflow === undefined ? parts.dispatcher.resolve(activity ?? '') : workflowNamed(parts.registry, workflow);
  if ('code' in found) throw new CallError(found);
  const { activity: target } = found;

  const json = Buffer.from(writeJson(input));
  await checkInput(target, json, MAX_INPUT_BYTES);
  if (target.contract.kind) return { workflowType: target.name, taskQueue: service, args: [plainPayload(json)] };
  const plan = plainPayload(JSON.stringify(callPlanOf(service, target)));
  return { workflowType: 'RiserCall', taskQueue: callQueueOf(service), args: [plan, plainPayload(json)] };
}

// Between an operator's definition of a schedule and what Temporal stores.
import { writeJson } from '../../common/exact-json.ts';
import { formatDuration, parseDuration } from '../../common/quantities.ts';
import { CallError } from '../../envelope/failure.ts';
import { plainPayload } from '../../envelope/payloads.ts';
import type { Core } from '../../host/core.ts';
import type { CallPlan } from '../../host/durable/call-workflow.ts';
import { callPlanOf } from '../../host/durable/calls.ts';
import type { ScheduleDefinition } from '../../resources/schedules.ts';
import { callQueueOf, flowQueueOf } from '../../temporal/queues.ts';
import { refuse } from '../../temporal/requests.ts';
import type { Action, ScheduleSettings, Schedule } from '../../temporal/schedules/schedules.ts';
import type { Timing } from '../../temporal/schedules/timing.ts';
import { jsonIn } from '../shown-payloads.ts';
import { checkInput, workflowNamed } from '../startable.ts';

const MAX_INPUT_BYTES = 1024 * 1024;

/** A trigger of a flow. */
export interface TriggerName {
  readonly flow: string;
  readonly name: string;
}

export function scheduleNameOf({ flow, name }: TriggerName): string {
  return `flow.${flow}.${name}`;
}

/** The reverse of `scheduleNameOf`. A flow's name may have dots, and a trigger's has none. */
export function triggerNamed(schedule: string): TriggerName | undefined {
  const [, flow, name] = /^flow\.(.+)\.([^.]+)$/.exec(schedule) ?? [];
  return flow && name ? { flow, name } : undefined;
}

/** The flow that a schedule belongs to. An operator's own schedule may have such a name too. */
export function flowOf({ name, action }: Schedule, service: string): string | undefined {
  return action.taskQueue === flowQueueOf(service) ? triggerNamed(name)?.flow : undefined;
}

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
export async function actionFor(core: Core, { workflow, activity, input = {} }: ScheduleDefinition): Promise<Action> {
  const { service } = core.context.settings;
  if ((workflow === undefined) === (activity === undefined))
    refuse('bad-request', 'a schedule starts either a workflow or an activity');
  const found = workflow === undefined ? core.dispatcher.resolve(activity ?? '') : workflowNamed(core, workflow);
  if ('code' in found) throw new CallError(found);
  const { activity: target } = found;

  const json = Buffer.from(writeJson(input));
  await checkInput(target, json, MAX_INPUT_BYTES);
  if (target.contract.kind) return { workflowType: target.name, taskQueue: service, args: [plainPayload(json)] };
  const plan = plainPayload(JSON.stringify(callPlanOf(service, target)));
  return { workflowType: 'RiserCall', taskQueue: callQueueOf(service), args: [plan, plainPayload(json)] };
}

// Routes the calls that workflows make, by changing their commands after they have left the sandbox. So runs that are
// open gain it, and what a host chose is nothing that a replay has to repeat.
import type { Payload, RetryPolicy } from '@temporalio/common';
import { msOptionalToTs } from '@temporalio/common/time';
import { plainText } from '../../envelope/payloads.ts';
import { millisecondsIn, type ScheduleCommand, type ScheduleRewriter } from '../../temporal/sdk-internals.ts';
import { common } from '../../temporal/server.ts';
import type { CallTerms, Lanes } from './lanes.ts';

const TIMEOUTS = [
  'startToCloseTimeout',
  'scheduleToCloseTimeout',
  'scheduleToStartTimeout',
  'heartbeatTimeout',
] as const;

/** `relay` is the type of an activity that calls another, whose name is its summary. */
export function routeCommands(lanes: Lanes, relay?: string): ScheduleRewriter {
  return async (run, command, summary) => {
    const isRelayed = command.activityType === relay;
    if (!isRelayed && command.taskQueue !== lanes.service) return;
    const served = lanes.find(isRelayed ? nameIn(summary) : command.activityType!);
    if (!served) return;
    const { priorityKey, fairnessKey, fairnessWeight } = command.priority ?? {};
    const asked: CallTerms = {
      taskQueue: command.taskQueue!,
      ...Object.fromEntries(TIMEOUTS.map((name) => [name, millisecondsIn(command[name]) || undefined])),
      retry: retryOf(command),
      // As on the server, an activity has what it leaves out from its run.
      priority: {
        priorityKey: priorityKey || run.priority?.priorityKey || undefined,
        fairnessKey: fairnessKey || run.priority?.fairnessKey || undefined,
        fairnessWeight: fairnessWeight || run.priority?.fairnessWeight || undefined,
      },
      headers: command.headers ?? {},
    };
    const routed = await lanes.route({ served, args: command.arguments ?? [], isRelayed }, asked);
    command.taskQueue = routed.taskQueue;
    command.headers = routed.headers;
    for (const name of TIMEOUTS) if (routed[name] !== asked[name]) command[name] = msOptionalToTs(routed[name]);
    if (routed.retry !== asked.retry) command.retryPolicy = routed.retry && common.compileRetryPolicy(routed.retry);
    if (routed.priority !== asked.priority) command.priority = common.compilePriority(routed.priority);
  };
}

function nameIn(summary: Payload | null | undefined): string {
  return JSON.parse(plainText(summary ?? undefined) ?? '""') as string;
}

function retryOf({ retryPolicy: policy }: ScheduleCommand): RetryPolicy | undefined {
  if (!policy) return undefined;
  return {
    maximumAttempts: policy.maximumAttempts ?? undefined,
    initialInterval: millisecondsIn(policy.initialInterval),
    maximumInterval: millisecondsIn(policy.maximumInterval),
    backoffCoefficient: policy.backoffCoefficient ?? undefined,
    nonRetryableErrorTypes: policy.nonRetryableErrorTypes ?? undefined,
  };
}

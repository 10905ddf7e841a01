import type { Priority } from '@temporalio/common';
import { defaultPayloadConverter, type Payload, type RetryPolicy, scheduleActivity } from '@temporalio/workflow';

export interface CallPlan {
  readonly activity: string;
  readonly options: {
    readonly taskQueue: string;
    readonly startToCloseTimeout: number;
    readonly heartbeatTimeout?: number;
    readonly retry: RetryPolicy;
    readonly priority?: Priority;
  };
}

/** A durable call on a server that has no standalone activities: a workflow of one step. */
export function RiserCall(plan: Payload, ...args: Payload[]): Promise<Payload> {
  const { activity, options } = defaultPayloadConverter.fromPayload<CallPlan>(plan);
  return scheduleActivity(activity, args, options);
}

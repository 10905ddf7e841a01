import { proxyActivities } from '@temporalio/workflow';

const { Echo } = proxyActivities<{ Echo(input: unknown): Promise<unknown> }>({ startToCloseTimeout: '30s' });

export function OneStep(input: unknown): Promise<unknown> {
  return Echo(input);
}

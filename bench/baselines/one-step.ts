import { defineSignal, proxyActivities, setHandler } from '@temporalio/workflow';

const { Echo } = proxyActivities<{ Echo(input: unknown): Promise<unknown> }>({ startToCloseTimeout: '30s' });

export function OneStep(input: unknown): Promise<unknown> {
  return Echo(input);
}

export function Parked(): Promise<unknown> {
  return new Promise((resolve) => setHandler(defineSignal<[unknown]>('wake'), resolve));
}

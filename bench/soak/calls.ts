import { randomUUID } from 'node:crypto';
import type { ActivityHandle, Client } from '@temporalio/client';
import { callUrl, post, type Answer, type Queue, type Server } from '../support/server.ts';
import type { SteadyInput } from './plugins/steady.ts';

/** The output of a direct call. Any other answer throws. */
export async function callDirect<Output>(host: Server, activity: string, input: object = {}): Promise<Output> {
  return outputOf(await post(callUrl(host, activity), JSON.stringify(input)));
}

/** Starts a call to the steady plugin with one attempt, so that no retry can hide a loss. */
export function startSingleAttempt(
  client: Client,
  queue: Queue,
  input: SteadyInput,
): Promise<ActivityHandle<{ id: number }>> {
  return client.activity.start('Steady', {
    id: randomUUID(),
    taskQueue: queue.name,
    args: [input],
    startToCloseTimeout: '20s',
    scheduleToCloseTimeout: '8m',
    retry: { maximumAttempts: 1 },
  });
}

export async function reload(host: Server): Promise<void> {
  outputOf(await post(`${host.url}/v1/reload`, '{}'));
}

export function outputOf<Output>({ status, text }: Answer): Output {
  if (status !== 200) throw new Error(`${status} ${text}`);
  return JSON.parse(text);
}

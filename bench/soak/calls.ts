import { randomUUID } from 'node:crypto';
import type { Client } from '@temporalio/client';
import { callUrl, post, type Answer, type Queue, type Server } from '../support/server.ts';

/** The output of a direct call. Any other answer throws. */
export async function callDirect<Output>(host: Server, activity: string, input: object = {}): Promise<Output> {
  return outputOf(await post(callUrl(host, activity), JSON.stringify(input)));
}

/** One attempt through Temporal, so that no retry can hide a loss. */
export function callDurableOnce<Output>(
  client: Client,
  queue: Queue,
  activity: string,
  input: object,
): Promise<Output> {
  return client.activity.execute<Output>(activity, {
    id: randomUUID(),
    taskQueue: queue.name,
    args: [input],
    startToCloseTimeout: '20s',
    scheduleToCloseTimeout: '5m',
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

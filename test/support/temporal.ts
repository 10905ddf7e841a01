import { randomBytes } from 'node:crypto';
import type { Client } from '@temporalio/client';
import { inject } from 'vitest';

export { privateTemporal, startPrivateTemporal, temporalCli, type PrivateTemporal } from './temporal-server.ts';

/** The server that the whole suite shares. Tests keep apart on it by using a queue each. */
export function temporalAddress(): string {
  return inject('temporalAddress');
}

/** A task queue that no other test uses. It is also a valid service name. */
export function uniqueQueue(prefix = 'test'): string {
  return `${prefix}-${randomBytes(6).toString('hex')}`;
}

/** A schedule that is left would go on firing for the rest of the suite. The SDK's own list cannot pass a sealed memo. */
export async function deleteSchedules(client: Client, service: string): Promise<void> {
  const request = { namespace: client.options.namespace, maximumPageSize: 1000 };
  const { schedules } = await client.workflowService.listSchedules(request);
  const ids = schedules.map(({ scheduleId }) => scheduleId ?? '').filter((id) => id.startsWith(`${service}/`));
  await Promise.allSettled(ids.map((id) => client.schedule.getHandle(id).delete()));
}
